"""Locks on files and folders, which the kernel frees when their holders die.

A lock is an open descriptor, so a child process can inherit it. Closing that frees the lock.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

if sys.platform == "win32":
    import errno
    import msvcrt

    def _open(path: Path) -> int:
        """Open a file to lock. Windows cannot lock a folder, so a file in it stands for it."""
        return os.open(path / ".lock" if path.is_dir() else path, os.O_WRONLY | os.O_CREAT, 0o666)

    def _take(descriptor: int, *, wait: bool) -> None:
        while True:  # Windows waits for only ten seconds at a time.
            try:
                return msvcrt.locking(descriptor, msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
            except OSError as error:
                if error.errno in (errno.EBADF, errno.EINVAL):
                    raise
                if not wait:
                    raise BlockingIOError from None

else:
    import fcntl

    def _open(path: Path) -> int:
        # NFS locks a file only if it is open for writing.
        return os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY | os.O_CREAT, 0o666)

    def _take(descriptor: int, *, wait: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)


def lock(path: Path) -> int:
    """Wait for the lock on a folder, or on a file that is made if need be."""
    return _acquire(path, wait=True)


def try_lock(path: Path) -> int | None:
    """Take a lock, or return None if someone else holds it."""
    try:
        return _acquire(path, wait=False)
    except BlockingIOError:
        return None


def is_locked(path: Path) -> bool:
    if (descriptor := try_lock(path)) is None:
        return True
    os.close(descriptor)
    return False


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    descriptor = lock(path)
    try:
        yield
    finally:
        os.close(descriptor)


def _acquire(path: Path, *, wait: bool) -> int:
    descriptor = _open(path)
    try:
        _take(descriptor, wait=wait)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor
