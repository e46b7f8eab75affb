"""Looks into a running job's workspace without leaving access times.

The cache takes a path with an access time for one that the job has read.
"""

import os
from collections.abc import Iterator
from typing import BinaryIO

from tasks_pkg.project.ignores import ENVIRONMENT_MARKERS, is_environment

_SKIPPED = {"__pycache__", "node_modules", ".git"}


def open_unseen(path: str) -> BinaryIO:
    return open(path, "rb", opener=_open)


def walk_unseen(path: str) -> Iterator[str]:
    """Yield the files and links at or below a path, except those of environments and bytecode."""
    unvisited = [path]
    while unvisited:
        folder = unvisited.pop()
        try:
            entries = list_unseen(folder)
        except OSError as error:
            if isinstance(error, NotADirectoryError):
                yield folder
            continue
        if entries.keys() & ENVIRONMENT_MARKERS and folder != path and is_environment(folder):
            continue
        for name, is_folder in entries.items():
            if not is_folder:
                yield f"{folder}/{name}"
            elif name not in _SKIPPED:
                unvisited.append(f"{folder}/{name}")


def list_unseen(folder: str) -> dict[str, bool]:
    """Return whether each entry of a folder is itself a folder."""
    descriptor = _open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with os.scandir(descriptor) as entries:
            return {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
    finally:
        os.close(descriptor)


def _open(path: str, flags: int) -> int:
    flags |= os.O_NOFOLLOW | os.O_NONBLOCK  # The job may have put a link or a FIFO in its place.
    try:
        return os.open(path, flags | os.O_NOATIME)
    except PermissionError:  # It is another user's, so it is not of the snapshot.
        return os.open(path, flags)
