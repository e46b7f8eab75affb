"""Creates and removes the folders of a worker's attempts, at paths that name no worker or node.

Checkpoints often hold absolute paths, as Lightning's do. So a resumed job asks for the name that
its folder had before, and gets the same path on any node with the same JOBYARD_HOME.
"""

import contextlib
import os
import secrets
import socket
import time
from pathlib import Path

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
        work = Path(os.path.realpath(home), "work")
        self._parent = work / "job_folders"
        self._node = work / socket.gethostname()
        self.worker_folder = self._node / worker_id
        self._node.mkdir(parents=True, exist_ok=True)
        with locks.locked(self._node):
            self._clear_dead_workers()
            self.worker_folder.mkdir(mode=0o700)
            locks.lock(self.worker_folder)  # It stays locked for as long as this process lives.

    def create(self) -> Path:
        return self._create(secrets.token_hex(8))

    def create_again(self, earlier: Path) -> Path:
        """Create a folder with an earlier one's name, or with a new name if that stays taken."""
        with locks.locked(self._node):
            self._clear_dead_workers()
        deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_A_NAME
        while time.monotonic() < deadline:
            with contextlib.suppress(FileExistsError):
                return self._create(earlier.name)
            time.sleep(0.05)
        return self.create()

    def remove(self, folder: Path) -> None:
        self._remove(self.worker_folder / folder.name)

    def in_use(self) -> list[Path]:
        """Return the paths of all that this worker holds."""
        return [path.resolve() for path in self.worker_folder.iterdir()]

    def close(self) -> None:
        self._clear(self.worker_folder)

    def _create(self, name: str) -> Path:
        folder, link = self._parent / name, self.worker_folder / name
        folder.mkdir(mode=0o700, parents=True)
        try:
            self.worker_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(folder)
        except OSError:
            discard([folder])
            raise
        return folder

    def _remove(self, link: Path) -> None:
        """Remove a folder and its link. The name is free at once, since deleting may take long."""
        folder = self._parent / link.name
        discard([link])
        with contextlib.suppress(OSError):
            folder = folder.rename(link.with_name(f"removed-{secrets.token_hex(8)}"))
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
