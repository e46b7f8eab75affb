"""Finds where editable installs keep their modules, and points them at a job's copy instead.

The submitter uses this to describe its installs, and each Python of a job to redirect its own. Like
`sitecustomize`, which imports it, it must suit any Python from 3.8 on, and import little. Run as a
script, it describes the installs of the Python that runs it.

A module's *location* is its package's folder, or its file's path without the suffix.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.machinery import ModuleSpec
    from typing import Any

MODULES_VARIABLE = "JOBYARD_MODULES"  # NAME=LOCATION for each module that no import path leads to
LINKS_VARIABLE = "JOBYARD_COPIED_LINKS"  # two lines for each copied link: its original, its copy


def _copies_by_original(root: str, live: str) -> dict[str, str]:
    """Map the project's folder and each copied link's to its copy. All paths end with a slash."""
    lines = [f"{line}/" for line in os.environ.get(LINKS_VARIABLE, "").split("\n")]
    copies = {lines[index - 1]: lines[index] for index in range(1, len(lines), 2)}
    return {**copies, f"{live}/": f"{root}/"}


def _copy_of(path: str, copies: dict[str, str]) -> str | None:
    """Return where the job's copy would have an original path, or None if that is not copied."""
    original = max(filter(f"{path}/".startswith, copies), key=len, default=None)
    return original and (copies[original] + path[len(original) :]).rstrip("/")


def editable_modules() -> dict[str, str]:
    """Return the location of each module that an editable install provides by its name."""
    files: dict[str, str] = {}
    for tree in filter(is_link_tree, sys.path):
        files.update(_linked_modules(tree))
    for table in _tables():
        files.update(table)
    locations = {name: _location_of(file) for name, file in files.items()}

    def is_in_its_package(name: str) -> bool:
        package, _, child = name.rpartition(".")
        return package in locations and locations[name] == os.path.join(locations[package], child)

    return {
        name: os.path.realpath(location)
        for name, location in locations.items()
        if not is_in_its_package(name)
    }


def editable_projects() -> list[str]:
    """Return the folder of each project that is installed as editable, except Jobyard's own.

    Installers record these in `direct_url.json` (PEP 610), whichever tool has built the project.
    `setup.py develop` wrote an `.egg-link` instead, and `conda develop` writes only a `.pth` file.
    """
    import glob
    import json

    folders = set()
    for path in filter(os.path.isabs, sys.path):
        for record in glob.glob(f"{glob.escape(path)}/*.dist-info/direct_url.json"):
            try:
                with open(record, encoding="utf-8") as file:
                    source = json.load(file)
                is_own = os.path.basename(os.path.dirname(record)).startswith("jobyard-")
                if source["dir_info"]["editable"] and not is_own:
                    folders.add(os.path.realpath(_path_in(source["url"])))
            except (OSError, ValueError, LookupError, TypeError):
                continue
        for record in glob.glob(f"{glob.escape(path)}/*.egg-link"):
            with open(record, encoding="utf-8") as file:
                folders.add(os.path.realpath(os.path.join(path, file.readline().strip())))
        for record in glob.glob(f"{glob.escape(path)}/*.pth"):
            if "jobyard" not in os.path.basename(record):
                folders.update(_folders_in(record))
    return sorted(folders)


def _path_in(url: str) -> str:
    """Return the path that a file: URL names. On Windows, that has a slash before its drive."""
    from urllib.parse import unquote, urlsplit

    path = unquote(urlsplit(url).path)
    return path[1:] if sys.platform == "win32" and path[2:3] == ":" else path


def _folders_in(path_file: str) -> list[str]:
    """Return the folders that a `.pth` file puts on the import path, except installed ones."""
    home = os.path.dirname(path_file)
    try:
        with open(path_file, encoding="utf-8", errors="replace") as file:
            paths = [os.path.abspath(os.path.join(home, line.rstrip())) for line in file]
    except OSError:
        return []
    outside = (path for path in paths if not (path + os.sep).startswith(home + os.sep))
    return [os.path.realpath(path) for path in outside if path in sys.path]


def is_link_tree(path: str) -> bool:
    """Return whether an import path is a tree of links, which setuptools' strict mode makes."""
    return os.path.basename(path).startswith("__editable__.") and os.path.isabs(path)


def _linked_modules(tree: str) -> Iterator[tuple[str, str]]:
    for folder, _, names in os.walk(tree):
        for path in (f"{folder}/{name}" for name in names if name.endswith(".py")):
            if os.path.islink(path):
                name = _location_of(path)[len(tree) + 1 :].replace(os.sep, "/").replace("/", ".")
                yield name, os.path.join(folder, os.readlink(path))


