"""A node's cache of shipped content, and private copies of a project made from it."""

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
    """Each content is fetched once for the node, however many snapshots and jobs use it."""

    def __init__(self, folder: Path, fetch: Callable[[str], Iterable[bytes]]) -> None:
        self._folder = folder
        self._fetch = fetch

    def manifest(self, digest: str) -> Manifest:
        return decode(self.path(digest).read_bytes(), Manifest)

    def path(self, digest: str) -> Path:
        path = below(self._folder, f"{digest[:2]}/{digest}")
        try:
            os.utime(path)  # For `trim_caches`.
        except FileNotFoundError:
            path.parent.mkdir(parents=True, exist_ok=True)
            found = hashlib.sha256()
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                with open(partial := Path(folder, digest), "wb") as file:
                    for block in self._fetch(digest):
                        found.update(block)
                        file.write(block)
                if found.hexdigest() != digest:
                    raise FileUnavailable(f"The pool's copy of blob {digest} is damaged.") from None
                partial.replace(path)
        return path

    def unpack(self, manifest: Manifest, root: Path) -> None:
        """Fill the new folder `root`. Links come last, so nothing is ever written through one."""
        paths = {name: below(root, name) for name in manifest.entries}
        empty = (below(root, name) for name in manifest.folders)
        for folder in {root, *empty, *(path.parent for path in paths.values())}:
            folder.mkdir(parents=True, exist_ok=True)
        for name, entry in sorted(manifest.entries.items(), key=lambda item: bool(item[1].link)):
            self.place(entry, paths[name])

    def place(self, entry: Entry, path: Path) -> None:
        if entry.link is not None:
            path.symlink_to(entry.link)
            return
        source = self.path(entry.digest)
        if source.stat().st_size != entry.size:  # Cut short by a power cut.
            source.unlink(missing_ok=True)
            source = self.path(entry.digest)
        shutil.copyfile(source, path)
        if entry.executable:
            path.chmod(0o755)
