"""What a run depended on in its project, and whether another snapshot differs in any of that."""

import ast
import posixpath
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

from tasks_pkg.model.reads import Reads
from tasks_pkg.model.spec import Entry, Manifest
from tasks_pkg.model.values.paths import folders_of

_DOCUMENT_SUFFIXES = (".md", ".rst", ".html", ".log", ".out", ".ipynb", ".png", ".pdf")


class Tree:
    """A snapshot, with a way to get the content of its files."""

    def __init__(self, manifest: Manifest, content: Callable[[str], bytes]) -> None:
        self.entries = manifest.entries
        self._empty = manifest.folders
        self._content = content

    @cached_property
    def folders(self) -> dict[str, set[str]]:
        """Each folder's own files and folders."""
        folders = defaultdict(set)
        for path in (*self.entries, *self._empty):
            for each in (*folders_of(path), path):
                folders[posixpath.dirname(each) or "."].add(each)
        return {folder: set() for folder in self._empty} | folders

    def normalized_source(self, path: str) -> object:
        """A Python file without its comments and layout."""
        source = self._content(self.entries[path].digest)
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.dump(ast.parse(source))
        except (SyntaxError, ValueError, RecursionError):
            return source
        return source.partition(b"\n")[0] if source.startswith(b"#!") else None, tree

    def status(self, path: str) -> object:
        """What `stat` tells of a path. Tools look at source files without heeding their sizes."""
        if (entry := self.entries.get(path)) is None:
            return path in self.folders
        return entry.link, entry.executable, None if path.endswith(".py") else entry.size


def differences(reads: Reads, old: Tree, new: Tree) -> Iterator[str]:
    """Each way in which the run would have met something else in `new`."""
    for path in old.entries if reads.everything else reads.files:
        if path not in new.entries:
            yield f"{path} was removed"
        elif not _same_file(path, old, new):
            yield f"{path} changed"

    listed, imports = set(reads.listed), set(reads.imports)
    for folder in sorted(old.folders.keys() | new.folders.keys()):
        before, after = old.folders.get(folder, set()), new.folders.get(folder, set())
        for path in sorted(before ^ after):
            if reads.everything or folder in listed or _module_of(path, old, new) in imports:
                yield f"{path} was {'added' if path in after else 'removed'}"
    for path in reads.probed:
        if (before_status := old.status(path)) != (after_status := new.status(path)):
            how = (
                "changed"
                if before_status and after_status
                else "was added"
                if after_status
                else "was removed"
            )
            yield f"{path} {how}"


def look_alike(old: Tree, new: Tree, script: str | None) -> bool:
    """A guess, before either has run, that two snapshots will give one result.

    It only decides whether a job waits for another. The hit itself is checked as any other.
    """
    return all(
        path == script
        or path.endswith(_DOCUMENT_SUFFIXES)
        or (path in new.entries and _same_file(path, old, new))
        for path in old.entries
    )


def _same_file(path: str, old: Tree, new: Tree) -> bool:
    before, after = old.entries[path], new.entries[path]
    if before == after:
        return True
    return _is_python(path, before, after) and old.normalized_source(path) == new.normalized_source(path)


def _is_python(path: str, before: Entry, after: Entry) -> bool:
    return (
        path.endswith(".py")
        and not (before.link or after.link)
        and before.executable == after.executable
    )


def _module_of(path: str, old: Tree, new: Tree) -> str | None:
    """The import that a file or a folder could answer."""
    folder, name = posixpath.split(path)
    if name.startswith("__init__."):
        return folder
    if name.endswith((".py", ".pyc", ".so")):
        return posixpath.join(folder, name.partition(".")[0])
    is_link = any(tree.entries[path].link for tree in (old, new) if path in tree.entries)
    return path if is_link or path in old.folders or path in new.folders else None
