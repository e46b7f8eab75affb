"""Checks and splits relative paths.

A path that comes from the pool must stay inside the folder that it is written to.
"""

import os
from pathlib import Path

from tasks_pkg.model.errors import InvalidInput


def is_inside(relative: str) -> bool:
    """Return whether a path stays below the folder that it starts from, judging by its text."""
    return "\0" not in relative and all(part not in ("", ".", "..") for part in relative.split("/"))


def below(folder: Path, relative: str) -> Path:
    """Return `folder / relative`, or raise InvalidInput if that could be outside the folder."""
    if not is_inside(relative):
        raise InvalidInput(f"The path {relative!r} would lead out of {folder}.")
    return folder / relative


def relative_to(path: str, root: str) -> str | None:
    """Return a normalized absolute path relative to `root`, or None if it is outside `root`."""
    if path == root:
        return "."
    prefix = root.rstrip(os.sep) + os.sep
    return path.removeprefix(prefix) if path.startswith(prefix) else None


def folders_of(relative: str) -> list[str]:
    """Return the folders that hold a path, from the top down: "a/b/c" gives "a" and "a/b"."""
    parts = relative.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]
