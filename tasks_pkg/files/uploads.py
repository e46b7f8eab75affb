"""Puts an attempt's files in the file store, or failing that somewhere that loses nothing."""

import contextlib
import hashlib
import io
import os
import socket
from collections.abc import Iterator
from typing import BinaryIO

from tasks_pkg.files.store import BLOCK, IN_REDIS, RedisChunks, locate, describe_error
from tasks_pkg.model.errors import FileUnavailable, PoolFull, PoolUnreachable
from tasks_pkg.model.record import Stored
from tasks_pkg.model.values.address import redact
from tasks_pkg.model.values.units import show_size
from tasks_pkg.settings import Settings

KEPT = "kept"
"""The folder of a node's home for what no store would take."""


class Uploads:
    """One kind of an attempt's uploads, each under a name that is never used again."""

    def __init__(self, chunks: RedisChunks, settings: Settings, prefix: str, limit: int) -> None:
        self._chunks = chunks
        self._settings = settings
        self._prefix = prefix
        self._limit = limit
        self._count = 0
        self._bytes_in_redis = 0

    def put(
        self,
        source: BinaryIO,
        size: int,
        name: str,
        *,
        to_redis: bool = False,
        replaces: Stored | None = None,
        allow_local_fallback: bool = True,
        is_final: bool = False,
    ) -> Stored:
        """Store the next `size` bytes of `source`. What the store refuses stays on the node.

        `is_final` says that these are the whole of a file which nothing will write to again.
        """
        self._count += 1
        safe = "".join(c if c.isascii() and (c.isalnum() or c in "._-") else "_" for c in name)
        name, start = f"{self._prefix}-{self._count}-{safe[-100:]}", source.tell()
        places = [None] * (to_redis or not self._settings.files) + [self._settings.files]
        for place in dict.fromkeys(places):
            try:
                if place is None:
                    return self._put_in_redis(
                        _HashingReader(source, size), name, self._size_in_redis(replaces)
                    )
                return _put_at(f"{place.rstrip('/')}/{name}", _HashingReader(source, size))
            except PoolUnreachable:
                raise
            except Exception as error:  # noqa: BLE001 - each fsspec backend has errors of its own
                reason = describe_error(error)
                if place:
                    reason = f"the file store {redact(place)} failed ({reason})"
                source.seek(start)
        if not allow_local_fallback:
            raise FileUnavailable(f"It was refused: {reason}.")
        path = str(self._settings.home / KEPT / name)
        if is_final:
            with contextlib.suppress(OSError):
                return _link_at(path, source, size, reason)
        return _put_at(path, _HashingReader(source, size), node_local_reason=reason)

    def _put_in_redis(self, reading: "_HashingReader", name: str, freed: int) -> Stored:
        if self._bytes_in_redis - freed + reading.wanted > self._limit:
            raise PoolFull(
                f"the worker has no JOBYARD_FILES, and Redis takes only {show_size(self._limit)}"
            )
        try:
            self._chunks.write(name, reading.wanted, reading)
        except (PoolFull, OSError):
            self._chunks.delete(name)
            raise
        self._bytes_in_redis += reading.size
        return Stored(IN_REDIS + name, reading.size, reading.digest.hexdigest())

    def forget(self, stored: Stored) -> None:
        """Take an upload that has been deleted off the count of what is in Redis."""
        self._bytes_in_redis -= self._size_in_redis(stored)

    def _size_in_redis(self, stored: Stored | None) -> int:
        return stored.size if stored and stored.url.startswith(IN_REDIS + self._prefix) else 0


class _HashingReader:
    """Blocks of a file, measured as they pass, since a job may still be writing it."""

    def __init__(self, source: BinaryIO, wanted: int) -> None:
        self._source = source
        self.wanted = wanted
        self.size = 0
        self.digest = hashlib.sha256()

    def __iter__(self) -> Iterator[bytes]:
        while block := self._source.read(min(BLOCK, self.wanted - self.size)):
            self.size += len(block)
            self.digest.update(block)
            yield block


def _put_at(url: str, reading: _HashingReader, node_local_reason: str | None = None) -> Stored:
    filesystem, path = locate(url)
    if "s3" not in filesystem.protocol:  # It has no folders, and would make a mistyped bucket.
        filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)
    try:
        with filesystem.open(path, "wb") as file:
            for block in reading:
                file.write(block)
    except BaseException:
        with contextlib.suppress(Exception):
            filesystem.rm_file(path)
        raise
    node = socket.gethostname() if "file" in filesystem.protocol else None
    return Stored(url, reading.size, reading.digest.hexdigest(), node, node_local_reason)


def probe(store: str) -> str | None:
    """What goes wrong when a small file is written there, read and removed."""
    url = f"{store.rstrip('/')}/probe-{os.urandom(6).hex()}"
    try:
        _put_at(url, _HashingReader(io.BytesIO(b"probe"), 5))
        filesystem, path = locate(url)
        data = filesystem.cat_file(path)
        filesystem.rm_file(path)
    except Exception as error:  # noqa: BLE001 - each fsspec backend has errors of its own
        return describe_error(error)
    return None if data == b"probe" else "it gave back other bytes"


def _link_at(path: str, source: BinaryIO, size: int, node_local_reason: str) -> Stored:
    """A second name takes no room, and the disk may well be full."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.link(source.name, path)
    digest = hashlib.file_digest(source, "sha256").hexdigest()  # type: ignore[call-overload]
    return Stored(path, size, digest, socket.gethostname(), node_local_reason)