def _tables() -> Iterator[dict[str, str]]:
    """Yield the tables in which the import hooks of editable installs look up a module's path."""
    for finder in sys.meta_path:
        home = getattr(finder, "__module__", None) or ""
        if home.startswith("__editable__"):  # setuptools
            yield getattr(sys.modules.get(home), "MAPPING", {})
        elif home == "editables.redirector":  # Hatchling and PDM
            yield getattr(finder, "_redirections", {})
        elif "editable" in home:  # scikit-build-core, and `_CopyFinder` in a job that submits jobs
            yield getattr(finder, "known_source_files", {})


def _location_of(path: str) -> str:
    for suffix in ("/__init__.py", ".py"):
        if path.replace(os.sep, "/").endswith(suffix):
            return path[: -len(suffix)]
    return path


class Redirector:
    """Makes this Python's editable installs import from the job's copy of the project.

    Making one is separate from starting it, so that a fork server can make one for all its jobs.
    """

    def __init__(self) -> None:
        given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        installed = [path for path in sys.path if os.path.isabs(path) and path not in given]
        self._real_paths = {path: os.path.realpath(path) for path in installed}
        self._modules = editable_modules()

    def start(self, root: str, live: str) -> None:
        """Redirect the imports from the project at `live` and its links to the copy at `root`."""
        folders = _copies_by_original(root, live)

        def copies_of(originals: dict[str, str]) -> dict[str, str]:
            copies = ((key, _copy_of(path, folders)) for key, path in originals.items())
            return {key: copy for key, copy in copies if copy and _was_shipped(copy)}

        if moved := copies_of(self._real_paths):
            sys.path[:] = dict.fromkeys(moved.get(path, path) for path in sys.path)
        modules = copies_of(self._modules)
        for item in filter(None, os.environ.get(MODULES_VARIABLE, "").split(os.pathsep)):
            name, _, location = item.partition("=")
            modules[name] = location
        if modules:
            self._remove_from_hooks(modules)
            sys.meta_path.insert(0, _CopyFinder(modules, root))
            sys.meta_path.append(_ParentFinder(modules))

    def _remove_from_hooks(self, redirected: dict[str, str]) -> None:
        """Keep the installs' own hooks from supplying a submodule that only the original has."""
        for table in _tables():
            for name in list(table):
                owner = name
                while owner and owner not in redirected and owner not in self._modules:
                    owner = owner.rpartition(".")[0]
                if owner in redirected:
                    del table[name]


def _was_shipped(location: str) -> bool:
    """Return whether the copy has a module, or a folder with files. An ignored folder is empty."""
    if sys.platform != "linux":  # This is a checkout, whose access times do not matter.
        is_folder = os.path.isdir(location)
        return bool(os.listdir(location)) if is_folder else os.path.isfile(f"{location}.py")
    try:
        descriptor = os.open(location, os.O_RDONLY | os.O_DIRECTORY | os.O_NOATIME)
    except OSError:
        return os.path.isfile(f"{location}.py")
    try:
        return bool(os.listdir(descriptor))
    finally:
        os.close(descriptor)


class _CopyFinder:
    """Finds modules at their locations in the copy."""

    def __init__(self, locations: dict[str, str], root: str) -> None:
        self.known_source_files = locations
        self._root = root

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        location = self.known_source_files.get(name)
        if location is None:
            return None
        from importlib import machinery, util

        # The copy's own import paths come first, as they do before an install's hook.
        if usual := machinery.PathFinder.find_spec(name, path):
            is_in_copy = (usual.origin or "").startswith(f"{self._root}/")
            if is_in_copy or location in (usual.submodule_search_locations or ()):
                return usual
        for file in (f"{location}/__init__.py", f"{location}.py"):
            if os.path.isfile(file):
                return util.spec_from_file_location(name, file)
        return _namespace_package(name, [location])


class _ParentFinder:
    """Provides the namespace packages above the modules, on a node where nothing else does."""

    def __init__(self, modules: dict[str, str]) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_parent = any(module.startswith(f"{name}.") for module in self._modules)
        return _namespace_package(name, []) if is_parent else None


def _namespace_package(name: str, folders: list[str]) -> ModuleSpec:
    from importlib.machinery import ModuleSpec

    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = folders
    return spec


if __name__ == "__main__":
    import json

    print(json.dumps([editable_modules(), editable_projects()]))
