"""Uploads a job's checkpoints and logs while it runs, for the options `sync` and `resume_args`."""

import contextlib
import functools
import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.record import JobFile
from tasks_pkg.runtime.process_tree import processes
from workers.checkpoints.file_rules import FileRules
from workers.checkpoints.settling import ReplacedSizes, Settling, series_of
from workers.saved_files.job_files import FileChoice, JobFiles
from workers.saved_files.unchanged_files import inodes_mapped_for_writing
from workers.saved_files.whole_files import Changed, Statuses, is_log
from workers.workspace.workspace import Workspace

TURN_PERIOD = 0.2
_MOST_LOOKS = 50
"""A checkpoint that is not stored after this many turns is left for the next search."""


class RunningJob(NamedTuple):
    """Gives a sync what it needs of the job's attempt."""

    list_processes: Callable[[], Collection[int]]
    is_ending: Callable[[], bool]
    """Whether the job has ended or been told to, after which a closed file may be half written."""
    store_curves: Callable[[], None]
    """It is called before an upload, so that resuming from that leaves no gap in the curves."""
    note: Callable[[str], None]


class FileSync:
    """Looks for new files every `period`, and uploads each checkpoint once it is whole.

    A checkpoint is a file, a link with what it leads to, or a folder, and is known by its path.
    """

    def __init__(
        self,
        workspace: Workspace,
        files: JobFiles,
        rules: FileRules,
        period: float,
        job: RunningJob,
    ) -> None:
        self._workspace = workspace
        self._files = files
        self._rules = rules
        self._period = period
        self._job = job
        self._note_once = functools.cache(job.note)
        self._search_at = time.monotonic() + period
        self._watched: dict[str, Settling] = {}
        self._unstored: set[str] = set()
        """The checkpoints that the store lacks, including those that are no longer watched."""
        self._replaced: defaultdict[str, ReplacedSizes] = defaultdict(ReplacedSizes)

    def turn(self) -> None:
        """Do what is due. Call it every `TURN_PERIOD`."""
        is_search = time.monotonic() >= self._search_at
        if not (is_search or self._watched):
            return
        logs = []
        if is_search:
            logs = self._search()
            self._search_at = time.monotonic() + self._period
        whole = self._look_at_watched()
        if whole or logs:
            self._job.store_curves()
        for checkpoint in whole:
            if not self._job.is_ending() and self._upload(self._watched[checkpoint].statuses):
                self._unstored.discard(checkpoint)
                del self._watched[checkpoint]
        for statuses in logs:
            if not self._job.is_ending():
                self._upload(statuses)
        if not self._job.is_ending():
            self._drop_replaced()

    def _search(self) -> list[Statuses]:
        """Begin to watch the checkpoints that have changed, and return the logs that have."""
        kept, logs, self._unstored = self._files.kept(), [], set()
        for name, statuses in self._rules.find(self._rules.is_synced).items():
            if _is_stored(statuses, kept):
                continue
            if is_log(name):
                logs.append(statuses)
            else:
                self._unstored.add(self._rules.checkpoint_of(name))
        for path in self._unstored - self._watched.keys():
            is_folder = os.path.isdir(path)
            self._watched[path] = Settling(None if is_folder else self._replaced[series_of(path)])
        return logs

    def _look_at_watched(self) -> list[str]:
        """Return the checkpoints that are whole, and stop watching those that never will be."""
        for path, settling in list(self._watched.items()):
            found = self._rules.find(
                lambda name: self._rules.is_synced(name) and not is_log(name), path
            )
            settling.look({name: part[name] for part in found.values() for name in part})
            if not found and settling.replaced and settling.replaced.needs_more:
                self._search_at = 0  # It has been replaced under another name.
            if not found or settling.looks > _MOST_LOOKS:
                del self._watched[path]

        settled = {path: item for path, item in self._watched.items() if item.has_settled}
        is_open = self._test_for_open_files() if settled else lambda _: False
        whole = []
        for path, settling in settled.items():
            if is_open(settling.statuses):
                settling.restart()
            else:
                whole.append(path)
        return whole

    def _test_for_open_files(self) -> Callable[[Statuses], bool]:
        """Return a test of whether a process of the job could now write to any of some files."""
        pids, mapped = self._job.list_processes(), inodes_mapped_for_writing()
        being_written = {path for pid in pids for path in processes.files_being_written(pid)}
        return lambda statuses: any(
            status.st_ino in mapped or self._workspace.real_path(name) in being_written
            for name, status in statuses.items()
        )

    def _upload(self, statuses: Statuses) -> bool:
        """Upload what the store lacks of some files. Return whether that succeeded."""
        try:
            self._files.save_whole(statuses)
        except (Changed, FileNotFoundError):
            return False
        except (FileUnavailable, OSError) as error:
            for settling in self._watched.values():
                settling.restart()  # This spares a store that is failing a try in every turn.
            self._note_once(f"A file could not be synced, and will be tried again: {error}")
            return False
        return True

    def _drop_replaced(self) -> None:
        """Drop each file that the job has deleted, once one that takes its place is stored."""
        kept = self._files.kept()
        present = {name for name in kept if os.path.lexists(self._workspace.path(name))}
        # While a checkpoint is on its way, only a file of the same series can be the successor.
        kind_of = series_of if self._unstored else _folder_and_suffix
        times = {name: file.mtime_ns or 0 for name, file in kept.items()}
        newest = {kind_of(name): times[name] for name in sorted(present, key=times.__getitem__)}
        deleted = kept.keys() - present
        if replaced := {name for name in deleted if newest.get(kind_of(name), -1) >= times[name]}:
            self._files.drop(replaced)


def sync_last_in_place(rules: FileRules, files: JobFiles, choice: FileChoice) -> None:
    """Upload the synced files of a job that has ended in place, where no others are collected."""
    for name, statuses in rules.find(rules.is_synced).items():
        if not choice.keeps_stored_version(name):
            with contextlib.suppress(Changed, FileNotFoundError):
                files.save_whole(statuses)


def _is_stored(statuses: Statuses, kept: Mapping[str, JobFile]) -> bool:
    return all(
        name in kept and kept[name].mtime_ns == status.st_mtime_ns
        for name, status in statuses.items()
    )


def _folder_and_suffix(name: str) -> str:
    return f"{series_of(os.path.dirname(name))}/*{os.path.splitext(series_of(name))[1]}"
