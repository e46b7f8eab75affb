"""Hashes what a job uses outside its snapshot: declared inputs, and code on its import path."""

import hashlib
import json
import os
import socket
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places.paths import to_native, to_posix
from tasks_pkg.model.spec import Origin
from tasks_pkg.project import ignores
from tasks_pkg.project.digests import saved_digest_of
from tasks_pkg.project.discovery import OWN_PACKAGES
from tasks_pkg.project.fingerprint import Stamp, stamp_of

CODE_ONLY = "/**/*.py"
"""A suffix for a folder's path, which selects only the Python source in that folder."""

_MAX_CODE_ENTRIES = 100_000


def list_files(path: str, project: str) -> dict[str, os.stat_result]:
    """Return the status of each file that an input covers, by its path relative to the input.

    `project` is the project's root. It is skipped in a search for code, since it is shipped.
    """
    top = to_native(path.removesuffix(CODE_ONLY))
    code_only = path.endswith(CODE_ONLY)
    if code_only and not os.path.exists(top):
        return {}
    if not os.path.isdir(top):
        return {".": os.stat(top)}
    files = _python_files(top, project) if code_only else _all_files(top, set())
    prefix = os.path.join(top, "")
    return {to_posix(file[len(prefix) :]): os.stat(file) for file in sorted(files)}


def digest_files(path: str, files: dict[str, os.stat_result], home: Path) -> str:
    """Return one digest of the names and contents of the files that `list_files` found."""
    top = to_native(path.removesuffix(CODE_ONLY))
    digests = {
        name: saved_digest_of(os.path.normpath(f"{top}/{name}"), status, home)
        for name, status in files.items()
    }
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()


class _InputState(NamedTuple):
    """Describes an input at one moment. The stamps reveal an edit even if it was undone."""

    digest: str
    stamps: dict[str, Stamp]


class InputWatcher:
    """Checks that a job's inputs outside its snapshot match its cache key, and stay unchanged."""

    def __init__(self, origin: Origin, home: Path) -> None:
        self._origin = origin
        self._home = home
        self._initial = {path: self._read_state(path) for path in origin.outside}

    def problem_at_start(self) -> str | None:
        """Return a sentence about the first input that was unreadable or had changed, or None."""
        return self._first_problem(self._initial.get)

    def problem(self) -> str | None:
        """Do the same, and also report an input that has changed since."""
        return self._first_problem(self._read_state)

    def _first_problem(self, read_state: Callable[[str], _InputState | None]) -> str | None:
        for path, submitted_digest in self._origin.outside.items():
            initial = self._initial[path]
            if initial is None:
                return f"The input {path} cannot be read on {socket.gethostname()}."
            if not initial.stamps and path.endswith(CODE_ONLY):
                continue  # This node has no such code, so the job uses none of it.
            if initial.digest != submitted_digest or read_state(path) != initial:
                return f"{path.removesuffix(CODE_ONLY)} changed after the job was submitted."
        return None

    def uncovered(self, files: Iterable[str]) -> tuple[str, ...]:
        """Return those of the files that are not among the watched ones, under any name."""
        states = filter(None, self._initial.values())
        inodes = {stamp[:2] for state in states for stamp in state.stamps.values()}
        return tuple(file for file in files if stamp_of(os.stat(file))[:2] not in inodes)

    def _read_state(self, path: str) -> _InputState | None:
        """Return the current state of an input, or None if it cannot be read."""
        try:
            files = list_files(path, self._origin.root)
            stamps = {name: stamp_of(status) for name, status in files.items()}
            return _InputState(digest_files(path, files, self._home), stamps)
        except (OSError, InvalidInput):
            return None


def _all_files(folder: str, ancestors: set[str]) -> Iterator[str]:
    """Yield every file under a folder. It follows links, as the job would, but not in a loop."""
    real_path = os.path.realpath(folder)
    if real_path in ancestors:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if os.path.isdir(entry.path):
                yield from _all_files(entry.path, ancestors | {real_path})
            elif os.path.isfile(entry.path):
                yield entry.path


def _python_files(top: str, project: str) -> Iterator[str]:
    """Yield the Python source files that can be imported from `top`, except the project's."""
    visited = 0
    for parent, folders, names in os.walk(top):
        visited += len(folders) + len(names)
        if visited > _MAX_CODE_ENTRIES:
            raise InvalidInput(
                f"{top} is on the import path, outside the project, and too large to watch for "
                "edits. Take it off the path, give the job a version=, or turn the cache off."
            )
        folders[:] = [name for name in folders if _may_hold_outside_code(parent, name, project)]
        for name in names:
            path = f"{parent}/{name}"
            if name.endswith(".py") and os.path.isfile(path):
                yield path


def _may_hold_outside_code(parent: str, name: str, project: str) -> bool:
    """Return whether a folder could be a package that is neither shipped nor installed."""
    path = f"{parent}/{name}"
    if not name.isidentifier() or to_posix(path) == to_posix(project) or path in OWN_PACKAGES:
        return False
    return not (ignores.is_clutter(name) or ignores.is_environment(path))
