"""Reads and deletes stored files.

A file is at an fsspec URL or in the pool's Redis, or as a last resort on the disk of its node.
"""

import contextlib
import hashlib
import importlib.util
import os
import re
import socket
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from tasks_pkg.files.time_limits import TimeLimit, each_within, within
from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.record import Stored
from tasks_pkg.model.values.address import redact
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import MB

BLOCK = 1 * MB
"""How many bytes are read or written at a time."""
IN_REDIS = "pool:"
"""The prefix of the URL of a file that is stored in the pool's Redis."""

_STALL_SECONDS = 30


class RedisChunks(Protocol):
    """Stores named files in Redis. The store implements this, from the layer above."""

    def write(self, name: str, size: int, blocks: Iterable[bytes]) -> None: ...
    def read(self, name: str, start: int = 0) -> Iterator[bytes]: ...
    def delete(self, name: str) -> None: ...
    def missing(self, names: Sequence[str]) -> list[str]: ...


class FileStore:
    """Reads and deletes the file that a `Stored` refers to, wherever it is."""

    def __init__(self, chunks: RedisChunks, time_limit: TimeLimit | None = None) -> None:
        self._time_limit = time_limit or within(_STALL_SECONDS)
        self._chunks = chunks

    def read(self, stored: Stored, start: int = 0) -> Iterator[bytes]:
        """Yield a file's content in blocks, from the offset `start`.

        A read of the whole file is checked against its digest after the last block.
        """
        hasher = hashlib.sha256()
        for block in self._read_blocks(stored, start):
            hasher.update(block)
            yield block
        if start == 0 and hasher.hexdigest() != stored.digest:
            raise FileUnavailable(
                f"{describe_location(stored)} has changed since the job stored it."
            )

    def save(self, stored: Stored, path: Path, *, executable: bool = False) -> None:
        """Write a file's content to `path`, which is either replaced whole or left alone."""
        partial = path.with_name(f".jobyard-{os.urandom(6).hex()}")
        try:
            with open(partial, "xb") as file:
                file.writelines(self.read(stored))
            if executable:
                partial.chmod(partial.stat().st_mode | stat.S_IXUSR)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def has(self, stored: Stored) -> bool | None:
        """Return whether a file is still stored, or None if this machine cannot tell."""
        if stored.url.startswith(IN_REDIS):
            return not self._chunks.missing([stored.url.removeprefix(IN_REDIS)])
        try:
            return self._time_limit(lambda: _size_at(stored.url)) == stored.size
        except FileNotFoundError:
            return None if _written_on_another_node(stored) else False
        except Exception:  # noqa: BLE001 - each fsspec backend has errors of its own
            return None

    def delete(self, stored: Stored) -> bool:
        """Delete a file, and return whether it is now gone.

        A file that this machine cannot reach is left for a machine that can.
        """
        if stored.url.startswith(IN_REDIS):
            self._chunks.delete(stored.url.removeprefix(IN_REDIS))
            return True
        try:
            self._time_limit(lambda: _delete_at(stored))
        except FileNotFoundError:
            return not _written_on_another_node(stored)
        except Exception:  # noqa: BLE001 - each fsspec backend has errors of its own
            return False
        return True

    def list_folder(self, folder: str) -> list[Stored]:
        """List a folder of a file store, without digests. Return an empty list if that fails."""
        try:
            return self._time_limit(lambda: _list_at(folder))
        except Exception:  # noqa: BLE001 - each fsspec backend has errors of its own
            return []

    def _read_blocks(self, stored: Stored, start: int) -> Iterator[bytes]:
        if stored.url.startswith(IN_REDIS):
            yield from self._chunks.read(stored.url.removeprefix(IN_REDIS), start)
            return
        try:
            yield from each_within(self._time_limit, _read_at(stored.url, start))
        except Exception as error:  # noqa: BLE001 - each fsspec backend has errors of its own
            fix = (
                f"It stayed there because {stored.node_local_reason}. Copy it from that node."
                if stored.node_local_reason
                else "Check that it exists, and that this machine can reach the file store."
            )
            raise FileUnavailable(
                f"Cannot read {describe_location(stored)} ({describe_error(error)}). {fix}"
            ) from None


def describe_location(stored: Stored) -> str:
    """Describe where a file is, for a message: as a path on a node, or as a redacted URL."""
    return f"{stored.url} on {stored.node}" if stored.node else redact(stored.url)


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


def describe_error(error: Exception) -> str:
    """Return an error's message as one short phrase, with any passwords hidden."""
    message = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    message = re.sub(r"(://[^:@/\s]*:)[^@\s]*@", r"\1***@", message)  # scheme://user:PASSWORD@
    message = redact(message) or type(error).__name__
    return one_line(message, 300).rstrip(".")


def _size_at(url: str) -> int:
    filesystem, path = locate(url)
    filesystem.invalidate_cache(path)
    return int(filesystem.size(path))


def _read_at(url: str, start: int) -> Iterator[bytes]:
    filesystem, path = locate(url)
    with filesystem.open(path, "rb") as file:
        file.seek(start)
        while block := file.read(BLOCK):
            yield block


def _delete_at(stored: Stored) -> None:
    filesystem, path = locate(stored.url)
    filesystem.rm_file(path)
    if stored.node:
        # Remove the attempt's folder and then the job's, if they are now empty.
        with contextlib.suppress(OSError):
            for folder in Path(path).parents[:2]:
                folder.rmdir()


def _list_at(folder: str) -> list[Stored]:
    filesystem, path = locate(folder)
    filesystem.invalidate_cache(path)
    node = node_of(filesystem)
    files = []
    for entry in filesystem.ls(path, detail=True):
        name = entry["name"].rpartition("/")[2]
        files.append(Stored(f"{folder}/{name}", entry["size"], digest="", node=node))
    return files


def _written_on_another_node(stored: Stored) -> bool:
    """Return whether a path was written by another host, and so may exist only there."""
    return stored.node not in (None, socket.gethostname())
