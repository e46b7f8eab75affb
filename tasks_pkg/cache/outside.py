"""Digests of what a job uses outside its snapshot: declared inputs, and code on its import path."""

import contextlib
import hashlib
import json
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.spec import Origin
from tasks_pkg.model.values.units import MB
from tasks_pkg.project import ignores
from tasks_pkg.project.fingerprint import SETTLED_NS, stamp_of
from tasks_pkg.project.snapshot import digest_of

CODE_ONLY = "/**/*.py"
"""After a folder's path, it means only the Python source in there."""

_MIN_SIZE_TO_SAVE_DIGEST = 1 * MB
_MAX_CODE_ENTRIES = 100_000


def list_files(path: str, project: str) -> dict[str, os.stat_result]:
    """The files that an input stands for, by their paths from it."""
    top = path.removesuffix(CODE_ONLY)
    if not os.path.isdir(top):
        return {".": os.stat(top)} if top == path or os.path.exists(top) else {}
    found = _python_files(top, project) if top != path else _all_files(top, set())
    return {os.path.relpath(file, top): os.stat(file) for file in sorted(found)}


def digest_files(path: str, files: dict[str, os.stat_result], home: Path) -> str:
    top = path.removesuffix(CODE_ONLY)
    digests = {
        name: _digest_file(os.path.normpath(f"{top}/{name}"), status, home)
        for name, status in files.items()
    }
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()


class OutsideWatch:
    """Whether what a job has outside its snapshot is, and has stayed, as its key assumes."""

    def __init__(self, origin: Origin, home: Path) -> None:
        self._origin = origin
        self._home = home
        self._first = {path: self._read_state(path) for path in origin.outside}

    def problem(self) -> str | None:
        for path, digest in self._origin.outside.items():
            if (first := self._first[path]) is None:
                return f"The input {path} cannot be read on {socket.gethostname()}."
            found, stamps = first
            if not stamps and path.endswith(CODE_ONLY):
                continue  # This node has no such code, so the job uses none of it.
            if found != digest or self._read_state(path) != first:
                return f"{path.removesuffix(CODE_ONLY)} changed after the job was submitted."
        return None

    def _read_state(self, path: str) -> tuple[str, dict[str, tuple[int, ...]]] | None:
        try:
            files = list_files(path, self._origin.root)
            stamps = {name: stamp_of(status) for name, status in files.items()}
            return digest_files(path, files, self._home), stamps
        except (OSError, InvalidInput):
            return None


def _all_files(folder: str, above: set[str]) -> Iterator[str]:
    """Through links too, as the job would go."""
    if (real := os.path.realpath(folder)) not in above:
        with os.scandir(folder) as entries:
            for entry in entries:
                if os.path.isdir(entry.path):
                    yield from _all_files(entry.path, above | {real})
                elif os.path.isfile(entry.path):
                    yield entry.path


def _python_files(top: str, project: str) -> Iterator[str]:
    visited = 0
    for parent, folders, names in os.walk(top):
        visited += len(folders) + len(names)
        if visited > _MAX_CODE_ENTRIES:
            raise InvalidInput(
                f"{top} is on the import path, outside the project, and too large to watch for "
                "edits. Take it off the path, give the job a version=, or turn the cache off."
            )
        paths = {name: f"{parent}/{name}" for name in folders if name.isidentifier()}
        folders[:] = [
            name
            for name, path in paths.items()
            if path != project and not (ignores.is_clutter(name) or ignores.is_environment(path))
        ]
        files = (f"{parent}/{name}" for name in names if name.endswith(".py"))
        yield from filter(os.path.isfile, files)


def _digest_file(path: str, status: os.stat_result, home: Path) -> str:
    """A large file is read again only when its stat has changed, whichever process asks."""
    if status.st_size < _MIN_SIZE_TO_SAVE_DIGEST:
        return digest_of(path, status)
    note = home / "digests" / hashlib.sha256(os.fsencode(path)).hexdigest()
    with contextlib.suppress(OSError, ValueError):
        *stamp, digest = json.loads(note.read_text())
        if tuple(stamp) == stamp_of(status):
            return str(digest)
    settled = time.time_ns() - status.st_ctime_ns > SETTLED_NS
    digest = digest_of(path, status)
    if settled:
        with contextlib.suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps([*stamp_of(status), digest]))
    return str(digest)
