"""Receives, finds and deletes the files in a file server's folders, and nowhere else."""

import contextlib
import hashlib
import os
import re
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from cachetools import LRUCache

from tasks_pkg.files import disk, urls
from tasks_pkg.files.served.listing import FILE_NAME, FOLDER_NAME
from tasks_pkg.model.errors import InvalidInput, NotFound, WrongState

_UNFINISHED = ".unfinished"
_SECONDS_TO_KEEP_UNFINISHED = 24 * 3600
_REMEMBERED_UPLOADS = 10_000


class Upload:
    """A file that is arriving, perhaps over several connections. Any thread may use it."""

    def __init__(self, partial: Path, final: Path) -> None:
        self._partial = partial
        self._final = final
        self._lock = threading.Lock()
        self._hasher = hashlib.sha256()
        self._hashed = 0

    def size(self) -> int:
        """Return how many of its bytes have arrived."""
        with self._lock:
            return self._size()

    def append(self, offset: int, block: bytes) -> None:
        """Add a block if it comes next. One from a connection that was given up may not."""
        with self._lock:
            if self._final.exists() or offset != self._catch_up():
                return
            try:
                self._partial.parent.mkdir(parents=True, exist_ok=True)
                with open(self._partial, "ab") as file:
                    disk.append(file, block)
            except OSError:
                self._partial.unlink(missing_ok=True)  # It may have filled the disk.
                raise
            self._hasher.update(block)
            self._hashed += len(block)

    def finish(self, digest: str) -> None:
        """Check the file, sync it, and give it its name. A stored file is never replaced."""
        with self._lock:
            self._catch_up()
            if self._hasher.hexdigest() != digest:
                self._partial.unlink(missing_ok=True)
                raise WrongState("what arrived does not match its SHA-256")
            if not self._final.exists():
                disk.sync(self._partial, folders=0)
                self._final.parent.mkdir(parents=True, exist_ok=True)
                self._partial.rename(self._final)
            disk.sync(self._final)

    def _path(self) -> Path:
        return self._final if self._final.exists() else self._partial

    def _size(self) -> int:
        try:
            return self._path().stat().st_size
        except FileNotFoundError:
            return 0

    def _catch_up(self) -> int:
        """Return the size, after hashing the file again if the server has restarted meanwhile."""
        if (size := self._size()) != self._hashed:
            self._hasher, self._hashed = hashlib.sha256(), 0
            for block in urls.read_at(str(self._path()), 0) if size else ():
                self._hasher.update(block)
                self._hashed += len(block)
        return size


class ServedFolder:
    """The folders of a file server. New files go to the first."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = [Path(folder) for folder in folders]
        self._unfinished = self._folders[0] / _UNFINISHED
        self._uploads: LRUCache[str, Upload] = LRUCache(_REMEMBERED_UPLOADS)
        self._lock = threading.Lock()

    def find(self, name: str) -> Path:
        """Return the path of a stored file."""
        for folder in self._folders:  # An earlier one may be on a mount that hangs by now.
            if (path := _path_in(folder, name, FILE_NAME)).is_file():
                return path
        raise NotFound(f"There is no file {name}.")

    def sizes_in(self, name: str) -> dict[str, int]:
        """Return the sizes of the files in a folder, by their own names."""
        folder = _path_in(self._folders[0], name, FOLDER_NAME)
        return {path.name: path.stat().st_size for path in folder.glob("*") if path.is_file()}

    def delete(self, name: str) -> None:
        """Delete a file, or what has arrived of it."""
        self._partial(name).unlink(missing_ok=True)
        path = self.find(name)
        path.unlink(missing_ok=True)
        urls.remove_empty_folders(path)

    def upload(self, name: str) -> Upload:
        final = _path_in(self._folders[0], name, FILE_NAME)
        with self._lock:
            return self._uploads.setdefault(name, Upload(self._partial(name), final))

    def drop_abandoned_uploads(self) -> None:
        for path in self._unfinished.glob("*"):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < time.time() - _SECONDS_TO_KEEP_UNFINISHED:
                    path.unlink()

    def _partial(self, name: str) -> Path:
        return self._unfinished / hashlib.sha256(os.fsencode(name)).hexdigest()


def _path_in(folder: Path, name: str, form: re.Pattern[str]) -> Path:
    """Return a name's path in a folder. Raise if it, or a link on its way, leads out."""
    if form.fullmatch(name) and (path := folder.resolve() / name).resolve() == path:
        return path
    raise InvalidInput(f"{name!r:.200} is not a name in the file store.")
