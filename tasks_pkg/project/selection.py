"""Walks a project, and decides which paths are shipped and which are left out.

Paths are relative to the project's root. A folder's path ends with a slash where it is a `prefix`,
where ignore rules are matched against it, and in `Selection.left_out`.
"""

import os
import stat
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places.paths import folders_of, is_absolute, relative_to, to_posix
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.units import show_size
from tasks_pkg.project import ignores
from tasks_pkg.project.exclusions import Exclusion, Reason
from tasks_pkg.project.fingerprint import WalkFingerprint
from tasks_pkg.project.git import inspect_nested_repository, inspect_repository
from tasks_pkg.project.ignores import GITIGNORE, JOBYARDIGNORE, Match, Rules
from tasks_pkg.project.links import LinkWalk

_MAX_ENTRIES_VISITED = 3 * limits.CODE_FILES
_MAX_DATA_SUBFOLDERS = 3
"""A folder with this many subfolders of data, and no source so far, is taken for a data set."""


@dataclass
class Selection:
    """Holds what a walk of the project found."""

    files: dict[str, os.stat_result] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    """The target of each path that is shipped as a symbolic link."""
    left_out: dict[str, Exclusion] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    """The folders that a workspace gets although nothing in them is shipped."""
    linked_folders: dict[str, str] = field(default_factory=dict)
    """The path of each folder that is shipped from behind a link, by its real path."""
    fingerprint: WalkFingerprint = field(default_factory=WalkFingerprint)


class _Scope(NamedTuple):
    """Holds what a folder inherits from the folders above it."""

    git_rules: Rules
    jobyard_rules: Rules
    excluded_for: Reason | None = None
    """Why the folder is left out, if it is only entered to reach an input or a tracked file."""
    requested: bool = False
    """Whether the user asked for the folder, through `inputs` or a "!" rule."""

    def git_ignores(self, path: str) -> bool:
        return self.git_rules.match(path) is Match.IGNORED


@dataclass
class _Contents:
    """Sums up the files that have been selected so far in a folder and its subfolders."""

    data_files: list[str] = field(default_factory=list)
    """The files that are not source code, and that the user did not ask for."""
    data_size: int = 0
    has_source: bool = False

    @property
    def has_too_much_data(self) -> bool:
        if self.data_size > limits.DATA_FOLDER:
            return True
        return len(self.data_files) > limits.DATA_FOLDER_FILES

    def add(self, subfolder: "_Contents") -> None:
        self.data_files += subfolder.data_files
        self.data_size += subfolder.data_size
        self.has_source |= subfolder.has_source


def select(root: Path, inputs: Iterable[str], state_folder: Path) -> Selection:
    """Choose the files under `root` to ship, or raise `InvalidInput` if they exceed the limits.

    `inputs` are the paths that the user asked for, relative to the root. `state_folder` is
    Jobyard's own, and is never shipped.
    """
    return _Walk(root, set(inputs), os.path.realpath(state_folder)).run()


