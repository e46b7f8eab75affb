"""Paths that come from the pool, and must stay inside the folder that they are written to."""

import os
from pathlib import Path

from tasks_pkg.model.errors import InvalidInput


def is_inside(relative: str) -> bool:
    """Whether a path, by its spelling, names something below the folder that it starts from."""
    return "\0" not in relative and all(part not in ("", ".", "..") for part in relative.split("/"))


def below(folder: Path, relative: str) -> Path:
    if not is_inside(relative):
        raise InvalidInput(f"The path {relative!r} would lead out of {folder}.")
    return folder / relative


def relative_to(path: str, root: str) -> str | None:
    """A normal absolute `path` as seen from `root`; None if it lies elsewhere."""
    if path == root:
        return "."
    prefix = root.rstrip(os.sep) + os.sep
    return path.removeprefix(prefix) if path.startswith(prefix) else None


def folders_of(relative: str) -> list[str]:
    """The folders that hold a relative path, from the top down: "a/b/c" gives "a" and "a/b"."""
    parts = relative.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]
