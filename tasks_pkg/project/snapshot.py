"""Takes a snapshot: a project's files at one moment, each identified by its content's digest."""

import hashlib
import os
import posixpath
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tasks_pkg.model.codec import encode
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places import systems
from tasks_pkg.model.places.paths import folders_of, is_inside, relative_to, to_native
from tasks_pkg.model.spec import Entry, Manifest
from tasks_pkg.project.aliases import aliases_of
from tasks_pkg.project.digests import digest_of, forget_digest
from tasks_pkg.project.discovery import is_too_broad
from tasks_pkg.project.exclusions import REPORTED_REASONS, Exclusion, Reason
from tasks_pkg.project.fingerprint import WalkFingerprint
from tasks_pkg.project.ignores import is_clutter
from tasks_pkg.project.selection import Selection, select

_MAX_LEFT_OUT_LISTED = 500


_last_snapshot: "dict[object, tuple[WalkFingerprint, Snapshot]]" = {}
"""The latest snapshot, if it can be reused, under the arguments that `take_snapshot` was given."""


class FileChanged(Exception):
    """A file was edited after it was hashed and before it was uploaded."""


@dataclass(frozen=True)
class Snapshot:
    """Lists the files that are shipped from a project, and reads their contents from the disk."""

    root: Path
    entries: dict[str, Entry]
    left_out: dict[str, str]
    """The reason for each path that is not shipped. A folder's path ends with a slash."""
    empty_folders: tuple[str, ...] = ()
    linked_folders: dict[str, str] = field(default_factory=dict)
    """The path of each folder that is shipped from behind a link, by its real path."""
    aliases: tuple[str, ...] = ()
    """The other paths that lead this process to the root, through links."""

    @cached_property
    def manifest(self) -> bytes:
        """Return the encoded manifest.

        It lists a limited number of the paths that were left out, and the surprising ones first.
        """
        left_out = sorted(self.left_out.items(), key=lambda item: item[1] not in REPORTED_REASONS)
        listed = dict(left_out[:_MAX_LEFT_OUT_LISTED])
        return encode(Manifest(self.entries, listed, self.empty_folders))

    @cached_property
    def digest(self) -> str:
        """Return the digest of the manifest, which identifies the snapshot in the pool."""
        return hashlib.sha256(self.manifest).hexdigest()

    @cached_property
    def folders(self) -> set[str]:
        """Return the root, and every folder under which a file or link is shipped."""
        return {"."} | {folder for path in self.entries for folder in folders_of(path)}

    @cached_property
    def copied_links(self) -> dict[str, str]:
        """Return the real path behind each link to a folder that is shipped as a copy."""
        places = self.linked_folders
        return {
            place: real
            for real, place in places.items()
            if posixpath.split(place) != (places.get(os.path.dirname(real)), os.path.basename(real))
        }

    @cached_property
    def path_start(self) -> tuple[str, ...]:
        """Return what a path into the project may start with, as a quick test of any text.

        Any text passes on Windows, where a path has many spellings.
        """
        return ("",) if systems.IS_WINDOWS else (str(self.root), *self.aliases)

    def from_root(self, path: str) -> str:
        """Return a path with the root in place of any alias that it starts with."""
        for alias in self.aliases:
            if f"{path}/".startswith(f"{alias}/"):
                return f"{self.root}{path.removeprefix(alias)}"
        return path

    def place_of(self, path: str) -> str | None:
        """Return where the snapshot has a folder or a file, if it does, after resolving links."""
        real = os.path.realpath(path)
        parent, name = os.path.split(real)
        place = relative_to(real, str(self.root)) or self.linked_folders.get(real)
        if place is None and parent in self.linked_folders:
            place = f"{self.linked_folders[parent]}/{name}"
        is_file = place in self.entries and not self.entries[place].link
        return place if is_file or place in self.folders else None

    def workspace_path(self, path: str) -> str | None:
        """Return the relative form of an absolute path, if it should point into the workspace.

        Return None for a path outside the project. Do so too for a path into something that was
        left out, or to a subfolder that contains such a thing, so that it still reaches the data.
        The original of a copied link is outside the project, so that a job can still write there.
        """
        relative = relative_to(self.from_root(path), str(self.root))
        if relative is None or relative == "." or relative in self.entries:
            return relative
        without_slash = relative.removesuffix("/")
        if not is_inside(without_slash) or "\n" in relative:
            return None
        for part in (without_slash, *folders_of(relative)):
            if part in self.left_out or f"{part}/" in self.left_out:
                return None
        if without_slash in self._incomplete_folders or is_clutter(relative.partition("/")[0]):
            return None
        return relative

    def read(self, digest: str) -> bytes:
        """Return the content of the file that has this digest."""
        _, data = next(self.contents([digest]))
        return data

    def contents(self, digests: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yield each digest with its file's content. Raise `FileChanged` if they disagree."""
        paths = {entry.digest: path for path, entry in self.entries.items()}
        for digest in digests:
            path = paths[digest]
            try:
                with open(self._full_path(path), "rb") as file:
                    # Read only the part that was hashed, since a log may be growing.
                    data = file.read(self.entries[path].size)
            except OSError:
                raise FileChanged(path) from None
            if hashlib.sha256(data).hexdigest() != digest:
                forget_digest(self._full_path(path))
                _last_snapshot.clear()
                raise FileChanged(path)
            yield digest, data

    def _full_path(self, path: str) -> str:
        return to_native((self.root / path).as_posix())

    @cached_property
    def _incomplete_folders(self) -> set[str]:
        """Return the subfolders under which something was left out."""
        return {folder for path in self.left_out for folder in folders_of(path)}


def take_snapshot(root: Path, inputs: Iterable[str], state_folder: Path) -> Snapshot:
    """Take a snapshot of a project, or return the previous one if nothing has changed.

    `inputs` are the paths that the user asked for, relative to the root. `state_folder` is
    Jobyard's own, and is never shipped.
    """
    arguments = (root, frozenset(inputs), state_folder)
    aliases = aliases_of(str(root))
    if last := _last_snapshot.get(arguments):
        fingerprint, snapshot = last
        if snapshot.aliases == aliases and fingerprint.is_current():
            return snapshot
    if is_too_broad(root):
        raise InvalidInput(
            f"The project would be all of {root}, which is too much to ship. Move the code to a "
            "folder of its own and submit from there, or submit with in_place=True (--in-place)."
        )
    selection = select(*arguments)
    entries, unreadable = _make_entries(root, selection)
    exclusions = selection.left_out | unreadable
    left_out = {path: exclusion.describe() for path, exclusion in exclusions.items()}
    empty_folders = tuple(selection.empty_folders)
    snapshot = Snapshot(root, entries, left_out, empty_folders, selection.linked_folders, aliases)
    _last_snapshot.clear()
    # A failure to read may pass without any change that the fingerprint would show.
    if all(exclusion.reason is not Reason.UNREADABLE for exclusion in exclusions.values()):
        _last_snapshot[arguments] = (selection.fingerprint, snapshot)
    return snapshot


def _make_entries(
    root: Path, selection: Selection
) -> tuple[dict[str, Entry], dict[str, Exclusion]]:
    """Hash the selected files. Return the entries in order of path, and the unreadable files."""
    entries = {path: Entry("", 0, link=target) for path, target in selection.links.items()}
    unreadable = {}
    for path, status in selection.files.items():
        try:
            entries[path] = entry_of(f"{root}/{path}", status)
        except OSError as error:
            unreadable[path] = Exclusion(Reason.UNREADABLE, error.strerror)
    return dict(sorted(entries.items())), unreadable


def entry_of(path: str, status: os.stat_result) -> Entry:
    """Hash a file, and return its entry."""
    return Entry(digest_of(path, status), status.st_size, _is_executable(path, status))


def _is_executable(path: str, status: os.stat_result) -> bool:
    """Return whether a job may run a file. Windows has no bit for that, so there "#!" decides."""
    if not systems.IS_WINDOWS:
        return bool(status.st_mode & stat.S_IXUSR)
    with open(path, "rb", buffering=0) as file:
        return file.read(2) == b"#!"
