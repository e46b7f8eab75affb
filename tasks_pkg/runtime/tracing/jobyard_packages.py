"""Adds Jobyard's own modules to any Python of a job, and notes which modules that Python imports.

Like `sitecustomize`, which imports it, this must suit any Python from 3.8 on, and import little.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from importlib.machinery import ModuleSpec
    from typing import Any

RUNTIME_VARIABLE = "JOBYARD_RUNTIME"  # NAME=FILE for each of the worker's modules that a job needs
PREFERRED_VARIABLE = "JOBYARD_RUNTIME_FIRST"  # the one of them that goes before the job's own
IMPORTS_VARIABLE = "JOBYARD_IMPORTS"  # the file of notes: modules' names, and folders of packages

INCOMPLETE = 0o700
"""The file of notes gets this mode if one could not be written."""


def add_runtime() -> None:
    """Let this Python import `tasks_pkg` and what that needs, if it has no such modules itself."""
    items = filter(None, os.environ.get(RUNTIME_VARIABLE, "").split(os.pathsep))
    files = dict(item.split("=", 1) for item in items)
    if sys.version_info >= (3, 11):  # noqa: UP036 - a job's Python may be older than Jobyard's
        sys.meta_path.append(_FileFinder(files))
    if (preferred := os.environ.get(PREFERRED_VARIABLE)) in files:
        sys.meta_path.insert(0, _FileFinder({preferred: files[preferred]}))


def note_imports(earlier: Iterable[str] = ()) -> None:
    """Begin to note this process's imports after the `earlier` ones, if the supervisor asks."""
    if path := os.environ.get(IMPORTS_VARIABLE):
        notes = _ImportNotes(path)
        notes.add(*earlier)
        sys.meta_path.insert(0, ImportWatcher(notes.add))


class ImportWatcher:
    """Is asked first about every import, tells of it, and leaves the finding to the others."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._seen = set(getattr(sys, "stdlib_module_names", ()))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        top = name.partition(".")[0]
        if top not in self._seen:
            self._seen.add(top)
            self._tell(top)

    def find_distributions(self, context: Any = None) -> list[Any]:
        """Tell of a package whose version is asked for, through `importlib.metadata`."""
        if name := getattr(context, "name", None):
            self.find_spec(name.lower().replace("-", "_").replace(".", "_"))
        return []


class _FileFinder:
    """Finds top-level modules at known files, so that nothing beside those becomes importable."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._files:
            return None
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, self._files[name])


class _ImportNotes:
    """Writes the names of modules to the file of notes, with the folders that are in use."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._seen: set[str] = set()

    def add(self, *modules: str) -> None:
        self._write([*modules, *self._folders()])

    def _folders(self) -> list[str]:
        """Return the folders of packages on the import path, and the packages that are on it."""
        notes = []
        for path in map(str, sys.path):
            folder, marker, inside = f"{path}/".partition("-packages/")
            if marker:
                notes += [os.path.abspath(f"{folder}-packages"), inside.partition("/")[0]]
        return notes

    def _write(self, notes: list[str]) -> None:
        new = [note for note in notes if note and note not in self._seen]
        self._seen.update(new)
        try:
            with open(self._file, "ab", buffering=0) as file:
                file.write(b"".join(os.fsencode(note) + b"\0" for note in new))
        except OSError:
            if os.access(self._file, os.W_OK):
                os.chmod(self._file, INCOMPLETE)
