"""Caches shipped files on a node, and makes private copies of a project from that cache."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.spec import Entry, Manifest
from tasks_pkg.model.values.paths import below


class CodeCache:
    """Keeps blobs on the node's disk, by digest.

    Each is fetched once for the node, however many snapshots and jobs use it.
    """

    def __init__(self, folder: Path, fetch: Callable[[str], Iterable[bytes]]) -> None:
        self._folder = folder
        self._fetch = fetch

    def manifest(self, digest: str) -> Manifest:
        """Return the manifest of the snapshot that has this digest."""
        return decode(self.path(digest).read_bytes(), Manifest)

    def path(self, digest: str) -> Path:
        """Return the path of a blob in the cache, after downloading it if it is missing."""
        path = below(self._folder, f"{digest[:2]}/{digest}")
        try:
            os.utime(path)  # This tells `trim_caches` that the file was used recently.
        except FileNotFoundError:
            self._download(digest, path)
        return path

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
        links_last = sorted(paths, key=lambda name: bool(manifest.entries[name].link))
        for name in links_last:
            self.place(manifest.entries[name], paths[name])

    def place(self, entry: Entry, path: Path) -> None:
        """Create one file or link of a snapshot at `path`."""
        if entry.link is not None:
            path.symlink_to(entry.link)
            return
        source = self.path(entry.digest)
        if source.stat().st_size != entry.size:  # A power failure can truncate a cached file.
            source.unlink(missing_ok=True)
            source = self.path(entry.digest)
        shutil.copyfile(source, path)
        if entry.executable:
            path.chmod(0o755)

    def _download(self, digest: str, path: Path) -> None:
        """Fetch a blob to `path`, where it appears only once it is complete and verified."""
        path.parent.mkdir(parents=True, exist_ok=True)
        hasher = hashlib.sha256()
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            partial = Path(folder, digest)
            with open(partial, "wb") as file:
                for block in self._fetch(digest):
                    hasher.update(block)
                    file.write(block)
            if hasher.hexdigest() != digest:
                raise FileUnavailable(f"The pool's copy of blob {digest} is damaged.") from None
            partial.replace(path)
