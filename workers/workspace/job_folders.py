"""Creates and removes the folders of a worker's attempts, at paths that name no worker or node.

Checkpoints often hold absolute paths, as Lightning's do. So a resumed job asks for the name that
its folder had before, and gets the same path on any node with the same JOBYARD_HOME.
"""

import contextlib
import os
import secrets
import socket
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from tasks_pkg.files import locks
from workers.workspace.removal import discard

_SECONDS_TO_WAIT_FOR_A_NAME = 5
"""The earlier attempt gives up its folder just after its outcome is recorded."""


class JobFolders:
    """Marks each folder as one worker's, with a link to it in that worker's own folder.

    Making one creates the worker's folder, and removes what the node's dead workers have left. A
    lock on each worker's folder tells whether it is alive.
    """

    def __init__(self, home: Path, worker_id: str) -> None:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.work = work = Path(os.path.realpath(home / "work"))
        """It may be a link to another disk than the home's."""
        self._parent = Path(os.path.realpath(work / "job_folders"))
        self._node = work / socket.gethostname()
        self.worker_folder = self._node / worker_id
        with self._holding_the_node():
            self._clear_dead_workers()

    def create(self) -> Path:
        return self._create(secrets.token_hex(8))

    def create_again(self, earlier: Path) -> Path:
        """Create a folder with an earlier one's name, or with a new name if that stays taken."""
        with self._holding_the_node():
            self._clear_dead_workers()
        deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_A_NAME
        while time.monotonic() < deadline:
            if not _has_a_process(earlier.name):
                with contextlib.suppress(FileExistsError):
                    return self._create(earlier.name)
            time.sleep(0.05)
        return self.create()

    def remove(self, folder: Path) -> None:
        self._remove(self.worker_folder / folder.name)

    def in_use(self) -> list[Path]:
        """Return the paths of all that this worker holds."""
        return [path.resolve() for path in self.worker_folder.glob("*")]

    def close(self) -> None:
        self._clear(self.worker_folder)

    @contextlib.contextmanager
    def _holding_the_node(self) -> Iterator[None]:
        """Lock the node's folder, and create ours if it is missing or a user has deleted it."""
        self._node.mkdir(parents=True, exist_ok=True)
        with locks.locked(self._node):
            self.worker_folder.mkdir(mode=0o700, exist_ok=True)
            locks.try_lock(self.worker_folder)  # It stays locked for as long as this process lives.
            yield

    def _create(self, name: str) -> Path:
        folder, link = self._parent / name, self.worker_folder / name
        with self._holding_the_node():
            folder.mkdir(mode=0o700, parents=True)
            try:
                link.unlink(missing_ok=True)
                link.symlink_to(folder)
            except OSError:
                discard([folder])
                raise
        return folder

    def _remove(self, link: Path) -> None:
        """Remove a folder and its link. The name is free at once, since deleting may take long."""
        folder = self._parent / link.name
        # The link goes first. One that outlived its folder could lead to another worker's.
        discard([link])
        with contextlib.suppress(OSError):
            folder = folder.rename(f"{link}-removed-{secrets.token_hex(4)}")
        discard([folder])

    def _clear(self, worker_folder: Path) -> None:
        with contextlib.suppress(OSError):
            for link in filter(Path.is_symlink, list(worker_folder.iterdir())):
                self._remove(link)
        discard([worker_folder])

    def _clear_dead_workers(self) -> None:
        for other in self._node.iterdir():
            with contextlib.suppress(OSError):
                if other.is_dir() and other != self.worker_folder and not locks.is_locked(other):
                    self._clear(other)


def _has_a_process(name: str) -> bool:
    """Return whether a process works in the folder of this name, even if that has been removed.

    It is left from a lost attempt, and could write to a new folder at the same path.
    """
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if f"/{name}" in os.readlink(f"/proc/{pid}/cwd"):
                return True
    return False
