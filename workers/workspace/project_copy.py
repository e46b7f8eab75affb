"""A private copy of a snapshot, which is put back as it was for the next job that needs it.

Every path in it has an access time of 0 and a modification time in the past, so one `lstat` tells
whether a job has read, listed or changed it.
"""

import os
import re
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from tasks_pkg.model.values.paths import below, folders_of, relative_to
from tasks_pkg.project.unpack import CodeCache
from workers.workspace.removal import remove

_BYTECODE = re.compile(r"(^|(?<=/))__pycache__/([^./]+)\.[^/]+\.pyc$")

Stamp = tuple[int, ...]
_stamp_of: Callable[[os.stat_result], Stamp] = attrgetter(
    "st_atime_ns", "st_mode", "st_ino", "st_nlink", "st_size", "st_mtime_ns", "st_ctime_ns"
)


def source_of(name: str) -> str:
    """The Python file that bytecode was compiled from. Any other name stays as it is."""
    return _BYTECODE.sub(r"\2.py", name)


@dataclass
class TreeDiff:
    """What has been done to a copy, by paths from its root."""

    read: set[str] = field(default_factory=set)
    """Files that were read, and folders that were listed."""
    changed: set[str] = field(default_factory=set)
    """Files that were changed in any way, and files and folders that were replaced or removed."""
    added: set[str] = field(default_factory=set)
    """New files, and new folders without their contents."""
    touched: set[str] = field(default_factory=set)
    """All that no longer has its stamp."""


class ProjectCopy:
    def __init__(self, top: Path, root: str, cache: CodeCache, snapshot: str) -> None:
        """It is as deep below `top` as the project is below /, so that a job which writes to
        ../results still writes where we look."""
        self.key = root, snapshot
        self.top, self.root = top, below(top, root.lstrip("/"))
        self.manifest = manifest = cache.manifest(snapshot)
        self._cache = cache
        self._past = time.time_ns() - 2 * 10**9
        # Python checks bytecode by its source's size and second alone, and jobs may swap files.
        sources = (name for name in manifest.entries if name.endswith(".py"))
        self._ages = {name: age for age, name in enumerate(sources, 1)}
        every = [*manifest.entries, *(f"{folder}/" for folder in manifest.folders)]
        self.folders = {".", *(folder for path in every for folder in folders_of(path))}
        self.links = {name for name, entry in manifest.entries.items() if entry.link is not None}
        self._above = {"/".join([".."] * (up + 1)) for up in range(root.count("/"))}
        self._paths: dict[str, bytes] = {}
        self._stamps: dict[str, Stamp] = {}
        cache.unpack(manifest, self.root)
        for name in (*manifest.entries, *self.folders, *self._above):
            self._stamp(name)

    def is_as_shipped(self, name: str, status: os.stat_result) -> bool:
        return self._stamps.get(name, ())[1:] == _stamp_of(status)[1:]

    def diff(self) -> TreeDiff:
        found, altered_folders = TreeDiff(), []
        for name, before in self._stamps.items():
            try:
                after = _stamp_of(os.lstat(self._paths[name]))
            except OSError:
                after = (0, 0, 0)
            if after == before:
                continue
            found.touched.add(name)
            if after[0]:
                found.read.add(name)
            if stat.S_ISDIR(before[1]) and after[1:3] == before[1:3]:
                altered_folders += [name] * (after[1:] != before[1:])
            elif after[1:] != before[1:]:
                found.changed.add(name)
        for folder in altered_folders:
            found.added.update(self._untracked(folder))
        return found

    def restore(self, diff: TreeDiff) -> bool:
        """Whether it could be fixed. Bytecode of unchanged files stays, to be used again."""
        if any(stat.S_ISDIR(self._stamps[name][1]) for name in diff.changed):
            return False
        touched = set(diff.touched)
        for name in diff.added:
            if os.path.basename(name) == "__pycache__" and self._is_folder(name):
                compiled = self._untracked(name)
                touched.add(name)
            else:
                compiled = [name]
            for each in compiled:
                if self._is_sound_bytecode(each, diff):
                    touched.add(each)
                else:
                    remove(self._path(each))
        for name in diff.changed:
            touched.add(os.path.dirname(name) or ".")
            if self._is_sound_bytecode(name, diff):
                continue
            remove(self._path(name))
            if name in self.manifest.entries:
                self._cache.place(self.manifest.entries[name], Path(self._path(name)))
            else:
                touched.remove(name)
                del self._stamps[name]
        for name in touched:
            self._stamp(name)
        return True

    def _path(self, name: str) -> str:
        return os.path.normpath(f"{self.root}/{name}")

    def _is_folder(self, name: str) -> bool:
        return stat.S_ISDIR(os.lstat(self._path(name)).st_mode)

    def _is_sound_bytecode(self, name: str, diff: TreeDiff) -> bool:
        source, path = source_of(name), self._path(name)
        return (
            source != name
            and source in self.manifest.entries
            and source not in diff.changed
            and source not in self.links
            and os.path.isfile(path)
            and not os.path.islink(path)
        )

    def _untracked(self, folder: str) -> list[str]:
        root, parent = str(self.root), self._path(folder)
        paths = (f"{parent}/{each}" for each in os.listdir(parent))
        names = (relative_to(path, root) or os.path.relpath(path, root) for path in paths)
        return [name for name in names if name not in self._stamps]

    def _stamp(self, name: str) -> None:
        if name not in self._paths:
            self._paths[name] = os.fsencode(self._path(name))
        modified = self._past - 10**9 * self._ages.get(name, 0)
        os.utime(self._paths[name], ns=(0, modified), follow_symlinks=False)
        self._stamps[name] = _stamp_of(os.lstat(self._paths[name]))
