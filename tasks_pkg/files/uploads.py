"""Uploads an attempt's files to the file store or to Redis, or else keeps them on the node."""

import contextlib
import hashlib
import io
import os
import re
import socket
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from tasks_pkg.files import disk
from tasks_pkg.files.parallel import in_parallel
from tasks_pkg.files.store import IN_REDIS, RedisChunks, describe_error
from tasks_pkg.files.time_limits import Stalled, TimeLimit, within
from tasks_pkg.files.urls import BLOCK, locate, write_at
from tasks_pkg.model.errors import FileUnavailable, PoolFull, PoolUnreachable
from tasks_pkg.model.record import Stored
from tasks_pkg.model.values.address import redact
from tasks_pkg.model.values.units import show_size
from tasks_pkg.settings import Settings

KEPT = "kept"
"""The folder in a node's home for the files that could not be uploaded."""

_MAX_NAME_LENGTH = 100
_PROBE_SECONDS = 20
_PROBE_CONTENT = b"probe"


class _HashingReader:
    """Yields up to `expected_size` bytes of a file in blocks, and measures and hashes them.

    The job may still be writing the file, so only what was actually read can be described.
    """

    def __init__(self, source: BinaryIO, expected_size: int) -> None:
        self._source = source
        self.expected_size = expected_size
        self.size = 0
        self.hasher = hashlib.sha256()
        self._lock = threading.Lock()
        self._is_closed = False

    def __iter__(self) -> Iterator[bytes]:
        while block := self._read():
            self.size += len(block)
            self.hasher.update(block)
            yield block

    def close(self) -> None:
        """Leave the source alone from now on. An upload that was given up may yet wake up."""
        with self._lock:
            self._is_closed = True

    def _read(self) -> bytes:
        with self._lock:
            if self._is_closed:
                raise Stalled
            return self._source.read(min(BLOCK, self.expected_size - self.size))


