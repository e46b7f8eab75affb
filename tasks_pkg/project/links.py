"""Ships the source behind links to folders outside the project, and leaves the data where it is.

Such a link becomes a real folder in the snapshot. Whatever is not shipped from that folder stays
a link to its original, so a job reaches all that it would have reached through the link.

A job's writes to a copy do not reach the original, so any folder that may be for output stays a
link. That errs on the safe side, since a run that uses code through a link is not cached.
"""

import os
import re
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from tasks_pkg.model.places.paths import relative_to, to_posix
from tasks_pkg.model.values import limits
from tasks_pkg.project import ignores
from tasks_pkg.project.fingerprint import WalkFingerprint
from tasks_pkg.project.ignores import GITIGNORE, JOBYARDIGNORE, Match, Rules

_PACKAGE_MARKER = "__init__.py"
_PROJECT_MARKERS = (_PACKAGE_MARKER, "pyproject.toml", "setup.py")
_NEITHER_SOURCE_NOR_DATA = re.compile(
    r"\..*|__pycache__|README.*|LICEN[CS]E.*|requirements.*\.txt|.*\.(md|rst|egg-info)"
)
_CONFIG = re.compile(r".*/(conf|config|cfg)s?/.*\.(yaml|yml|toml|gin|ini|cfg)")
"""The folder's name counts, since a new folder for output may hold just a config.yaml."""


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

    def is_package(self, folder: str) -> bool:
        self._fingerprint.record_path(folder)
        return os.path.exists(f"{folder}/{_PACKAGE_MARKER}")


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

        `rules` are those of the project's `.jobyardignore` files. `is_ignored` says whether git's
        rules match the link, or a folder of its name.
        """
        match = rules.match(f"{path}/")
        if match is Match.IGNORED or not self._may_enter(target):
            return None
        if match is Match.NONE and (is_ignored or not is_source_folder(target, self._fingerprint)):
            return None
        if self._link_within_snapshot(path, target):
            return self._found
        try:
            self._add_folder(path, target, rules, in_package=False)
        except (_TooLarge, OSError):
            return None
        has_source = any(
            _is_source_or_config(target + name[len(path) :]) for name in self._found.files
        )
        return self._found if has_source else None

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
        in_package = in_package or self._lister.is_package(folder)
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
        rule_path = f"{path}/" if is_folder else path
        is_metadata = ignores.is_package_metadata(rule_path)
        is_ignored = rules.match(rule_path) is Match.IGNORED and not is_metadata
        if is_ignored or ignores.is_secret(entry.name):
            self._found.links[path] = to_posix(target)
        elif is_folder and self._is_wanted(target, in_package=in_package or is_metadata):
            self._add_folder(path, target, rules, in_package=in_package)
        elif is_folder or not self._add_file(path, target):
            self._found.links[path] = to_posix(target)

    def _link_within_snapshot(self, path: str, target: str) -> bool:
        """Add a link to a target that the snapshot has already, if it has. This ends any cycle."""
        place = relative_to(target, self._root) or self._found.places.get(target)
        if place:
            self._found.links[path] = to_posix(os.path.relpath(place, os.path.dirname(path) or "."))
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
        if is_source_folder(folder, self._fingerprint):
            return True
        return in_package and self._holds_resources(folder)

    def _holds_resources(self, folder: str) -> bool:
        """Return whether a folder has a few entries. An empty one is probably for output."""
        try:
            return bool(_Lister(limits.LINKED_RESOURCES, self._fingerprint).entries(folder))
        except (_TooLarge, OSError):
            return False


def is_source_folder(folder: str, fingerprint: WalkFingerprint) -> bool:
    """Return whether a folder is a Python package or project, or holds only source and configs.

    A folder of results with a script that plots them is therefore not source.
    """
    fingerprint.record_path(folder)
    if any(os.path.exists(f"{folder}/{marker}") for marker in _PROJECT_MARKERS):
        return True
    try:
        return _holds_only_source(folder, _Lister(limits.LINKED_ENTRIES_TO_JUDGE, fingerprint))
    except (_TooLarge, OSError):
        return False


def _holds_only_source(folder: str, lister: _Lister) -> bool:
    """Return whether a folder has source files or packages, and otherwise only such folders.

    Folders alone do not count, since those of a new experiment may hold only copies of its code.
    """
    has_source, subfolders = False, []
    for entry in lister.entries(folder):
        if _NEITHER_SOURCE_NOR_DATA.fullmatch(entry.name):
            continue
        if not entry.is_dir():
            if not _is_source_or_config(entry.path):
                return False
            has_source = True
        elif lister.is_package(entry.path):
            has_source = True
        elif entry.is_symlink():
            return False
        else:
            subfolders.append(entry.path)
    return has_source and all(_holds_only_source(subfolder, lister) for subfolder in subfolders)


def _is_source_or_config(path: str) -> bool:
    return ignores.is_source(os.path.basename(path)) or bool(_CONFIG.fullmatch(to_posix(path)))
