"""Reads and writes files at fsspec URLs and at paths. Any of these calls may hang."""

import contextlib
import importlib.util
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tasks_pkg.files import disk
from tasks_pkg.model.record import Stored
from tasks_pkg.model.values.units import MB

BLOCK = 1 * MB
"""How many bytes are read or written at a time."""

# An upload shows progress only between its parts, so they are small. S3 takes up to 10,000.
_SMALLEST_PART = 8 * MB
_MOST_PARTS = 9000


def locate(url: str) -> tuple[Any, str]:
    """Return the fsspec filesystem for a URL or an absolute path, and the path within it."""
    import fsspec

    if url.startswith("/"):
        return fsspec.filesystem("file"), url
    if url.startswith("s3://") and importlib.util.find_spec("s3fs") is None:
        raise ImportError("s3fs is not installed; install it with Jobyard's s3 extra")
    filesystem, path = fsspec.core.url_to_fs(url)
    return filesystem, path


def node_of(filesystem: Any) -> str | None:
    """Return this host's name if an fsspec filesystem is the local one, and otherwise None."""
    return socket.gethostname() if "file" in filesystem.protocol else None


def size_at(url: str) -> int:
    filesystem, path = locate(url)
    filesystem.invalidate_cache(path)
    return int(filesystem.size(path))


def read_at(url: str, start: int) -> Iterator[bytes]:
    filesystem, path = locate(url)
    with filesystem.open(path, "rb") as file:
        file.seek(start)
        while block := file.read(BLOCK):
            yield block


def delete_at(stored: Stored) -> None:
    filesystem, path = locate(stored.url)
    filesystem.rm_file(path)
    if stored.node:
        remove_empty_folders(Path(path))


def remove_empty_folders(deleted: Path) -> None:
    """Remove the folder of a deleted file's attempt and then its job's, if they are now empty."""
    with contextlib.suppress(OSError):
        for folder in deleted.parents[:2]:
            folder.rmdir()


def list_at(folder: str) -> list[Stored]:
    filesystem, path = locate(folder)
    filesystem.invalidate_cache(path)
    node = node_of(filesystem)
    files = []
    for entry in filesystem.ls(path, detail=True):
        name = entry["name"].rpartition("/")[2]
        files.append(Stored(f"{folder}/{name}", entry["size"], digest="", node=node))
    return files


def part_size(file_size: int) -> int:
    return max(_SMALLEST_PART, file_size // _MOST_PARTS)


def write_at(url: str, size: int, blocks: Iterable[bytes]) -> str | None:
    """Write a file, and return its `node_of`. If that fails, try to delete the partial file.

    A file on a disk is synced, since a record in Redis is about to name it.
    """
    filesystem, path = locate(url)
    # S3 has no folders, and there `makedirs` would create a bucket whose name was mistyped.
    if "s3" not in filesystem.protocol:
        filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)
    node = node_of(filesystem)
    try:
        if node:
            _write_to_disk(Path(path), blocks)
        else:
            with filesystem.open(path, "wb", block_size=part_size(size)) as file:
                for block in blocks:
                    file.write(block)
    except BaseException:
        with contextlib.suppress(Exception):
            filesystem.rm_file(path)
        raise
    return node


def _write_to_disk(path: Path, blocks: Iterable[bytes]) -> None:
    with open(path, "wb") as file:
        for block in blocks:
            disk.append(file, block)
    disk.sync(path)