class _Walk:
    """Builds a `Selection` in one depth-first pass over the project."""

    def __init__(self, root: Path, inputs: set[str], state_folder: str) -> None:
        self._root = root
        self._inputs = inputs
        self._state_folder = state_folder
        self._selection = Selection()
        self._fingerprint = self._selection.fingerprint
        self._folders_above_inputs = {folder for path in inputs for folder in folders_of(path)}
        self._tracked: set[str] = set()
        """The files that git tracks, and the folders above them."""
        self._entries_visited = 0

    def run(self) -> Selection:
        self._fingerprint.record_path(self._root)
        self._visit_folder("", _Scope(Rules(), Rules(), requested="." in self._inputs))
        files = self._selection.files
        total_size = sum(status.st_size for status in files.values())
        if total_size > limits.CODE or len(files) > limits.CODE_FILES:
            raise self._too_large_error()
        return self._selection

    def _visit_folder(self, prefix: str, scope: _Scope) -> _Contents:
        """Select what is shipped from a folder, and return a summary of it.

        If a folder other than the root has too much data, its data files are dropped again.
        """
        try:
            with os.scandir(self._root / prefix) as listing:
                entries = sorted(listing, key=lambda entry: (_is_folder(entry), entry.name))
        except OSError as error:
            self._leave_out(prefix, Reason.UNREADABLE, error.strerror)
            return _Contents()
        scope = self._add_ignore_files(prefix, {entry.name for entry in entries}, scope)

        if not prefix:
            return self._visit_root_entries(entries, scope)
        if not entries:
            self._selection.empty_folders.append(prefix.removesuffix("/"))
        contents = self._visit_subfolder_entries(prefix, entries, scope)
        if not contents.has_too_much_data:
            return contents
        for path in contents.data_files:
            del self._selection.files[path]
        self._leave_out(prefix, Reason.DATA_FOLDER)
        return _Contents(has_source=contents.has_source)

    def _visit_root_entries(self, entries: list[os.DirEntry[str]], scope: _Scope) -> _Contents:
        """Visit every entry of the root, which is never taken for a data set."""
        contents = _Contents()
        for entry in entries:
            self._visit_entry(entry, entry.name, scope, contents)
        return contents

    def _visit_subfolder_entries(
        self, prefix: str, entries: list[os.DirEntry[str]], scope: _Scope
    ) -> _Contents:
        """Visit the entries of a subfolder, without walking through the whole of a data set.

        Once the folder has too much data, only source code and inputs are looked for. Once it has
        several subfolders of data and no source code, only inputs are.
        """
        contents = _Contents()
        data_subfolders = 0
        for entry in entries:
            path = prefix + entry.name
            if path not in self._inputs and path not in self._folders_above_inputs:
                if data_subfolders >= _MAX_DATA_SUBFOLDERS and not contents.has_source:
                    contents.data_size = limits.CODE  # This marks it as having too much data.
                    continue
                if contents.has_too_much_data and not _may_hold_source(entry):
                    continue
            self._visit_entry(entry, path, scope, contents)
            if _is_folder(entry) and (contents.has_too_much_data or self._is_data_folder(path)):
                data_subfolders += 1
        return contents

    def _is_data_folder(self, path: str) -> bool:
        exclusion = self._selection.left_out.get(f"{path}/")
        return exclusion is not None and exclusion.reason is Reason.DATA_FOLDER

    def _add_ignore_files(self, prefix: str, names: set[str], scope: _Scope) -> _Scope:
        """Return the scope with the rules of the ignore files among a folder's `names`."""
        folder = self._root / prefix
        git_rules, jobyard_rules = scope.git_rules, scope.jobyard_rules
        if ".git" in names:
            git_rules = self._enter_repository(prefix)
        if GITIGNORE in names:
            git_rules = self._read_rules(git_rules, folder / GITIGNORE, prefix)
        if JOBYARDIGNORE in names:
            jobyard_rules = self._read_rules(jobyard_rules, folder / JOBYARDIGNORE, prefix)
        return scope._replace(git_rules=git_rules, jobyard_rules=jobyard_rules)

    def _enter_repository(self, prefix: str) -> Rules:
        """Note a repository's tracked files, and return its rules, which replace the outer ones."""
        inspect = inspect_nested_repository if prefix else inspect_repository
        repository = self._fingerprint.record_call(inspect, self._root / prefix)
        self._tracked.update(prefix + path for path in repository.tracked)
        rules = Rules()
        for file in repository.exclude_files:
            rules = self._read_rules(rules, file, prefix)
        return rules

    def _read_rules(self, rules: Rules, file: Path, prefix: str) -> Rules:
        self._fingerprint.record_path(file)
        return rules.with_file(file, prefix)

    def _visit_entry(
        self, entry: os.DirEntry[str], path: str, scope: _Scope, contents: _Contents
    ) -> None:
        """Select or leave out one file, link or folder, and add what is selected to `contents`."""
        self._entries_visited += 1
        if self._entries_visited > _MAX_ENTRIES_VISITED:
            raise self._too_large_error()
        if entry.path == self._state_folder:
            return
        if ignores.is_clutter(entry.name) and path not in self._inputs:
            return

        is_folder = _is_folder(entry)
        rule_path = f"{path}/" if is_folder else path
        jobyard_match = scope.jobyard_rules.match(rule_path)
        is_named = path in self._inputs or jobyard_match is Match.INCLUDED
        reason = None if is_named else self._reason_to_skip(entry, rule_path, scope, jobyard_match)
        if reason is not None:
            self._leave_out(rule_path, reason)
        if entry.is_symlink():
            self._fingerprint.record_call(os.path.realpath, entry.path)
        if is_folder or entry.is_symlink() or reason in (None, Reason.REPORT):
            self._fingerprint.record_path(entry.path)

        requested = is_named or scope.requested
        if is_folder:
            inner_scope = scope._replace(excluded_for=reason, requested=requested)
            self._add_folder(entry, path, inner_scope, contents)
        elif reason is None or (reason is Reason.IN_GITIGNORE and _is_link_to_data(entry)):
            try:
                if self._add_linked_source(entry, path, scope):
                    contents.has_source = True
                else:
                    self._add_file(entry, path, requested, contents)
            except FileNotFoundError:
                self._leave_out(path, Reason.MISSING)
            except OSError as error:
                self._leave_out(path, Reason.UNREADABLE, error.strerror)

    def _reason_to_skip(
        self, entry: os.DirEntry[str], rule_path: str, scope: _Scope, jobyard_match: Match
    ) -> Reason | None:
        """Return why a path that the user did not name is left out, or None if it is not.

        Secrets and environments are left out even from a folder that the user asked for.
        """
        is_tracked = rule_path in self._tracked
        if ignores.is_secret(entry.name) and not ignores.is_environment(entry.path):
            # The user needs no warning about a secret that they have told git to ignore.
            if scope.git_ignores(rule_path) and not is_tracked:
                return Reason.IN_GITIGNORE
            return Reason.SECRET
        if rule_path.endswith("/") and ignores.is_environment(entry.path):
            return Reason.ENVIRONMENT
        if scope.requested:
            return None
        if jobyard_match is Match.IGNORED:
            return Reason.IN_JOBYARDIGNORE
        if is_tracked and scope.excluded_for in (None, Reason.IN_GITIGNORE):
            return None
        if scope.excluded_for is not None:
            return scope.excluded_for
        if ignores.is_package_metadata(rule_path):
            return None
        if scope.git_ignores(rule_path):
            return Reason.IN_GITIGNORE
        return Reason.REPORT if ignores.is_report(entry) else None

    def _add_folder(
        self, entry: os.DirEntry[str], path: str, scope: _Scope, contents: _Contents
    ) -> None:
        """Enter a folder if anything in it may be shipped. `scope` is the folder's own."""
        reason = scope.excluded_for
        has_tracked_files = reason is Reason.IN_GITIGNORE and path in self._tracked
        is_ignored = reason in (Reason.IN_GITIGNORE, Reason.IN_JOBYARDIGNORE)
        if reason is None or has_tracked_files or path in self._folders_above_inputs:
            contents.add(self._visit_folder(f"{path}/", scope))
        elif is_ignored and not entry.name.startswith("."):
            # It may be an output folder, which the job expects to exist.
            self._selection.empty_folders.append(path)

    def _add_linked_source(self, entry: os.DirEntry[str], path: str, scope: _Scope) -> bool:
        """Select the source behind a link to an outside folder. Return whether there is any."""
        if not (entry.is_symlink() and entry.is_dir()):
            return False
        selection, target = self._selection, os.path.realpath(entry.path)
        if relative_to(target, str(self._root)):
            return False
        walk = LinkWalk(self._root, selection.linked_folders, self._fingerprint)
        is_ignored = scope.excluded_for is not None or scope.git_ignores(f"{path}/")
        source = walk.run(path, target, scope.jobyard_rules, is_ignored=is_ignored)
        if source is None:
            return False
        selection.left_out.pop(path, None)
        selection.files |= source.files
        selection.links |= source.links
        selection.linked_folders = source.places
        for name, original in source.links.items():
            if is_absolute(original):
                self._leave_out(name, Reason.OUTSIDE_LINK, original)
        return True

    def _add_file(
        self, entry: os.DirEntry[str], path: str, requested: bool, contents: _Contents
    ) -> None:
        """Select a regular file or a link, unless it is a large file that was not requested.

        A link is shipped as a link if its target is in the project, is a folder or is too large.
        Any other link is shipped as a copy of its target.
        """
        if entry.is_symlink():
            target = os.path.realpath(entry.path, strict=True)
            if relative_to(target, str(self._root)):
                relative = os.path.relpath(target, os.path.dirname(entry.path))
                self._selection.links[path] = to_posix(relative)
                return
            if entry.is_dir() or (entry.stat().st_size > limits.LARGE_FILE and not requested):
                self._selection.links[path] = to_posix(target)
                self._leave_out(path, Reason.OUTSIDE_LINK, to_posix(target))
                return
        status = os.stat(entry.path)  # On Windows, a listing's own sizes and times may be stale.
        if not stat.S_ISREG(status.st_mode):
            return
        if status.st_size > limits.LARGE_FILE and not requested:
            self._leave_out(path, Reason.LARGE_FILE)
            return
        self._selection.files[path] = status
        if ignores.is_source(entry.name):
            contents.has_source = True
        elif not requested:
            contents.data_files.append(path)
            contents.data_size += status.st_size

    def _leave_out(self, path: str, reason: Reason, detail: str | None = None) -> None:
        self._selection.left_out[path] = Exclusion(reason, detail)

    def _too_large_error(self) -> InvalidInput:
        """Return the error for a project that is over the limits, naming its largest parts."""
        sizes: Counter[str] = Counter()
        for path, status in self._selection.files.items():
            sizes[path.partition("/")[0]] += status.st_size
        largest = ", ".join(f"{name} ({show_size(size)})" for name, size in sizes.most_common(3))
        return InvalidInput(
            f"The project {self._root} is too large to ship: the limits are {limits.CODE_FILES:,} "
            f"files and {show_size(limits.CODE)}. Its largest parts are {largest or 'unknown'}. "
            f"List what the job does not need in {JOBYARDIGNORE}, move the code to a folder of "
            "its own, or submit with in_place=True (--in-place)."
        )


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False)


def _may_hold_source(entry: os.DirEntry[str]) -> bool:
    return _is_folder(entry) or ignores.is_source(entry.name)


def _is_link_to_data(entry: os.DirEntry[str]) -> bool:
    """Return whether an entry is a link to a folder that is not an environment.

    Such a link is shipped even if git ignores it. Users ignore it because its target is particular
    to one machine, and not because of its size.
    """
    if not entry.is_symlink():
        return False
    return os.path.isdir(entry.path) and not ignores.is_environment(entry.path)
