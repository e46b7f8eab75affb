"""Compares two snapshots in the parts of the project that a run depended on."""

import ast
import posixpath
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from tasks_pkg.environments.declared.script_blocks import block_of
from tasks_pkg.model.places.paths import folders_of
from tasks_pkg.model.reads import Reads
from tasks_pkg.model.spec import Manifest

_DOCUMENT_SUFFIXES = (".md", ".rst", ".html", ".log", ".out", ".ipynb", ".png", ".pdf")
"""Files of these types are written for people, and a job seldom reads them."""


class _PathStatus(NamedTuple):
    """Holds what a job can learn from `stat` about a path that exists."""

    is_folder: bool = False
    link: str | None = None
    executable: bool = False
    size: int | None = None


class Tree:
    """Gives access to a snapshot's files and folders. `content` fetches a file by its digest."""

    def __init__(self, manifest: Manifest, content: Callable[[str], bytes]) -> None:
        self.entries = manifest.entries
        self._empty_folders = manifest.folders
        self._content = content

    @cached_property
    def folders(self) -> dict[str, set[str]]:
        """Map each folder to the paths of the files and folders that are directly in it."""
        children = defaultdict(set)
        for path in (*self.entries, *self._empty_folders):
            for child in (*folders_of(path), path):
                children[posixpath.dirname(child) or "."].add(child)
        return {folder: set() for folder in self._empty_folders} | children

    def normalized_source(self, path: str) -> object:
        """Return a value by which to compare a Python file, ignoring comments and formatting.

        A shebang line and a block of dependencies still count. A file that cannot be parsed is
        compared byte for byte.
        """
        source = self._content(self.entries[path].digest)
        try:
            with warnings.catch_warnings(action="ignore"):
                syntax_tree = ast.dump(ast.parse(source))
        except (SyntaxError, ValueError, RecursionError):
            return source
        shebang = source.partition(b"\n")[0] if source.startswith(b"#!") else None
        return shebang, block_of(source), syntax_tree

    def status(self, path: str) -> _PathStatus | None:
        """Return what `stat` says about a path, or None if the path does not exist.

        A Python file's size is left out, because tools stat source files without using the size.
        """
        entry = self.entries.get(path)
        if entry is None:
            return _PathStatus(is_folder=True) if path in self.folders else None
        size = None if path.endswith(".py") else entry.size
        return _PathStatus(link=entry.link, executable=entry.executable, size=size)

    def is_link(self, path: str) -> bool:
        return path in self.entries and bool(self.entries[path].link)


def differences(reads: Reads, old: Tree, new: Tree) -> Iterator[str]:
    """Yield a phrase for each difference that a run in `old` would have noticed in `new`."""
    yield from _file_differences(reads, old, new)
    yield from _listing_differences(reads, old, new)
    yield from _status_differences(reads, old, new)


def look_alike(old: Tree, new: Tree, script: str | None) -> bool:
    """Guess, before either has run, whether two snapshots will give the same result.

    The guess only decides whether one job waits for the other. The hit is then checked like any
    other. The submitting `script` is ignored, since the key covers what a job uses of it.
    """
    for path in old.entries:
        if path == script or path.endswith(_DOCUMENT_SUFFIXES):
            continue
        if path not in new.entries or not _same_file(path, old, new):
            return False
    return True


def _file_differences(reads: Reads, old: Tree, new: Tree) -> Iterator[str]:
    """Yield the changes to the files that the run read."""
    paths = old.entries if reads.everything else reads.files
    for path in paths:
        if path not in new.entries:
            yield f"{path} was removed"
        elif not _same_file(path, old, new):
            yield f"{path} changed"


def _listing_differences(reads: Reads, old: Tree, new: Tree) -> Iterator[str]:
    """Yield the additions and removals that the run's folder listings or imports would see."""
    listed, imports = set(reads.listed), set(reads.imports)
    for folder in sorted(old.folders.keys() | new.folders.keys()):
        before, after = old.folders.get(folder, set()), new.folders.get(folder, set())
        for path in sorted(before ^ after):
            if reads.everything or folder in listed or _module_of(path, old, new) in imports:
                yield f"{path} was added" if path in after else f"{path} was removed"


def _status_differences(reads: Reads, old: Tree, new: Tree) -> Iterator[str]:
    """Yield the changes to the paths that the run checked without reading them."""
    for path in reads.probed:
        before, after = old.status(path), new.status(path)
        if before == after:
            continue
        if before is None:
            yield f"{path} was added"
        elif after is None:
            yield f"{path} was removed"
        else:
            yield f"{path} changed"


def _same_file(path: str, old: Tree, new: Tree) -> bool:
    """Return whether a file is the same in both trees, but for Python comments and formatting."""
    before, after = old.entries[path], new.entries[path]
    if before == after:
        return True
    if not path.endswith(".py") or before.link or after.link:
        return False
    if before.executable != after.executable:
        return False
    return old.normalized_source(path) == new.normalized_source(path)


def _module_of(path: str, old: Tree, new: Tree) -> str | None:
    """Return the module that a file or folder could provide, as `Reads.imports` would name it."""
    folder, name = posixpath.split(path)
    if name.startswith("__init__."):
        return folder
    if name.endswith((".py", ".pyc", ".so")):
        return posixpath.join(folder, name.partition(".")[0])
    could_be_package = any(tree.is_link(path) or path in tree.folders for tree in (old, new))
    return path if could_be_package else None
