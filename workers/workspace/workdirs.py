"""The folders that attempts run in."""

import contextlib
import fcntl
import itertools
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.spec import Origin
from tasks_pkg.project.unpack import CodeCache
from workers.workspace.project_copy import ProjectCopy, TreeDiff
from workers.workspace.removal import discard, remove

_TOP = "top"
_LONGEST_IDLE = 300


class Workdir:
    """A folder that serves one attempt at a time. Only its copy of the project outlasts one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.copy: ProjectCopy | None = None
        self.diff: TreeDiff | None = None
        """Of the copy, once no process of the job is left. Without one, it is not used again."""
        self.idle_since = 0.0

    def prepare(self, origin: Origin, cache: CodeCache) -> ProjectCopy:
        assert origin.snapshot is not None
        # Anyone may have been at it while it stood idle.
        if self.copy is None or not self._restored(self.copy.diff):
            self.copy = None
            remove(self.folder / _TOP)
            self.copy = ProjectCopy(self.folder / _TOP, origin.root, cache, origin.snapshot)
        return self.copy

    def clear(self) -> bool:
        """Whether it is fit for another attempt."""
        diff, self.diff = self.diff, None
        if diff is None or not self._restored(lambda: diff):
            return False
        for name in os.listdir(self.folder):
            if name != _TOP:
                remove(f"{self.folder}/{name}")
        self.idle_since = time.monotonic()
        return True

    def _restored(self, diff: Callable[[], TreeDiff]) -> bool:
        try:
            return self.copy is not None and self.copy.restore(diff())
        except (OSError, JobyardError):
            return False


class WorkdirPool:
    """One worker's folder. A lock on it tells later workers of the node whether it is in use."""

    def __init__(self, home: Path, worker: str) -> None:
        self.most_idle = 1
        self._idle: list[Workdir] = []
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._home = home
        self._path = Path(os.path.realpath(home), "work", socket.gethostname(), worker)

    def open(self) -> None:
        """Make it, and clear away those of workers that died."""
        self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        node = self._path.parent
        node.mkdir(parents=True, exist_ok=True)
        turn = _lock(node, fcntl.LOCK_EX)
        try:
            for other in node.iterdir():
                with contextlib.suppress(OSError):
                    os.close(_lock(other, fcntl.LOCK_EX | fcntl.LOCK_NB))
                    remove(other)
            self._path.mkdir(mode=0o700)
            _lock(self._path, fcntl.LOCK_EX)
        finally:
            os.close(turn)

    @contextlib.contextmanager
    def borrow(self, origin: Origin) -> Iterator[Workdir]:
        workdir = self._find((origin.root, origin.snapshot))
        try:
            yield workdir
        finally:
            is_fit = False
            with contextlib.suppress(OSError):
                is_fit = workdir.clear()
            with self._lock:
                self._idle += [workdir] * is_fit
                surplus = [workdir] * (not is_fit) + self._idle[: -self.most_idle]
                del self._idle[: -self.most_idle]
            discard(each.folder for each in surplus)

    def expire(self) -> None:
        """Remove the copies that no job has wanted for a while."""
        with self._lock:
            old = [
                each for each in self._idle if each.idle_since < time.monotonic() - _LONGEST_IDLE
            ]
            self._idle = [each for each in self._idle if each not in old]
        discard(each.folder for each in old)

    def close(self) -> None:
        discard([self._path])

    def _find(self, key: object) -> Workdir:
        with self._lock:
            for workdir in reversed(self._idle):
                if workdir.copy and workdir.copy.key == key:
                    self._idle.remove(workdir)
                    return workdir
        (folder := self._path / str(next(self._numbers))).mkdir(parents=True)
        return Workdir(folder)


def _lock(folder: Path, how: int) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, how)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
