"""Describes where a job imports from: the submitter's import paths and editable installs."""

import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.places.paths import relative_to
from tasks_pkg.project import discovery
from tasks_pkg.project.snapshot import Snapshot
from tasks_pkg.runtime.tracing import jobyard_editables as editables


class Imports(NamedTuple):
    """Holds the fields of an `Origin` that have the same names."""

    paths: tuple[str, ...]
    modules: dict[str, str]
    editables: tuple[str, ...]


def link_trees(import_paths: Sequence[str], root: Path) -> list[str]:
    """Return the project's trees of links, which are shipped although git ignores `build`."""
    trees = filter(editables.is_link_tree, import_paths)
    return list(filter(None, (relative_to(tree, str(root)) for tree in trees)))


def find_imports(python: str, import_paths: Sequence[str], snapshot: Snapshot | None) -> Imports:
    """Describe the imports of `python`, with relative paths for whatever is in the snapshot."""
    if snapshot is None:
        return Imports(tuple(import_paths), {}, ())

    def folder(path: str) -> str:
        place = snapshot.place_of(path)
        return place if place and place in snapshot.folders else path

    def location(path: str) -> str:
        module = snapshot.place_of(f"{path}.py")
        return module.removesuffix(".py") if module else folder(path)

    modules, projects = _editables_of(python)
    return Imports(
        tuple(map(folder, import_paths)),
        {
            name: location(path)
            for name, path in sorted(modules.items())
            if not discovery.is_installed(path)
        },
        tuple(map(folder, projects)),
    )


@cache
def _editables_of(python: str) -> tuple[dict[str, str], list[str]]:
    """Return a Python's editable modules and projects, which are fixed when it starts."""
    if python == sys.executable:
        return editables.editable_modules(), editables.editable_projects()
    modules, projects = discovery.ask_python(python, editables.__file__) or ({}, [])
    return modules, projects
