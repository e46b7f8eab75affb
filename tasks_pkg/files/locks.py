"""Locks on files and folders, which the kernel frees when their holders die.

A lock is an open descriptor, so a child process can inherit it. Closing that frees the lock.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path


def lock(path: Path) -> int:
    """Wait for the lock on a folder, or on a file that is made if need be."""
    return _acquire(path, fcntl.LOCK_EX)


def try_lock(path: Path) -> int | None:
    """Take a lock, or return None if someone else holds it."""
    try:
        return _acquire(path, fcntl.LOCK_EX | fcntl.LOCK_NB)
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


def _acquire(path: Path, operation: int) -> int:
    # NFS locks a file only if it is open for writing.
    flags = os.O_RDONLY if path.is_dir() else os.O_WRONLY | os.O_CREAT
    descriptor = os.open(path, flags, 0o666)
    try:
        fcntl.flock(descriptor, operation)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor
