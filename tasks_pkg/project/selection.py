"""Walks a project, and sorts what is shipped from what is left out."""

import os
import stat
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.paths import folders_of, relative_to
from tasks_pkg.model.values.units import show_size
from tasks_pkg.project import ignores
from tasks_pkg.project.fingerprint import WalkFingerprint
from tasks_pkg.project.git import inspect_repository
from tasks_pkg.project.ignores import GITIGNORE, JOBYARDIGNORE, Rules

SECRET, LARGE, DATA = "may be a secret", "is a large file", "holds a lot of data"
SURPRISING = (SECRET, LARGE, DATA)
"""The reasons that the user did not write down, and so is told of."""
ENVIRONMENT, UNREADABLE = "is an environment", "cannot be read"

_MAX_ENTRIES_VISITED = 3 * limits.CODE_FILES


@dataclass
class Selection:
    files: dict[str, os.stat_result] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    fingerprint: WalkFingerprint = field(default_factory=WalkFingerprint)


class _Scope(NamedTuple):
    """What holds in a folder because of those above it."""

    git: Rules
    ours: Rules
    barred: str | None = None
    """Why it is left out, if it is entered only for the sake of something in it."""
    wanted: bool = False
    """Whether the user asked for it, through `inputs` or a "!" rule."""


@dataclass
class _Contents:
    """What a folder's tree has given so far."""

    data: list[str] = field(default_factory=list)
    size: int = 0
    has_source: bool = False

    @property
    def heavy(self) -> bool:
        return self.size > limits.DATA_FOLDER or len(self.data) > limits.DATA_FOLDER_FILES


def select(root: Path, inputs: Iterable[str], never: Path) -> Selection:
    """The files of `root` to ship. `inputs` are relative to it; `never` is our own state."""
    walk = _Walk(root, set(inputs), os.path.realpath(never))
    walk.folder("", _Scope(Rules(), Rules(), wanted="." in walk.inputs))
    files = walk.selection.files
    if sum(each.st_size for each in files.values()) > limits.CODE or len(files) > limits.CODE_FILES:
        raise walk.too_large()
    return walk.selection


