"""Keeps attempts from filling the node's disk before their jobs have even started."""

import contextlib
import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum, auto
from pathlib import Path

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.units import STAT_BLOCK_BYTES, show_size
from tasks_pkg.project.trimming import empty_code_cache
from tasks_pkg.project.unpack import space_of_copy
from workers.workspace.workdirs import WorkdirPool

_NEARLY_FULL = 0.05
"""A disk with less than this share free is at fault itself, whatever a job needs."""


class DiskShortage(Enum):
    """Why a job's code and earlier files do not fit."""

    TOO_LARGE = auto()
    OTHER_JOBS = auto()
    """The worker's other jobs hold the room."""
    NEARLY_FULL = auto()


class NoRoom(JobyardError):
    """A job's code and earlier files do not fit on the disk."""

    def __init__(self, message: str, shortage: DiskShortage) -> None:
        super().__init__(message)
        self.shortage = shortage


class DiskSpace:
    """Shares out the free space of a worker's disk. Any thread may use it.

    A quota does not show in the free space, so a write may fail all the same.
    """

    def __init__(self, home: Path, workdirs: WorkdirPool) -> None:
        self._home = home
        self._workdirs = workdirs
        self._work = workdirs.folders.work
        self._lock = threading.Lock()
        self._reserved = 0
        self._freed: deque[tuple[int, int]] = deque(maxlen=100)
        """When caches were deleted, in nanoseconds, and how many bytes that freed."""

    @contextlib.contextmanager
    def reserve(self, bytes_needed: Callable[[], int], pause: Callable[[], bool]) -> Iterator[None]:
        """Set space aside while it is being written to, or raise `NoRoom`.

        Unless the job is too large, a shortage may pass. So this calls `pause`, and looks again
        if that returns true.
        """
        while True:
            try:
                size = self._take(bytes_needed)
                break
            except NoRoom as error:
                if error.shortage is DiskShortage.TOO_LARGE or not pause():
                    raise
        try:
            yield
        finally:
            with self._lock:
                self._reserved -= size

    def delete_caches(self, needed_since_ns: int | None = None) -> int:
        """Delete what is kept only for speed: idle copies of projects, and the cached code.

        Code that was used after `needed_since_ns` will be fetched again, so it does not count as
        freed. Return its size.
        """
        copies = self._workdirs.expire(idle_seconds=0)
        files = empty_code_cache(self._home)
        since = (needed_since_ns or time.time_ns()) / 1e9
        needed = sum(file.disk_usage for file in files if file.last_used >= since)
        freed = sum(file.disk_usage for file in files) - needed
        freed += sum(space_of_copy(copy.manifest) for copy in copies)
        if freed:
            with self._lock:
                self._freed.append((time.time_ns(), freed))
        return needed

    def freed_since(self, since_ns: int) -> int:
        with self._lock:
            return sum(size for when, size in self._freed if when >= since_ns)

    def _take(self, bytes_needed: Callable[[], int]) -> int:
        if self._add_if_it_fits(size := bytes_needed()):
            return size
        is_cache_in_use = self._reserved > 0
        if not is_cache_in_use:
            self.delete_caches()
            if self._add_if_it_fits(size := bytes_needed()):
                return size
        # This comes first, so that a job which ends now counts.
        held = sum(map(bytes_written, self._workdirs.folders.in_use()))
        total, _, free = shutil.disk_usage(self._work)
        if size > total:
            shortage = DiskShortage.TOO_LARGE
        elif is_cache_in_use or size <= free + held:
            shortage = DiskShortage.OTHER_JOBS
        else:
            shortage = (
                DiskShortage.NEARLY_FULL if free < _NEARLY_FULL * total else DiskShortage.TOO_LARGE
            )
        raise NoRoom(
            f"Its code and files need {show_size(size)} in {self._work}, "
            f"which has {show_size(max(0, free - self._reserved))} free. "
            "Make room there, or give the worker a JOBYARD_HOME on a larger disk.",
            shortage,
        )

    def _add_if_it_fits(self, size: int) -> bool:
        if not size:
            return True
        total, _, free = shutil.disk_usage(self._work)
        with self._lock:
            # Some network filesystems report no size at all.
            fits = not total or size + self._reserved <= free
            self._reserved += size if fits else 0
        return fits


def bytes_written(folder: Path, since_ns: int = 0) -> int:
    """Return the space that the files in a folder take, or those that were changed since then."""
    written = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                status = os.lstat(f"{parent}/{name}")
                if status.st_ctime_ns >= since_ns:
                    written += status.st_blocks * STAT_BLOCK_BYTES
    return written
