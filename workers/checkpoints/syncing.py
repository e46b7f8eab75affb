"""Uploads a job's checkpoints and logs while it runs, for the options `sync` and `resume_args`."""

import contextlib
import functools
import os
import re
import stat
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection

from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.record import JobFile
from tasks_pkg.runtime import processes
from workers.checkpoints.file_rules import FileRules
from workers.workspace.job_files import JobFiles
from workers.workspace.unchanged_files import inodes_mapped_for_writing
from workers.workspace.unseen import walk_unseen
from workers.workspace.whole_files import VERSIONS_TO_JUDGE_BY, Changed, Settling, Statuses, is_log
from workers.workspace.workspace import Workspace

TURN_PERIOD = 0.2
_LONGEST_WATCH = 10
"""A checkpoint that is not whole within this many seconds is left for the next search."""


class FileSync:
    """Looks for new files every `period`, and uploads each checkpoint once it is whole.

    A checkpoint is a file, or a folder whose files are uploaded together. `list_processes` gives
    the job's processes. `store_curves` is called before each upload, so that a job which resumes
    from the checkpoint has no gap in its curves.
    """

    def __init__(
        self,
        workspace: Workspace,
        files: JobFiles,
        rules: FileRules,
        period: float,
        list_processes: Callable[[], Collection[int]],
        store_curves: Callable[[], None],
        note: Callable[[str], None],
    ) -> None:
        self._workspace = workspace
        self._files = files
        self._rules = rules
        self._period = period
        self._list_processes = list_processes
        self._store_curves = store_curves
        self._note_once = functools.cache(note)
        self._began_ns = time.time_ns() - 10**9
        self._search_at = time.monotonic() + period
        self._watched: dict[str, Settling] = {}
        self._replaced_sizes: defaultdict[str, deque[int]] = defaultdict(
            lambda: deque(maxlen=4 * VERSIONS_TO_JUDGE_BY)
        )
        """For each series of checkpoints, the sizes of those that went before they were quiet."""

    def turn(self) -> None:
        """Do what is due. Call it every `TURN_PERIOD`."""
        is_search = time.monotonic() >= self._search_at
        if not (is_search or self._watched):
            return
        kept = self._files.kept()
        if is_search:
            self._search(kept)
            self._search_at = time.monotonic() + self._period
        outcomes = [self._try(checkpoint, kept) for checkpoint in list(self._watched)]
        # A job deletes an old checkpoint for a new one, so the old one stays until that is stored.
        if any(outcomes) or not outcomes:
            self._drop_deleted()

    def _search(self, kept: dict[str, JobFile]) -> None:
        for name, status in self._statuses(str(self._workspace.top)).items():
            if _is_stored(kept.get(name), status):
                continue
            if is_log(name):
                self._upload({name: status})
            elif checkpoint := self._rules.synced_with(name):
                self._watched.setdefault(checkpoint, Settling(self._sizes_of_series(checkpoint)))

    def _sizes_of_series(self, checkpoint: str) -> deque[int]:
        """The checkpoints of a series differ only in their numbers, as epoch=3.ckpt does."""
        return self._replaced_sizes[re.sub(r"[\d.]+", "", checkpoint)]

    def _statuses(self, top: str) -> Statuses:
        """Return the status of each synced file that the job has written, at or below a path."""
        workspace, statuses = self._workspace, {}
        for path in walk_unseen(top):
            name = os.path.relpath(path, workspace.root)
            if not self._rules.synced_with(name):
                continue
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
                # In place, the folder also has what was there before the job.
                is_older = workspace.copy is None and status.st_mtime_ns < self._began_ns
                if is_file and not is_older and not workspace.is_untouched(name, status):
                    statuses[name] = status
        return statuses

    def _try(self, checkpoint: str, kept: dict[str, JobFile]) -> bool:
        """Upload a checkpoint if it is whole, and return whether that was done."""
        settling = self._watched[checkpoint]
        found = self._statuses(os.path.normpath(self._workspace.cwd / checkpoint))
        statuses = {name: status for name, status in found.items() if not is_log(name)}
        is_whole = settling.has_settled(statuses) and not self._is_open(statuses)
        new = {
            name: item for name, item in statuses.items() if not _is_stored(kept.get(name), item)
        }
        is_uploaded = is_whole and self._upload(new)
        if not statuses and 0 < len(self._sizes_of_series(checkpoint)) <= VERSIONS_TO_JUDGE_BY:
            self._search_at = 0  # It has been replaced under another name.
        if is_uploaded or not new or time.monotonic() - settling.began > _LONGEST_WATCH:
            del self._watched[checkpoint]
        return is_uploaded

    def _is_open(self, statuses: Statuses) -> bool:
        """Return whether a process of the job could write to any of these files."""
        being_written = {
            path for pid in self._list_processes() for path in processes.files_being_written(pid)
        }
        mapped = inodes_mapped_for_writing()
        return any(
            status.st_ino in mapped or self._workspace.real_path(name) in being_written
            for name, status in statuses.items()
        )

    def _upload(self, statuses: Statuses) -> bool:
        self._store_curves()
        try:
            self._files.save_whole(statuses)
        except (Changed, FileNotFoundError):
            return False
        except (FileUnavailable, OSError) as error:
            self._note_once(f"A file could not be synced, and will be tried again: {error}")
            return False
        return True

    def _drop_deleted(self) -> None:
        synced = [name for name in self._files.kept() if self._rules.synced_with(name)]
        deleted = {name for name in synced if not os.path.lexists(self._workspace.path(name))}
        if deleted and any(name not in deleted and not is_log(name) for name in synced):
            self._files.drop(deleted)


def _is_stored(file: JobFile | None, status: os.stat_result) -> bool:
    return file is not None and file.mtime_ns == status.st_mtime_ns