class _Walk:
    def __init__(self, root: Path, inputs: set[str], never: str) -> None:
        self.root = root
        self.inputs = inputs
        self.selection = Selection()
        self._fingerprint = self.selection.fingerprint
        self._fingerprint.record_path(root)
        self._never = never
        self._tracked: set[str] = set()
        self._above_inputs = {folder for path in inputs for folder in folders_of(path)}
        self._visited = 0

    def folder(self, prefix: str, scope: _Scope) -> _Contents:
        contents = _Contents()
        try:
            with os.scandir(self.root / prefix) as listing:
                entries = sorted(listing, key=lambda entry: (_is_folder(entry), entry.name))
        except OSError as error:
            self.selection.left_out[prefix] = f"{UNREADABLE} ({error.strerror})"
            return contents
        scope = self._with_rules(prefix, {entry.name for entry in entries}, scope)

        if prefix and not entries:
            self.selection.empty_folders.append(prefix.removesuffix("/"))
        heavy_folders = 0
        for entry in entries:
            path = prefix + entry.name
            if prefix and not (path in self.inputs or path in self._above_inputs):
                # Past these points only source is looked for, so a data set is never read through.
                if heavy_folders >= 3 and not contents.has_source:
                    contents.size = limits.CODE
                    continue
                if contents.heavy and not (_is_folder(entry) or ignores.is_source(entry.name)):
                    continue
            self._entry(entry, path, scope, contents)
            if self.selection.left_out.get(f"{path}/") == DATA or (prefix and contents.heavy):
                heavy_folders += _is_folder(entry)

        if prefix and contents.heavy:
            for path in contents.data:
                del self.selection.files[path]
            self.selection.left_out[prefix] = DATA
            return _Contents(has_source=contents.has_source)
        return contents

    def too_large(self) -> InvalidInput:
        sizes: Counter[str] = Counter()
        for path, status in self.selection.files.items():
            sizes[path.partition("/")[0]] += status.st_size
        largest = ", ".join(f"{name} ({show_size(size)})" for name, size in sizes.most_common(3))
        return InvalidInput(
            f"The project {self.root} is too large to ship: the limits are {limits.CODE_FILES:,} "
            f"files and {show_size(limits.CODE)}. Its largest parts are {largest or 'unknown'}. "
            f"List what the job does not need in {JOBYARDIGNORE}, move the code to a folder of its own, "
            "or submit with in_place=True (--in-place)."
        )

    def _with_rules(self, prefix: str, names: set[str], scope: _Scope) -> _Scope:
        here, git, ours = self.root / prefix, scope.git, scope.ours
        if ".git" in names:
            repository = self._fingerprint.record_call(inspect_repository, here)
            for path in repository.tracked_but_ignored:
                self._tracked.update([prefix + path, *folders_of(prefix + path)])
            git = Rules()
            for file in repository.exclude_files:
                self._fingerprint.record_path(file)
                git = git.with_file(file, prefix)
        for name in names & {GITIGNORE, JOBYARDIGNORE}:
            self._fingerprint.record_path(here / name)
        return scope._replace(
            git=git.with_file(here / GITIGNORE, prefix) if GITIGNORE in names else git,
            ours=ours.with_file(here / JOBYARDIGNORE, prefix) if JOBYARDIGNORE in names else ours,
        )

    def _entry(self, entry: os.DirEntry[str], path: str, scope: _Scope, into: _Contents) -> None:
        self._visited += 1
        if self._visited > _MAX_ENTRIES_VISITED:
            raise self.too_large()
        if (
            ignores.is_clutter(entry.name) and path not in self.inputs
        ) or entry.path == self._never:
            return
        is_folder = _is_folder(entry)
        shown = f"{path}/" if is_folder else path
        ours = scope.ours.match(shown)
        named = path in self.inputs or ours is False
        reason = None if named else self._reason(entry, shown, scope, ours)
        if reason:
            self.selection.left_out[shown] = reason
        wanted = named or scope.wanted
        if entry.is_symlink():
            self._fingerprint.record_call(os.path.realpath, entry.path)
        if is_folder or entry.is_symlink() or not reason:
            self._fingerprint.record_path(entry.path)

        if is_folder:
            tracked = reason == f"is in {GITIGNORE}" and path in self._tracked
            if not reason or tracked or path in self._above_inputs:
                inner = self.folder(shown, scope._replace(barred=reason, wanted=wanted))
                into.data += inner.data
                into.size += inner.size
                into.has_source |= inner.has_source
            elif reason.startswith("is in ") and not entry.name.startswith("."):
                self.selection.empty_folders.append(path)
        elif not reason or (reason == f"is in {GITIGNORE}" and self._links_to_data(entry)):
            try:
                self._file(entry, path, wanted, into)
            except FileNotFoundError:
                self.selection.left_out[path] = "is a broken link, or has just been removed"
            except OSError as error:
                self.selection.left_out[path] = f"{UNREADABLE} ({error.strerror})"

    def _reason(
        self, entry: os.DirEntry[str], shown: str, scope: _Scope, ours: bool | None
    ) -> str | None:
        if ignores.is_secret(entry.name) and not ignores.is_environment(entry.path):
            return (
                f"is in {GITIGNORE}"
                if scope.git.match(shown) and shown not in self._tracked
                else SECRET
            )
        if shown.endswith("/") and ignores.is_environment(entry.path):
            return ENVIRONMENT
        if scope.wanted:
            return None
        if ours:
            return f"is in {JOBYARDIGNORE}"
        if shown in self._tracked and scope.barred in (None, f"is in {GITIGNORE}"):
            return None
        return scope.barred or (f"is in {GITIGNORE}" if scope.git.match(shown) else None)

    def _links_to_data(self, entry: os.DirEntry[str]) -> bool:
        """Git is told to ignore such a link because it suits one machine, not for its size."""
        return (
            entry.is_symlink()
            and os.path.isdir(entry.path)
            and not ignores.is_environment(entry.path)
        )

    def _file(self, entry: os.DirEntry[str], path: str, wanted: bool, into: _Contents) -> None:
        if entry.is_symlink():
            target = os.path.realpath(entry.path, strict=True)
            if relative_to(target, str(self.root)):
                self.selection.links[path] = os.path.relpath(target, os.path.dirname(entry.path))
                return
            if entry.is_dir() or (entry.stat().st_size > limits.LARGE_FILE and not wanted):
                self.selection.links[path] = target
                self.selection.left_out[path] = f"stays a link to {target}"
                return
        status = entry.stat()
        if not stat.S_ISREG(status.st_mode):
            return
        if status.st_size > limits.LARGE_FILE and not wanted:
            self.selection.left_out[path] = LARGE
            return
        self.selection.files[path] = status
        if ignores.is_source(entry.name):
            into.has_source = True
        elif not wanted:
            into.data.append(path)
            into.size += status.st_size


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False)
