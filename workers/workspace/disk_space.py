"""Keeps attempts from filling the node's disk before their jobs have even started."""

import contextlib
import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.units import show_size
from tasks_pkg.project.trimming import empty_code_cache
from workers.workspace.workdirs import WorkdirPool

_NEARLY_FULL = 0.05
"""A disk with less than this share free is at fault itself, whatever a job needs."""


class NoRoom(JobyardError):
    """A job's code and earlier files do not fit on the disk."""

    def __init__(self, message: str, *, may_pass: bool) -> None:
        super().__init__(message)
        self.may_pass = may_pass
        """Whether that is because of this worker's other jobs, or of a disk that is nearly full."""


class DiskSpace:
    """Shares out the free space of a worker's disk. Any thread may use it.

    A quota does not show in the free space, so a write may fail all the same.
    """

    def __init__(self, home: Path, workdirs: WorkdirPool) -> None:
        self._home = home
        self._workdirs = workdirs
        self._lock = threading.Lock()
        self._reserved = 0
        self._given_back: deque[tuple[int, int]] = deque(maxlen=100)
        """When cached code was deleted, in nanoseconds, and how many bytes."""

    @contextlib.contextmanager
    def reserve(self, bytes_needed: Callable[[], int], pause: Callable[[], bool]) -> Iterator[None]:
        """Set space aside while it is being written to, or raise `NoRoom`.

        While a shortage may pass, this calls `pause`, and looks again if that returns true.
        """
        while True:
            try:
                size = self._take(bytes_needed)
                break
            except NoRoom as error:
                if not (error.may_pass and pause()):
                    raise
        try:
            yield
        finally:
            with self._lock:
                self._reserved -= size

    def give_back(self, needed_since_ns: int | None = None) -> None:
        """Delete what is kept only for speed: idle copies of projects, and the cached code.

        Code that was used after `needed_since_ns` will be fetched again, so it counts as no gain.
        """
        self._workdirs.expire(idle_seconds=0)
        last_needed = (needed_since_ns or time.time_ns()) / 1e9
        deleted = empty_code_cache(self._home)
        if gained := sum(file.disk_usage for file in deleted if file.last_used < last_needed):
            with self._lock:
                self._given_back.append((time.time_ns(), gained))

    def given_back_since(self, since_ns: int) -> int:
        with self._lock:
            return sum(size for when, size in self._given_back if when >= since_ns)

    def _take(self, bytes_needed: Callable[[], int]) -> int:
        if self._add_if_it_fits(size := bytes_needed()):
            return size
        if not self._reserved:  # Otherwise another attempt is reading from the cache.
            self.give_back()
            if self._add_if_it_fits(size := bytes_needed()):
                return size
        total, _, free = shutil.disk_usage(self._home)
        of_other_jobs = self._reserved + bytes_written(self._workdirs.path)
        may_pass = size <= free + of_other_jobs or free < _NEARLY_FULL * total
        raise NoRoom(
            f"Its code and files need {show_size(size)} in {self._home}, "
            f"which has {show_size(max(0, free - self._reserved))} free. "
            "Make room there, or give the worker a JOBYARD_HOME on a larger disk.",
            may_pass=may_pass and size <= total,
        )

    def _add_if_it_fits(self, size: int) -> bool:
        total, _, free = shutil.disk_usage(self._home)
        with self._lock:
            # Some network filesystems report no size at all.
            fits = not (size and total) or size + self._reserved <= free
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
                    written += 512 * status.st_blocks
    return written
