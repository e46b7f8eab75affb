"""Remembers what was read from a folder of packages, until something is installed there."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tasks_pkg.model.codec import decode, encode
from tasks_pkg.project.fingerprint import Stamp, is_settled, stamp_of

_T = TypeVar("_T")

_FORMAT = 2
"""Raise it when what is remembered changes its form."""


class Unsettled:
    """Stands for the stamp of a folder in which an install may be under way. No two are equal."""


FolderStamp = Stamp | Unsettled


def stamp_of_folder(folder: str) -> FolderStamp:
    """Return a value that every install changes. It is empty if there is no such folder."""
    try:
        status = os.stat(folder)
    except OSError:
        return ()
    return stamp_of(status) if is_settled(status) else Unsettled()


def read_once(
    read: Callable[[str], _T], kind: type[_T], folder: str, stamp: FolderStamp, home: Path
) -> _T:
    """Return what `read` finds in a folder, or found there while that had the same stamp."""
    if not stamp or isinstance(stamp, Unsettled):
        return read(folder)
    return decode(remembered(home, (folder, stamp), lambda: encode(read(folder))), kind)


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
