"""A node's cache of code may be emptied while jobs are being prepared from it."""

import hashlib
from types import SimpleNamespace

from tasks_pkg.model.spec import Entry, Manifest
from tasks_pkg.project.trimming import empty_code_cache
from tasks_pkg.project.unpack import CodeCache

FILES = {"first.py": b"a = 1", "second.py": b"b = 22"}
BLOBS = {hashlib.sha256(data).hexdigest(): data for data in FILES.values()}
MANIFEST = Manifest(
    {name: Entry(hashlib.sha256(data).hexdigest(), len(data)) for name, data in FILES.items()}
)


def unpack(home, root, read):
    """Unpack the files, and return what arrives."""
    blobs = SimpleNamespace(read=read, read_many=lambda items: (read(name) for name, _ in items))
    CodeCache(home / "code", blobs).unpack(MANIFEST, root)
    return {path.name: path.read_bytes() for path in root.iterdir()}


def test_a_copy_is_whole_although_the_cache_is_emptied_during_every_download(tmp_path):
    def read(digest):
        yield BLOBS[digest][:2]
        empty_code_cache(tmp_path)
        yield BLOBS[digest][2:]

    assert unpack(tmp_path, tmp_path / "copy", read) == FILES


def test_a_truncated_file_in_the_cache_is_fetched_again(tmp_path):
    unpack(tmp_path, tmp_path / "first", lambda digest: [BLOBS[digest]])
    for path in tmp_path.glob("code/*/*"):
        path.write_bytes(b"")

    assert unpack(tmp_path, tmp_path / "second", lambda digest: [BLOBS[digest]]) == FILES
