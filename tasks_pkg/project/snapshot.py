"""A project's files at one moment, each named by its content."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from tasks_pkg.model.codec import encode
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.spec import Entry, Manifest
from tasks_pkg.model.values.paths import folders_of, is_inside, relative_to
from tasks_pkg.project.discovery import is_too_broad
from tasks_pkg.project.fingerprint import SETTLED_NS, WalkFingerprint, stamp_of
from tasks_pkg.project.ignores import is_clutter
from tasks_pkg.project.selection import SURPRISING, UNREADABLE, select

_MAX_LEFT_OUT_LISTED = 500
_known_digests: dict[str, tuple[tuple[int, ...], str]] = {}
_last_snapshot: "dict[object, tuple[WalkFingerprint, Snapshot]]" = {}


class ChangedMeanwhile(Exception):
    """A file was edited between its hashing and its upload."""


@dataclass(frozen=True)
class Snapshot:
    root: Path
    entries: dict[str, Entry]
    left_out: dict[str, str]
    empty_folders: tuple[str, ...] = ()

    @cached_property
    def manifest(self) -> bytes:
        telling_first = sorted(self.left_out.items(), key=lambda item: item[1] not in SURPRISING)
        return encode(
            Manifest(
                self.entries, dict(islice(telling_first, _MAX_LEFT_OUT_LISTED)), self.empty_folders
            )
        )

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.manifest).hexdigest()

    @cached_property
    def folders(self) -> set[str]:
        return {"."} | {folder for path in self.entries for folder in folders_of(path)}

    def holds(self, path: str) -> str | None:
        """The relative form of an absolute path into the project, if it means the job's copy.

        One that leads into or above what was left out does not, so that it still reaches the data.
        """
        relative = relative_to(path, str(self.root))
        if relative in (None, ".") or relative in self.entries:
            return relative
        assert relative is not None
        if not is_inside(relative.removesuffix("/")) or "\n" in relative:
            return None
        steps = [relative.removesuffix("/"), *folders_of(relative)]
        left = any(each in self.left_out or f"{each}/" in self.left_out for each in steps)
        return (
            None
            if left or steps[0] in self._incomplete_folders or is_clutter(relative.partition("/")[0])
            else relative
        )

    def read(self, digest: str) -> bytes:
        return next(self.contents([digest]))[1]

    def contents(self, digests: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        paths = {entry.digest: path for path, entry in self.entries.items()}
        for digest in digests:
            path = paths[digest]
            try:
                with open(self.root / path, "rb") as file:
                    # Only the part that was hashed, since a log may be growing.
                    data = file.read(self.entries[path].size)
            except OSError:
                raise ChangedMeanwhile(path) from None
            if hashlib.sha256(data).hexdigest() != digest:
                _known_digests.pop(str(self.root / path), None)
                _last_snapshot.clear()
                raise ChangedMeanwhile(path)
            yield digest, data

    @cached_property
    def _incomplete_folders(self) -> set[str]:
        return {folder for path in self.left_out for folder in folders_of(path)}


def freeze(root: Path, inputs: Iterable[str], never: Path) -> Snapshot:
    request = root, frozenset(inputs), never
    if (last := _last_snapshot.get(request)) and last[0].is_current():
        return last[1]
    if is_too_broad(root):
        raise InvalidInput(
            f"The project would be all of {root}, which is too much to ship. Move the code to a "
            "folder of its own and submit from there, or submit with in_place=True (--in-place)."
        )
    selection = select(*request)
    entries = {path: Entry("", 0, link=target) for path, target in selection.links.items()}
    for path, status in selection.files.items():
        try:
            digest = digest_of(f"{root}/{path}", status)
        except OSError as error:
            selection.left_out[path] = f"{UNREADABLE} ({error.strerror})"
        else:
            entries[path] = Entry(digest, status.st_size, bool(status.st_mode & 0o100))
    snapshot = Snapshot(
        root, dict(sorted(entries.items())), selection.left_out, tuple(selection.empty_folders)
    )
    _last_snapshot.clear()
    if not any(why.startswith(UNREADABLE) for why in snapshot.left_out.values()):
        _last_snapshot[request] = selection.fingerprint, snapshot
    return snapshot


def digest_of(path: str, status: os.stat_result) -> str:
    """The SHA-256 of a file, as far as its size in `status`."""
    stamp = stamp_of(status)
    if (known := _known_digests.get(path)) and known[0] == stamp:
        return known[1]
    settled = time.time_ns() - status.st_ctime_ns > SETTLED_NS
    digest, left = hashlib.sha256(), status.st_size
    with open(path, "rb", buffering=0) as file:
        while block := file.read(min(left, 1 << 20)):
            digest.update(block)
            left -= len(block)
    if settled:
        _known_digests[path] = (stamp, digest.hexdigest())
    return digest.hexdigest()
