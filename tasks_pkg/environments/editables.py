"""Takes a snapshot of the editable installs that are outside the project.

A node puts it on the job's import path, so that an edit to them needs no new environment.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places.paths import is_absolute, relative_to, to_posix
from tasks_pkg.model.spec import Entry, Origin
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.units import show_size
from tasks_pkg.project import ignores
from tasks_pkg.project.snapshot import Snapshot, entry_of

_NOT_FOR_IMPORT = (
    "test",
    "tests",
    "docs",
    "examples",
    "scripts",
    "experiments",
    "notebooks",
    "setup.py",
    "conftest.py",
)


class Editables(NamedTuple):
    """Holds a snapshot whose root is "/", and the top-level modules in it."""

    snapshot: Snapshot | None = None
    modules: tuple[str, ...] = ()


def snapshot_editables(origin: Origin, more_paths: Iterable[str]) -> Editables:
    """Take the modules of outside editable installs, and those on some more import paths."""
    projects = list(filter(is_absolute, origin.editables))
    paths = [path for path in origin.paths if any(relative_to(path, top) for top in projects)]
    paths += filter(is_absolute, more_paths)
    modules = [module for path in paths for module in _modules_on(path)]
    for name, location in origin.modules.items():
        if any(relative_to(location, top) for top in projects):
            path = location if os.path.isdir(location) else f"{location}.py"
            modules.append((name.partition(".")[0], path))

    entries: dict[str, Entry] = {}
    for name, location in modules:
        try:
            entries |= _entries_of(name, location)
        except OSError as error:
            raise InvalidInput(
                f"The editable install {name} cannot be shipped, as {error.filename} cannot be "
                f"read: {error.strerror}. Install it again."
            ) from None
    if not entries:
        return Editables()
    snapshot = Snapshot(Path("/"), dict(sorted(entries.items())), {})
    return Editables(snapshot, tuple(sorted({name for name, _ in modules})))


def _modules_on(path: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the path of each module and package on an import path."""
    for name in sorted(os.listdir(path)) if os.path.isdir(path) else ():
        module, location = name.partition(".")[0], f"{path}/{name}"
        # Any folder could be a namespace package. One that has modules, or is in `src`, may be.
        is_package = to_posix(path).endswith("/src") or any(Path(location).glob("*.py"))
        is_importable = name.endswith((".py", ".so")) or (is_package and name == module)
        if is_importable and module.isidentifier() and name not in _NOT_FOR_IMPORT:
            yield module, location


def _entries_of(name: str, location: str) -> dict[str, Entry]:
    files, size = {}, 0
    # A folder that only has some modules in it may be one of data.
    is_package = os.path.exists(f"{location}/__init__.py") or "/src/" in to_posix(location)
    for path in _files_in(location):
        if not (is_package or path.endswith((".py", ".so"))):
            continue
        files[path] = status = os.stat(path)
        size += status.st_size
        if size > limits.LOCAL_PACKAGE or len(files) > limits.CODE_FILES:
            raise InvalidInput(
                f"The editable install {name} has over {show_size(limits.LOCAL_PACKAGE)} or "
                f"{limits.CODE_FILES:,} files in {location}, which is too much to ship. "
                "Move its data out, or install it from an index or a git URL."
            )
    return {to_posix(path).lstrip("/"): entry_of(path, status) for path, status in files.items()}


def _files_in(location: str) -> Iterator[str]:
    if os.path.isfile(location):
        yield location
    elif os.path.isdir(location) and not ignores.is_environment(location):
        for name in os.listdir(location):
            path = f"{location}/{name}"
            is_linked_folder = os.path.islink(path) and os.path.isdir(path)
            if not (ignores.is_clutter(name) or ignores.is_secret(name) or is_linked_folder):
                yield from _files_in(path)
