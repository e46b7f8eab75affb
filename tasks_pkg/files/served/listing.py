"""Describes a pool's file server, and the names and the sockets by which it is used."""

import contextlib
import os
import re
import socket
from pathlib import Path

from msgspec import Struct

ROUTE = "/files"
OFFSET_HEADER = "upload-offset"
"""In the answer to an upload, this says how many of the file's bytes the server has."""

_PART = r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,199}"
FOLDER_NAME = re.compile(rf"{_PART}/{_PART}")
FILE_NAME = re.compile(rf"{_PART}/{_PART}/{_PART}")
"""A stored file is JOB/TOKEN/NAME. The server knows no other names."""


class ServerListing(Struct, frozen=True):
    """What a file server tells its pool of itself. It stays in Redis while the server is down."""

    token: str
    host: str
    folders: tuple[str, ...]
    """New files go to the first. A file's reference has its path, and names no server."""
    identity: tuple[int, int]
    """The device and the inode of the first folder."""
    redis_total_limit: int
    socket: str | None = None
    port: int | None = None

    @property
    def folder(self) -> str:
        return self.folders[0]

    def name_of(self, url: str) -> str | None:
        """Return the server's name for the path of a file or a folder, or None if it has none."""
        for folder in self.folders:
            name = url.removeprefix(f"{folder}/")
            if name != url and (FILE_NAME.fullmatch(name) or FOLDER_NAME.fullmatch(name)):
                return name
        return None

    def is_here(self) -> bool:
        """Return whether this process has the server's own folder, and not one with its path."""
        with contextlib.suppress(OSError):
            return self.host == socket.gethostname() and identity_of(self.folder) == self.identity
        return False


def identity_of(folder: str) -> tuple[int, int]:
    status = os.stat(folder)
    return status.st_dev, status.st_ino


def socket_beside(redis_socket: Path) -> Path:
    """Return the path of the HTTP socket that goes with a pool's socket, wherever that leads."""
    return redis_socket.with_suffix(".http")
