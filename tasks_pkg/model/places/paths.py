r"""Checks and splits relative paths, and converts between the pool's paths and this machine's.

A path that comes from the pool must stay inside the folder that it is written to.

Every path in the pool has Linux's form, so a worker need not know its submitter's system. There,
C:\Users is /C/Users, and \\server\share is /UNC/server/share. A colon would split PYTHONPATH.
"""

import re
import sys
from pathlib import Path

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places import systems
from tasks_pkg.model.places.file_names import fit_for_here

_DRIVE = re.compile(r"(?://\?/)?([A-Za-z]):(?=/)")
_SHARE = re.compile(r"//(?:\?/UNC/)?(?=[^/])")
_POSIX_DRIVE = re.compile(r"/([A-Z]|UNC(?=/))(?:/|$)")


def with_slashes(path: str) -> str:
    """Return a path of this machine with "/" between its parts."""
    return path.replace("\\", "/") if systems.IS_WINDOWS else path


def to_posix(path: str) -> str:
    """Return the pool's form of a path of this machine, which differs only on Windows."""
    if not systems.IS_WINDOWS:
        return path
    path = with_slashes(path)
    if drive := _DRIVE.match(path):
        rest = path[drive.end() :]
        return f"/{drive[1].upper()}{'' if rest == '/' else rest}"
    if share := _SHARE.match(path):
        return f"/UNC/{path[share.end() :]}"
    return path


def to_native(path: str) -> str:
    """Undo `to_posix` for an absolute path. A relative one works as it is on any system."""
    if not (systems.IS_WINDOWS and (drive := _POSIX_DRIVE.match(path))):
        return path
    start = "//" if drive[1] == "UNC" else f"{drive[1]}:/"
    return (start + path[drive.end() :]).replace("/", "\\")


def path_from_bytes(data: bytes) -> str:
    """Return a path that a job has on Linux. On Windows, `os.fsdecode` would refuse some."""
    return data.decode(sys.getfilesystemencoding(), "surrogateescape")


def path_to_bytes(path: str) -> bytes:
    return path.encode(sys.getfilesystemencoding(), "surrogateescape")


def is_absolute(path: str) -> bool:
    """Return whether a path is absolute on this machine or on a node."""
    return to_posix(path).startswith("/")


def path_in_url(url: str) -> str:
    """Return the path on this machine that a file: URL names."""
    from urllib.parse import unquote, urlsplit

    parts = urlsplit(url)
    path = unquote(parts.path)
    if not systems.IS_WINDOWS:
        return path
    if parts.netloc not in ("", "localhost"):
        return f"//{parts.netloc}{path}"
    return path[1:] if _DRIVE.match(path, 1) else path


def is_inside(relative: str) -> bool:
    """Return whether a path stays below the folder that it starts from, judging by its text."""
    return "\0" not in relative and all(part not in ("", ".", "..") for part in relative.split("/"))


def below(folder: Path, relative: str) -> Path:
    """Return `folder / relative`, or raise InvalidInput if that could be outside the folder.

    On Windows, a name such as "C:x" is escaped, since it would lead elsewhere too.
    """
    if not is_inside(relative):
        raise InvalidInput(f"The path {relative!r} would lead out of {folder}.")
    return folder / fit_for_here(relative)


def relative_to(path: str, root: str) -> str | None:
    """Return a normalized absolute path relative to `root`, or None if it is outside `root`.

    Either may have this machine's form or the pool's. The result has the pool's.
    """
    if systems.IS_WINDOWS:
        path, root = to_posix(path), to_posix(root)
        if _POSIX_DRIVE.match(root) and path[: len(root)].lower() == root.lower():
            root = path[: len(root)]
    return posix_relative_to(path, root)


def posix_relative_to(path: str, root: str) -> str | None:
    """Do as `relative_to` for paths of the pool, in which a backslash is part of a name."""
    if path == root:
        return "."
    prefix = root.rstrip("/") + "/"
    return path.removeprefix(prefix) if path.startswith(prefix) else None


def folders_of(relative: str) -> list[str]:
    """Return the folders that hold a path, from the top down: "a/b/c" gives "a" and "a/b"."""
    parts = relative.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]
