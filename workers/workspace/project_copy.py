"""Keeps a private copy of a snapshot, and puts it back as it was for the next job that needs it.

Every path in it has an access time of 0 and a modification time in the past, so one `lstat` tells
whether a job has read, listed or changed it.
"""

import os
import re
import stat
import time
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.places.paths import below, folders_of, relative_to
from tasks_pkg.project.unpack import CodeCache
from workers.workspace.removal import remove

_BYTECODE = re.compile(r"(^|(?<=/))__pycache__/([^./]+)\.[^/]+\.pyc$")


class _Stamp(NamedTuple):
    """Holds the parts of a path's status that show whether it was read, replaced or changed."""

    st_atime_ns: int = 0
    st_mode: int = 0
    st_ino: int = 0
    st_nlink: int = 0
    st_size: int = 0
    st_mtime_ns: int = 0
    st_ctime_ns: int = 0

    @classmethod
    def of(cls, status: os.stat_result) -> "_Stamp":
        return cls(*_stamp_fields(status))

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.st_mode)

    def is_same_inode_and_mode(self, other: "_Stamp") -> bool:
        return (self.st_ino, self.st_mode) == (other.st_ino, other.st_mode)

    def is_same_but_for_access(self, other: "_Stamp") -> bool:
        return self._replace(st_atime_ns=other.st_atime_ns) == other


_stamp_fields = attrgetter(*_Stamp._fields)


def source_of(name: str) -> str:
    """Return the Python file that a bytecode file was compiled from, or any other name as it is."""
    return _BYTECODE.sub(r"\2.py", name)


@dataclass(frozen=True)
class TreeDiff:
    """Says what has been done to a copy, by paths from its root."""

    read: set[str] = field(default_factory=set)
    """Files that were read, and folders that were listed."""
    changed: set[str] = field(default_factory=set)
    """Files that were changed in any way, and files and folders that were replaced or removed."""
    added: set[str] = field(default_factory=set)
    """New files, and new folders without their contents."""
    altered_folders: set[str] = field(default_factory=set)
    """Folders that are still there, and whose entries or times have changed."""
    touched: set[str] = field(default_factory=set)
    """Every known path whose stamp has changed, even if only by being read."""


class ProjectCopy:
    """Unpacks a snapshot, finds what a job has done to it, and undoes that.

    The copy is as deep below `top` as the project is below /, so that a job which writes to
    ../results still writes where we look.
    """

    def __init__(self, top: Path, root: str, cache: CodeCache, snapshot: str) -> None:
        self.key = root, snapshot
        self.top, self.root = top, below(top, root.lstrip("/"))
        self.manifest = manifest = cache.manifest(snapshot)
        self._cache = cache
        self.date_ns = time.time_ns() - 2 * 10**9
        """No path in the copy has a later modification time than this."""
        # Each source gets an age of its own in seconds. Python checks bytecode only by its source's
        # size and second of modification, and a job may swap two files.
        sources = (name for name in manifest.entries if name.endswith(".py"))
        self._ages = {name: age for age, name in enumerate(sources, 1)}
        shipped = [*manifest.entries, *(f"{folder}/" for folder in manifest.folders)]
        self.folders = {".", *(folder for path in shipped for folder in folders_of(path))}
        self.links = {name for name, entry in manifest.entries.items() if entry.link is not None}
        self._paths: dict[str, bytes] = {}
        self._stamps: dict[str, _Stamp] = {}
        cache.unpack(manifest, self.root)
        folders_above = ["/".join([".."] * (up + 1)) for up in range(root.count("/"))]
        for name in (*manifest.entries, *self.folders, *folders_above):
            self._stamp(name)

    def is_as_shipped(self, name: str, status: os.stat_result) -> bool:
        return name in self._stamps and self._stamps[name].is_same_but_for_access(_Stamp.of(status))

    def set_date(self, date_ns: int) -> None:
        """Give an unchanged copy the modification times that another copy of its snapshot had."""
        if date_ns == self.date_ns:
            return
        self.date_ns = date_ns
        # Bytecode holds its source's old time, which a file that the job wrote could also have.
        for name in self._stamps.keys() - self.manifest.entries.keys():
            if source_of(name) != name:
                remove(self._path(name))
                del self._stamps[name]
        for name in self._stamps:
            self._stamp(name)

    def diff(self) -> TreeDiff:
        """Find what has been read, changed or added since the copy was made or restored."""
        diff = TreeDiff()
        for name, before in self._stamps.items():
            try:
                status = os.lstat(self._paths[name])
                # Most paths are untouched, and this comparison spares them a `_Stamp` each.
                if _stamp_fields(status) == before:
                    continue
                after = _Stamp.of(status)
            except OSError:
                after = _Stamp()
            diff.touched.add(name)
            if after.st_atime_ns:
                diff.read.add(name)
            if after.is_same_but_for_access(before):
                continue
            if before.is_folder and after.is_same_inode_and_mode(before):
                diff.altered_folders.add(name)
            else:
                diff.changed.add(name)
        for folder in diff.altered_folders:
            diff.added.update(self._untracked(folder))
        return diff

    def restore(self, diff: TreeDiff) -> bool:
        """Undo the changes, and return True, or return False if a folder itself was changed.

        The bytecode of unchanged files stays, to be used again.
        """
        if any(self._stamps[name].is_folder for name in diff.changed):
            return False
        to_stamp = set(diff.touched)
        for name in diff.added:
            if os.path.basename(name) == "__pycache__" and self._is_folder(name):
                additions = self._untracked(name)
                to_stamp.add(name)
            else:
                additions = [name]
            for addition in additions:
                if self._is_sound_bytecode(addition, diff):
                    to_stamp.add(addition)
                else:
                    remove(self._path(addition))
        for name in diff.changed:
            to_stamp.add(os.path.dirname(name) or ".")
            if self._is_sound_bytecode(name, diff):
                continue
            remove(self._path(name))
            if name in self.manifest.entries:
                self._cache.place(self.manifest.entries[name], Path(self._path(name)))
            else:
                to_stamp.remove(name)
                del self._stamps[name]
        for name in to_stamp:
            self._stamp(name)
        return True

    def _path(self, name: str) -> str:
        return os.path.normpath(f"{self.root}/{name}")

    def _is_folder(self, name: str) -> bool:
        return stat.S_ISDIR(os.lstat(self._path(name)).st_mode)

    def _is_sound_bytecode(self, name: str, diff: TreeDiff) -> bool:
        """Return whether a path is the bytecode of a shipped file that has not changed."""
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
        """List what is in a folder and has no stamp."""
        root, parent = str(self.root), self._path(folder)
        paths = (f"{parent}/{child}" for child in os.listdir(parent))
        names = (relative_to(path, root) or os.path.relpath(path, root) for path in paths)
        return [name for name in names if name not in self._stamps]

    def _stamp(self, name: str) -> None:
        """Reset a path's times, and remember its status."""
        if name not in self._paths:
            self._paths[name] = os.fsencode(self._path(name))
        modified = self.date_ns - 10**9 * self._ages.get(name, 0)
        os.utime(self._paths[name], ns=(0, modified), follow_symlinks=False)
        self._stamps[name] = _Stamp.of(os.lstat(self._paths[name]))
