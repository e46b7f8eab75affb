"""Writes the private files, folders and logs of the pool's own processes."""

import contextlib
import os
import secrets
import stat
from pathlib import Path

from tasks_pkg.model.errors import JobyardError

_MAX_LOG_BYTES = 20_000_000


def ensure_password(path: Path) -> str:
    """Return the password in this file, after generating one if there is none.

    The password stays the same from start to start, so that other nodes reconnect by themselves.
    """
    if not (path.exists() and path.read_text().strip()):
        write_private(path, secrets.token_hex(24))
    return path.read_text().strip()


def write_private(path: Path, text: str) -> None:
    """Replace a file with one that only this user can read, from the moment it is created."""
    path.unlink(missing_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with open(descriptor, "wb") as file:
        file.write(os.fsencode(text))


def make_private_folder(folder: Path) -> None:
    """Make a folder for sockets. It may be in /tmp, where another user could have made it first."""
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
        raise JobyardError(
            f"{folder} is not a folder that you own, so the pool cannot put its "
            "socket there. Remove it, or ask its owner to."
        )


def rotate_log(log: Path) -> None:
    """Move the contents of a large log to a `.old` file.

    The log is copied and truncated instead of renamed, because a process keeps it open.
    """
    with contextlib.suppress(OSError):
        if log.stat().st_size > _MAX_LOG_BYTES:
            log.with_suffix(".old").write_bytes(log.read_bytes())
            os.truncate(log, 0)


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(data)
    partial.replace(path)
