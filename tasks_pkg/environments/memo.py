"""Remembers what was read from a folder of packages, until something is installed there."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from tasks_pkg.project.fingerprint import Stamp, is_settled, stamp_of

_FORMAT = 1
"""Raise it when what is remembered changes its form."""


def stamp_of_folder(folder: str) -> Stamp:
    """Return a value that every install changes. It is unique while one may be under way."""
    try:
        status = os.stat(folder)
    except OSError:
        return ()
    return stamp_of(status) if is_settled(status) else (int.from_bytes(os.urandom(8)),)


def is_lasting(stamp: Stamp) -> bool:
    """Return whether a folder may have this stamp again."""
    return len(stamp) != 1


def remembered(home: Path, key: object, make: Callable[[], bytes]) -> bytes:
    """Return what `make` gives, or gave to any process of this home under an equal `key`.

    It is kept among the digests, and so is trimmed with them.
    """
    path = home / "digests" / hashlib.sha256(repr((_FORMAT, key)).encode()).hexdigest()
    with contextlib.suppress(OSError):
        checksum, data = (content := path.read_bytes())[:32], content[32:]
        if hashlib.sha256(data).digest() == checksum:
            return data
    data = make()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(data).digest() + data)
    return data
