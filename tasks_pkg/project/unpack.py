"""Caches shipped files on a node, and makes private copies of a project from that cache."""

import contextlib
import hashlib
import math
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Protocol

from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.places.paths import below
from tasks_pkg.model.spec import Entry, Manifest

PARTIAL = ".partial-"
"""Starts the name of a file that is still being downloaded."""
_BLOCK_BYTES = 4096


class BlobSource(Protocol):
    """Reads blobs from the pool. The store implements this, from the layer above."""

    def read(self, name: str) -> Iterator[bytes]: ...
    def read_many(self, items: Iterable[tuple[str, int]]) -> Iterator[Iterator[bytes]]: ...


def code_cache_folder(home: Path) -> Path:
    """Return where a machine caches shipped files, given its JOBYARD_HOME."""
    return home / "code"


class CodeCache:
    """Keeps blobs on the node's disk, by digest.

    Each is fetched once for the node, however many snapshots and jobs use it. A blob may be
    deleted at any moment to make room, and is then fetched again.
    """

    def __init__(self, folder: Path, source: BlobSource) -> None:
        self._folder = folder
        self._source = source

    def manifest(self, digest: str) -> Manifest:
        """Return the manifest of the snapshot that has this digest."""
        with self._open(digest) as file:
            return decode(file.read(), Manifest)

    def bytes_to_unpack(self, manifest: Manifest) -> int:
        """Return the disk space that `unpack` would take, in the cache and in the copy."""
        return space_of_copy(manifest) + space_for(self._missing(manifest).values())

    def unpack(self, manifest: Manifest, root: Path) -> None:
        """Create a snapshot's folders, files and links in the new folder `root`.

        Links are created last, so that nothing is ever written through one.
        """
        paths = {name: below(root, name) for name in manifest.entries}
        folders = {root}
        folders.update(below(root, name) for name in manifest.folders)
        folders.update(path.parent for path in paths.values())
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        self._fetch_missing(manifest)
        links_last = sorted(paths, key=lambda name: bool(manifest.entries[name].link))
        for name in links_last:
            self.place(manifest.entries[name], paths[name])

    def place(self, entry: Entry, path: Path) -> None:
        """Create one file or link of a snapshot at `path`."""
        if entry.link is not None:
            path.symlink_to(entry.link)
            return
        cached = self._path_of(entry.digest)
        with contextlib.suppress(FileNotFoundError):
            if cached.stat().st_size != entry.size:  # A power failure can truncate a cached file.
                cached.unlink()
        with self._open(entry.digest) as source, open(path, "wb") as copy:
            shutil.copyfileobj(source, copy)
        if entry.executable:
            path.chmod(0o755)

    def _open(self, digest: str) -> BinaryIO:
        """Open a blob, after downloading it if it is missing."""
        path = self._path_of(digest)
        while True:
            _mark_as_used(path)
            with contextlib.suppress(FileNotFoundError):
                return open(path, "rb")
            _save(digest, self._source.read(digest), path)

    def _path_of(self, digest: str) -> Path:
        return below(self._folder, f"{digest[:2]}/{digest}")

    def _missing(self, manifest: Manifest) -> dict[str, int]:
        """Return the digests and sizes of a snapshot's files that the cache lacks."""
        files = (entry for entry in manifest.entries.values() if entry.link is None)
        return {
            file.digest: file.size
            for file in files
            if not _mark_as_used(self._path_of(file.digest))
        }

    def _fetch_missing(self, manifest: Manifest) -> None:
        """Download all of a snapshot's files that the cache lacks, many to a round trip."""
        missing = self._missing(manifest)
        for digest, blocks in zip(missing, self._source.read_many(missing.items()), strict=True):
            _save(digest, blocks, self._path_of(digest))


def space_for(sizes: Iterable[int]) -> int:
    """Return the disk space that files of these sizes take, since each takes whole blocks."""
    return sum(math.ceil(size / _BLOCK_BYTES) for size in sizes) * _BLOCK_BYTES


def space_of_copy(manifest: Manifest) -> int:
    return space_for(entry.size for entry in manifest.entries.values())


def _mark_as_used(path: Path) -> bool:
    """Tell `trim_caches` that a file was used just now. Return whether the file exists."""
    try:
        os.utime(path)
    except FileNotFoundError:
        return False
    return True


def _save(digest: str, blocks: Iterable[bytes], path: Path) -> None:
    """Write a blob to `path`, where it appears only once it is complete and verified."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hasher = hashlib.sha256()
    partial = path.with_name(f"{PARTIAL}{os.urandom(6).hex()}")
    try:
        with open(partial, "xb") as file:
            for block in blocks:
                hasher.update(block)
                file.write(block)
        if hasher.hexdigest() != digest:
            raise FileUnavailable(f"The pool's copy of blob {digest} is damaged.") from None
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