class Uploads:
    """Uploads one kind of an attempt's output, such as its files or its log.

    Each upload gets a name that starts with `prefix` and is never used again. At most `limit` bytes
    of them are kept in Redis.
    """

    def __init__(
        self,
        chunks: RedisChunks,
        settings: Settings,
        prefix: str,
        limit: int,
        time_limit: TimeLimit,
    ) -> None:
        self._time_limit = time_limit
        self._chunks = chunks
        self._settings = settings
        self._prefix = prefix
        self._redis_limit = limit
        self._upload_count = 0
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
        """Store the next `size` bytes of `source`, and return a reference to them.

        They go to the file store if the worker has one, and otherwise to Redis.

        - `to_redis` tries Redis first, even if there is a file store.
        - `replaces` is an upload that is about to be deleted, so it does not count against the
          limit in Redis.
        - `allow_local_fallback` keeps the bytes on this node if the upload fails. Without it, a
          failure raises `FileUnavailable`.
        - `is_final` says that the bytes are the whole of a file that nothing will write to again,
          so that the fallback can be a hard link.
        """
        name = self._unique_name(name)
        start = source.tell()
        reason = ""
        for file_store in self._destinations(to_redis):
            reader = _HashingReader(source, size)
            try:
                if file_store is None:
                    return self._put_in_redis(reader, name, replaces)
                return self._put_in_file_store(f"{file_store.rstrip('/')}/{name}", reader)
            except PoolUnreachable:
                raise
            except Exception as error:  # noqa: BLE001 - each fsspec backend has errors of its own
                reason = describe_error(error)
                if file_store:
                    reason = f"the file store {redact(file_store)} failed ({reason})"
                source.seek(start)
        if not allow_local_fallback:
            raise FileUnavailable(f"It could not be stored: {reason}.")
        return self._keep_on_node(source, size, name, reason, is_final=is_final)

    def put_small(self, contents: Mapping[str, bytes]) -> dict[str, Stored]:
        """Store small files by their paths, in few round trips, and return those that were stored.

        Give any other to `put`, which has a fallback and says what went wrong.
        """
        named = {path: self._unique_name(os.path.basename(path)) for path in contents}
        if not (file_store := self._settings.files):
            stored = self._put_small_in_redis({named[path]: contents[path] for path in named})
            return dict(zip(named, stored, strict=False))

        def put_one(path: str) -> Stored | None:
            reader = _HashingReader(io.BytesIO(contents[path]), len(contents[path]))
            with contextlib.suppress(Exception):
                return self._put_in_file_store(f"{file_store.rstrip('/')}/{named[path]}", reader)
            return None

        found = zip(named, in_parallel(put_one, list(named)), strict=True)
        return {path: file for path, file in found if file}

    def forget(self, stored: Stored) -> None:
        """Stop counting an upload against the limit in Redis, because it has been deleted."""
        self._bytes_in_redis -= self._size_in_redis(stored)

    def _unique_name(self, name: str) -> str:
        """Return a new name for an upload, which ends with a form of `name` that suits a URL."""
        self._upload_count += 1
        safe_name = re.sub(r"[^A-Za-z0-9._-]", "_", name)
        return f"{self._prefix}-{self._upload_count}-{safe_name[-_MAX_NAME_LENGTH:]}"

    def _destinations(self, to_redis: bool) -> list[str | None]:
        """Return the file stores to try, in order. None stands for the pool's Redis."""
        file_store = self._settings.files
        if not file_store:
            return [None]
        return [None, file_store] if to_redis else [file_store]

    def _put_in_file_store(self, url: str, reader: _HashingReader) -> Stored:
        with contextlib.closing(reader):
            return self._time_limit(lambda: _put_at(url, reader), lambda: reader.size)

    def _put_in_redis(self, reader: _HashingReader, name: str, replaces: Stored | None) -> Stored:
        """Write an upload to Redis, or raise `PoolFull` if it would exceed the limit."""
        freed = self._size_in_redis(replaces) if replaces else 0
        if self._bytes_in_redis - freed + reader.expected_size > self._redis_limit:
            limit = show_size(self._redis_limit)
            raise PoolFull(f"the worker has no JOBYARD_FILES, and Redis takes only {limit}")
        try:
            self._chunks.write(name, reader.expected_size, reader)
        except (PoolFull, OSError):
            self._chunks.delete(name)
            raise
        self._bytes_in_redis += reader.size
        return Stored(IN_REDIS + name, reader.size, reader.hasher.hexdigest())

    def _put_small_in_redis(self, contents: Mapping[str, bytes]) -> list[Stored]:
        """Write all of these uploads to Redis, or none."""
        size = sum(map(len, contents.values()))
        if not contents or self._bytes_in_redis + size > self._redis_limit:
            return []
        try:
            self._chunks.write_many(size, contents.items())
        except PoolFull:
            self._chunks.delete(*contents)
            return []
        self._bytes_in_redis += size
        return [
            Stored(IN_REDIS + name, len(data), hashlib.sha256(data).hexdigest())
            for name, data in contents.items()
        ]

    def _keep_on_node(
        self, source: BinaryIO, size: int, name: str, reason: str, *, is_final: bool
    ) -> Stored:
        """Keep an upload on this node's disk. `reason` says why it could not go elsewhere."""
        path = str(self._settings.home / KEPT / name)
        if is_final:
            with contextlib.suppress(OSError):
                return _link_at(path, source, size, reason)
            source.seek(0)
        return _put_at(path, _HashingReader(source, size), node_local_reason=reason)

    def _size_in_redis(self, stored: Stored) -> int:
        """Return how much a file counts against the limit. Only this object's uploads count."""
        return stored.size if stored.url.startswith(IN_REDIS + self._prefix) else 0


def probe(store: str) -> str | None:
    """Write, read and delete a small file in a file store. Return what went wrong, or None."""
    url = f"{store.rstrip('/')}/probe-{os.urandom(6).hex()}"

    def write_and_read() -> bytes:
        _put_at(url, _HashingReader(io.BytesIO(_PROBE_CONTENT), len(_PROBE_CONTENT)))
        filesystem, path = locate(url)
        data: bytes = filesystem.cat_file(path)
        filesystem.rm_file(path)
        return data

    try:
        data = within(_PROBE_SECONDS)(write_and_read)
    except Exception as error:  # noqa: BLE001 - each fsspec backend has errors of its own
        return describe_error(error)
    return None if data == _PROBE_CONTENT else "a test file was read back with different content"


def _put_at(url: str, reader: _HashingReader, node_local_reason: str | None = None) -> Stored:
    node = write_at(url, reader.expected_size, reader)
    return Stored(url, reader.size, reader.hasher.hexdigest(), node, node_local_reason)


def _link_at(path: str, source: BinaryIO, size: int, node_local_reason: str) -> Stored:
    """Keep a file by making a hard link to it, which needs no space on a disk that may be full."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    digest = hashlib.file_digest(source, "sha256").hexdigest()  # type: ignore[call-overload]
    # This comes last, because copying to `path` after a failure would truncate a linked source.
    os.link(source.name, path)
    with contextlib.suppress(OSError):
        disk.sync(Path(path))
    return Stored(path, size, digest, socket.gethostname(), node_local_reason)
