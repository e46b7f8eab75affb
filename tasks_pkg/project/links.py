"""Ships the source behind links to folders outside the project, and leaves the data where it is.

Such a link becomes a real folder in the snapshot. Whatever is not shipped from that folder stays
a link to its original, so a job reaches all that it would have reached through the link.
"""

import os
import re
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from tasks_pkg.model.values import limits
from tasks_pkg.model.values.paths import relative_to
from tasks_pkg.project import ignores
from tasks_pkg.project.fingerprint import WalkFingerprint
from tasks_pkg.project.ignores import GITIGNORE, JOBYARDIGNORE, Match, Rules

_MAX_ENTRIES_TO_JUDGE = 2_000
"""A folder is taken for data if this many entries do not show it to be source."""
_MAX_DEPTH_TO_JUDGE = 3
_PACKAGE_MARKER = "__init__.py"
_PROJECT_MARKERS = {_PACKAGE_MARKER, "pyproject.toml", "setup.py"}
_NEITHER_SOURCE_NOR_DATA = re.compile(r"\..*|__pycache__|README.*|LICEN[CS]E.*|.*\.(md|rst)")


@dataclass
class LinkedSource:
    """Holds what is shipped in place of one link, by paths from the project's root."""

    files: dict[str, os.stat_result] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    """A target is relative if it is in the snapshot, and otherwise absolute."""
    places: dict[str, str] = field(default_factory=dict)
    """The path in the snapshot of each real folder that was entered."""


class _TooLarge(Exception):
    """A folder has more entries than may be looked at."""


class _Lister:
    """Lists folders, up to a number of entries in all."""

    def __init__(self, allowance: int, fingerprint: WalkFingerprint) -> None:
        self._allowance = allowance
        self._fingerprint = fingerprint

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        self._fingerprint.record_path(folder)
        with os.scandir(folder) as listing:
            entries = list(islice(listing, self._allowance + 1))
        self._allowance -= len(entries)
        if self._allowance < 0:
            raise _TooLarge
        return sorted(entries, key=lambda entry: entry.name)


class LinkWalk:
    """Selects what is shipped from behind one link."""

    def __init__(self, root: Path, places: dict[str, str], fingerprint: WalkFingerprint) -> None:
        """`places` has the real folders that other links have brought into the snapshot."""
        self._root = str(root)
        self._fingerprint = fingerprint
        self._lister = _Lister(limits.LINKED_ENTRIES, fingerprint)
        self._found = LinkedSource(places=dict(places))
        self._room_for_data = limits.LINKED_DATA

    def run(self, path: str, target: str, rules: Rules, *, is_ignored: bool) -> LinkedSource | None:
        """Return what replaces the link at `path`, or None if it stays a link to `target`.

        `rules` are those of the project's `.jobyardignore` files. A link that git ignores is
        usually one to data, so only a package is shipped through it.
        """
        if not self._may_enter(target):
            return None
        is_named = rules.match(path) is Match.INCLUDED
        if not (is_named or (_is_package(target) if is_ignored else self._holds_source(target))):
            return None
        try:
            if not self._link_within_snapshot(path, target):
                self._add_folder(path, target, rules, in_package=False)
        except (_TooLarge, OSError):
            return None
        return self._found if self._found.files or self._found.links else None

    def _may_enter(self, folder: str) -> bool:
        holds_project = relative_to(self._root, folder) is not None
        return not holds_project and not ignores.is_environment(folder)

    def _add_folder(self, path: str, folder: str, rules: Rules, *, in_package: bool) -> None:
        self._found.places[folder] = path
        entries = self._lister.entries(folder)
        for entry in entries:
            if entry.name in (GITIGNORE, JOBYARDIGNORE):
                self._fingerprint.record_path(entry.path)
                rules = rules.with_file(Path(entry.path), f"{path}/")
        in_package = in_package or _is_package(folder)
        for entry in entries:
            if not ignores.is_clutter(entry.name):
                self._add_entry(f"{path}/{entry.name}", entry, rules, in_package=in_package)

    def _add_entry(
        self, path: str, entry: os.DirEntry[str], rules: Rules, *, in_package: bool
    ) -> None:
        target = entry.path
        if entry.is_symlink():
            target = self._fingerprint.record_call(os.path.realpath, entry.path)
        if self._link_within_snapshot(path, target):
            return
        is_folder = os.path.isdir(target)
        is_ignored = rules.match(f"{path}/" if is_folder else path) is Match.IGNORED
        if is_ignored or ignores.is_secret(entry.name):
            self._found.links[path] = target
        elif is_folder and self._is_wanted(target, in_package=in_package):
            self._add_folder(path, target, rules, in_package=in_package)
        elif is_folder or not self._add_file(path, target):
            self._found.links[path] = target

    def _link_within_snapshot(self, path: str, target: str) -> bool:
        """Add a link to a target that the snapshot has already, if it has. This ends any cycle."""
        place = relative_to(target, self._root) or self._found.places.get(target)
        if place:
            self._found.links[path] = os.path.relpath(place, os.path.dirname(path) or ".")
        return place is not None

    def _add_file(self, path: str, file: str) -> bool:
        """Add a file if it is source code or small, and return whether it was added."""
        self._fingerprint.record_path(file)
        if not os.path.isfile(file) or not os.access(file, os.R_OK):
            return False
        status = os.stat(file)
        if ignores.is_source(os.path.basename(path)):
            if status.st_size > limits.LARGE_FILE:
                return False
        elif status.st_size > min(limits.LINKED_DATA_FILE, self._room_for_data):
            return False
        else:
            self._room_for_data -= status.st_size
        self._found.files[path] = status
        return True

    def _is_wanted(self, folder: str, *, in_package: bool) -> bool:
        """Return whether a subfolder has source, or is a package's small folder of resources."""
        if not self._may_enter(folder):
            return False
        return self._holds_source(folder) or (in_package and self._holds_resources(folder))

    def _holds_source(self, folder: str) -> bool:
        lister = _Lister(_MAX_ENTRIES_TO_JUDGE, self._fingerprint)
        try:
            return _is_source_folder(folder, lister, _MAX_DEPTH_TO_JUDGE)
        except (_TooLarge, OSError):
            return False

    def _holds_resources(self, folder: str) -> bool:
        """Return whether a folder has a few entries. An empty one is probably for output."""
        try:
            return bool(_Lister(limits.LINKED_RESOURCES, self._fingerprint).entries(folder))
        except (_TooLarge, OSError):
            return False


def _is_package(folder: str) -> bool:
    return os.path.exists(f"{folder}/{_PACKAGE_MARKER}")


def _is_source_folder(folder: str, lister: _Lister, depth: int) -> bool:
    """Return whether a folder is or holds a Python package, or is at least half source code.

    A data set that comes with a script to download it is therefore still a data set.
    """
    entries = lister.entries(folder)
    if any(entry.name in _PROJECT_MARKERS for entry in entries):
        return True
    entries = [entry for entry in entries if not _NEITHER_SOURCE_NOR_DATA.fullmatch(entry.name)]
    subfolders = [entry.path for entry in entries if entry.is_dir()]
    if depth == _MAX_DEPTH_TO_JUDGE and any(map(_is_package, subfolders)):
        return True
    needed = max(1, len(entries) / 2)
    needed -= sum(ignores.is_source(entry.name) for entry in entries)
    while depth and 0 < needed <= len(subfolders):
        needed -= _is_source_folder(subfolders.pop(), lister, depth - 1)
    return needed <= 0
