"""Finds the files that a job's loggers write, and follows them for as long as it runs.

Nothing here leaves an access time, from which the cache would conclude that the job read a path.
"""

import contextlib
import os
import re
import stat
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tasks_pkg.runtime.tracing import jobyard_loggers as loggers
from workers.log_formats.csv_logs import LIGHTNINGS_FILE, CsvReader, may_be_csv_log
from workers.log_formats.event_files import EventReader, is_event_file
from workers.log_formats.scalars import LogReader, Scalar
from workers.output.auto.feed import CurveFeed
from workers.output.auto.notes import CALLBACK, NotesReader
from workers.workspace.unseen import open_unseen, walk_unseen
from workers.workspace.workspace import Workspace

POLL_PERIOD = 0.5
_SEARCH_SHARE = 0.05
"""Searching a large workspace for new files takes at most this share of the time."""
_OF_ANOTHER_RANK = re.compile(r".*\.rank[1-9]\d*")


@dataclass
class _Followed:
    path: str
    reader: LogReader
    is_log: bool
    """Whether the file is known to be a logger's, and not some other CSV file."""
    stamp: tuple[int, int] | None = None
    """The file's size and modification time when it was last read."""


class LogFollower:
    """Passes what is new in a job's log files to its curves."""

    def __init__(self, workspace: Workspace, feed: CurveFeed) -> None:
        self._workspace = workspace
        self._feed = feed
        self._notes = NotesReader(f"{workspace.folder}/logger-notes")
        self._followed: dict[object, _Followed] = {}
        self._search_at = 0.0
        self._polling = threading.Lock()

    def variables(self) -> dict[str, str]:
        """Return the variable that turns on our hooks in the job's loggers."""
        return {loggers.NOTES_VARIABLE: self._notes.path}

    def skip_restored(self, names: Iterable[str]) -> None:
        """Pass over what is in these files now, since an earlier attempt has read it."""
        self._follow(map(self._workspace.path, names))
        for followed in self._followed.values():
            for _ in self._news_of(followed):
                pass

    def poll(self) -> None:
        """Read what is new, while the job runs. Any thread may call this."""
        with self._polling:
            began = time.monotonic()
            is_search = began >= self._search_at
            self._read_notes()
            # In place, the folder also has other runs' files. Only our hooks can tell the job's.
            if is_search and self._workspace.copy:
                self._follow(walk_unseen(str(self._workspace.top)))
            self._read_files(with_doubtful=is_search)
            if is_search:
                self._search_at = began + (time.monotonic() - began) / _SEARCH_SHARE

    def finish(self, written: Iterable[str]) -> list[str]:
        """Read the rest, given the files and folders that the job wrote. Return any warnings."""
        self._read_notes()
        for name in written:
            self._follow(walk_unseen(self._workspace.path(name)))
        for followed in self._followed.values():
            followed.stamp = None  # A write may have come in the same tick as the last read.
        self._read_files(with_doubtful=True)
        return [
            f"{self._relative(followed.path)} {followed.reader.problem}. The rest is not read."
            for followed in self._followed.values()
            if followed.reader.problem
        ]

    def _follow(self, paths: Iterable[str]) -> None:
        for path in paths:
            name = os.path.basename(path)
            is_events = is_event_file(name) and not _OF_ANOTHER_RANK.fullmatch(name)
            if not (is_events or may_be_csv_log(name)) or not (status := self._status(path)):
                continue
            # An event file is known by its inode, so that it is not read again after a move.
            key = (name, status.st_ino) if is_events else path
            if key not in self._followed:
                self._followed[key] = _Followed(
                    path, EventReader() if is_events else CsvReader(name), is_events
                )
            self._followed[key].path = path
            if is_events:
                self._feed.note_event_folder(self._relative(os.path.dirname(path)))

    def _status(self, path: str) -> os.stat_result | None:
        """Return the status of a regular file that the job has written, or else None."""
        with contextlib.suppress(OSError):
            status, name = os.lstat(path), os.path.relpath(path, self._workspace.root)
            if stat.S_ISREG(status.st_mode) and not self._workspace.is_untouched(name, status):
                return status
        return None

    def _read_notes(self) -> None:
        notes = list(self._notes.read())
        self._follow(note.event_file for note in notes if note.event_file)
        self._feed.add(CALLBACK, [(note.run, note.scalars) for note in notes])

    def _read_files(self, *, with_doubtful: bool) -> None:
        """Read the files. Of the kinds of logger that give one tag, the first to be read is kept.

        A doubtful file is one of the CSV files that have given nothing, which may be a data set's.
        """
        chosen = [item for item in self._followed.values() if with_doubtful or item.is_log]
        chosen.sort(key=lambda followed: followed.path)
        for kind in (EventReader.kind, CsvReader.kind):
            files = (followed for followed in chosen if followed.reader.kind == kind)
            self._feed.add(kind, ((self._folder_of(file), self._news_of(file)) for file in files))

    def _folder_of(self, followed: _Followed) -> str:
        """Return what tells a file's series from others. Keras's logs differ by their own names."""
        folder, name = os.path.split(followed.path)
        is_named_by_user = followed.reader.kind == CsvReader.kind and name != LIGHTNINGS_FILE
        return self._relative(os.path.splitext(followed.path)[0] if is_named_by_user else folder)

    def _news_of(self, followed: _Followed) -> Iterator[Scalar]:
        with contextlib.suppress(OSError):
            status = os.lstat(followed.path)
            stamp = status.st_size, status.st_mtime_ns
            if stamp != followed.stamp and stat.S_ISREG(status.st_mode):
                followed.stamp = stamp
                with open_unseen(followed.path) as file:
                    for scalar in followed.reader.read(file):
                        followed.is_log = True
                        yield scalar

    def _relative(self, path: str) -> str:
        """Return a path in a form that is the same in every attempt's workspace."""
        is_inside = path.startswith(str(self._workspace.top))
        return os.path.relpath(path, self._workspace.cwd) if is_inside else path
