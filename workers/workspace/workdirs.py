"""Provides the folders that attempts run in, and keeps their copies of projects for reuse."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.spec import Origin
from tasks_pkg.project.unpack import CodeCache
from workers.workspace.job_folders import JobFolders
from workers.workspace.project_copy import ProjectCopy, TreeDiff
from workers.workspace.removal import remove

_TOP = "top"
_MAX_IDLE_SECONDS = 300


class Workdir:
    """Serves one attempt at a time. Only its copy of the project outlasts the attempt."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.copy: ProjectCopy | None = None
        self.idle_since = 0.0
        self._final_diff: TreeDiff | None = None

    def prepare(self, origin: Origin, cache: CodeCache) -> ProjectCopy:
        """Return a copy of the snapshot exactly as it was shipped, reusing ours if possible."""
        assert origin.snapshot is not None
        # Anyone may have changed the copy while it was idle.
        if self.copy is None or not self._try_to_restore(self.copy.diff):
            self.copy = None
            remove(self.folder / _TOP)
            self.copy = ProjectCopy(self.folder / _TOP, origin.root, cache, origin.snapshot)
        return self.copy

    def allow_reuse(self, diff: TreeDiff) -> None:
        """Say what the job did to the copy, now that none of its processes is left.

        Without this call the folder is removed after the attempt.
        """
        self._final_diff = diff

    def clear(self) -> bool:
        """Undo what the attempt did. Return whether the folder can serve another."""
        diff, self._final_diff = self._final_diff, None
        if diff is None or not self._try_to_restore(lambda: diff):
            return False
        for name in os.listdir(self.folder):
            if name != _TOP:
                remove(f"{self.folder}/{name}")
        self.idle_since = time.monotonic()
        return True

    def _try_to_restore(self, find_diff: Callable[[], TreeDiff]) -> bool:
        try:
            return self.copy is not None and self.copy.restore(find_diff())
        except (OSError, JobyardError):
            return False


class WorkdirPool:
    """Lends out one worker's folders. Any thread may use it."""

    def __init__(self, folders: JobFolders, max_idle: int) -> None:
        self.folders = folders
        self._max_idle = max_idle
        self._lock = threading.Lock()
        """Guards the field below."""
        self._idle: list[Workdir] = []
        """The most recently used is last."""

    @contextlib.contextmanager
    def borrow(self, origin: Origin, earlier: Path | None) -> Iterator[Workdir]:
        """Lend a folder at a job's `earlier` path, or else one that may have its snapshot."""
        workdir = self._create_again(earlier) if earlier else self._take(origin)
        try:
            yield workdir
        finally:
            self._take_back(workdir)

    def expire(self, idle_seconds: float = _MAX_IDLE_SECONDS) -> list[ProjectCopy]:
        """Remove the copies that no job has wanted for a while, and return them."""
        stale_before = time.monotonic() - idle_seconds
        stale = self._remove_idle(lambda workdir: workdir.idle_since < stale_before)
        return [workdir.copy for workdir in stale if workdir.copy]

    def _create_again(self, earlier: Path) -> Workdir:
        # It is idle if the job was stopped just as it completed.
        self._remove_idle(lambda workdir: workdir.folder == earlier)
        return Workdir(self.folders.create_again(earlier))

    def _take(self, origin: Origin) -> Workdir:
        with self._lock:
            for workdir in reversed(self._idle):
                if workdir.copy and workdir.copy.key == (origin.root, origin.snapshot):
                    self._idle.remove(workdir)
                    return workdir
        return Workdir(self.folders.create())

    def _take_back(self, workdir: Workdir) -> None:
        try:
            is_reusable = workdir.clear()
        except OSError:
            is_reusable = False
        if not is_reusable:
            self._remove([workdir])
            return
        with self._lock:
            self._idle.append(workdir)
            surplus = self._idle[: -self._max_idle]
            del self._idle[: -self._max_idle]
        self._remove(surplus)

    def _remove_idle(self, is_unwanted: Callable[[Workdir], bool]) -> list[Workdir]:
        """Remove the idle folders that are unwanted, and return them."""
        with self._lock:
            unwanted = list(filter(is_unwanted, self._idle))
            self._idle = [workdir for workdir in self._idle if workdir not in unwanted]
        self._remove(unwanted)
        return unwanted

    def _remove(self, workdirs: Iterable[Workdir]) -> None:
        for workdir in workdirs:
            self.folders.remove(workdir.folder)
