"""Uploads an attempt's files to the file store or to Redis, or else keeps them on the node."""

import contextlib
import hashlib
import io
import os
import re
import socket
import time
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from tasks_pkg.files import disk
from tasks_pkg.files.hashing_reader import HashingReader
from tasks_pkg.files.parallel import in_parallel
from tasks_pkg.files.served.client import FileServer
from tasks_pkg.files.served.directory import Unreachable
from tasks_pkg.files.served.listing import ServerListing
from tasks_pkg.files.store import IN_REDIS, RedisChunks, describe_error
from tasks_pkg.files.time_limits import TimeLimit
from tasks_pkg.files.urls import write_at
from tasks_pkg.model.errors import FileUnavailable, PoolFull, PoolUnreachable
from tasks_pkg.model.places.address import redact
from tasks_pkg.model.record import Stored
from tasks_pkg.model.values.units import show_size
from tasks_pkg.settings import Settings

KEPT = "kept"
"""The folder in a node's home for the files that could not be uploaded."""

_MAX_NAME_LENGTH = 100

_Destination = str | ServerListing | None
"""The worker's own file store, the pool's file server, or None for the pool's Redis."""


class Uploads:
    """Uploads one kind of an attempt's output, such as its files or its log.

    Each upload gets a name that starts with `prefix` and is never used again. At most `limit` bytes
    of them are kept in Redis.
    """

    def __init__(
        self,
        chunks: RedisChunks,
        server: FileServer,
        settings: Settings,
        prefix: str,
        limit: int,
        time_limit: TimeLimit,
    ) -> None:
        self._time_limit = time_limit
        self._chunks = chunks
        self._server = server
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
        for_everyone: bool = False,
        replaces: Stored | None = None,
        allow_local_fallback: bool = True,
        is_final: bool = False,
    ) -> Stored:
        """Store the next `size` bytes of `source`, and return a reference to them.

        They go to the worker's file store, or else to the pool's file server, or else to Redis.

        - `for_everyone` prefers Redis to a file store that some machines may not reach.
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
        destinations = self._destinations(for_everyone=for_everyone)
        has_redis = None in destinations
        while destinations:
            destination, reader = destinations.pop(0), HashingReader(source, size)
            try:
                if destination is None:
                    return self._put_in_redis(reader, name, replaces)
                return self._put_in_file_store(destination, name, reader)
            except PoolUnreachable:
                raise
            except Unreachable:
                if not has_redis:
                    destinations.append(None)
            except Exception as error:  # noqa: BLE001 - each fsspec backend has errors of its own
                reason = describe_error(error)
                if destination:
                    reason = f"the file store {_describe(destination)} failed ({reason})"
            source.seek(start)
        if not allow_local_fallback:
            raise FileUnavailable(f"It could not be stored: {reason}.")
        return self._keep_on_node(source, size, name, reason, is_final=is_final)

    def put_small(self, contents: Mapping[str, bytes]) -> dict[str, Stored]:
        """Store small files by their paths, in few round trips, and return those that were stored.

        Give any other to `put`, which has a fallback and says what went wrong.
        """
        named = {path: self._unique_name(os.path.basename(path)) for path in contents}
        if not contents:
            return {}
        destination = self._destinations(for_everyone=False)[0]
        if destination is None or (
            isinstance(destination, ServerListing) and self._server.pool.reachability.problem
        ):
            stored = self._put_small_in_redis({named[path]: contents[path] for path in named})
            return dict(zip(named, stored, strict=False))

        def put_one(path: str) -> Stored | None:
            reader = HashingReader(io.BytesIO(contents[path]), len(contents[path]))
            with contextlib.suppress(Exception):
                return self._put_in_file_store(destination, named[path], reader)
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

    def _destinations(self, *, for_everyone: bool) -> list[_Destination]:
        """Return the places to try, in order."""
        own, pool = self._settings.files, self._server.pool
        listing = _server_for(self._settings, self._server)
        if listing is None:
            return [None, own] if own and for_everyone else [own]
        if pool.has_older_workers(without_file_store=not for_everyone):
            return [None, listing]
        return [listing, None] if for_everyone else [listing]

    def _put_in_file_store(
        self, store: str | ServerListing, name: str, reader: HashingReader
    ) -> Stored:
        def progress() -> object:
            """Do not blame the file store for the time in which the whole pool is out of reach."""
            return time.monotonic() if self._server.pool.is_awaited else reader.size

        with contextlib.closing(reader):
            return self._time_limit(lambda: put_in(store, self._server, name, reader), progress)

    def _require_room_in_redis(self, size: int, freed: int = 0) -> None:
        """Raise `PoolFull` if this many bytes would exceed the attempt's limit or the pool's."""
        listing = self._server.pool.listing()
        lack = "cannot use the pool's file server" if listing else "has no JOBYARD_FILES"
        if self._bytes_in_redis - freed + size > self._redis_limit:
            limit = show_size(self._redis_limit)
            raise PoolFull(f"the worker {lack}, and Redis takes only {limit}")
        total = (listing or self._settings).redis_total_limit
        if self._chunks.used_memory() - freed + size > total:
            raise PoolFull(
                f"the worker {lack}, and the pool's Redis takes no files beyond "
                f"{show_size(total)} in all (JOBYARD_REDIS_TOTAL_LIMIT)"
            )

    def _put_in_redis(self, reader: HashingReader, name: str, replaces: Stored | None) -> Stored:
        """Write an upload to Redis, or raise `PoolFull` if it would exceed the limit."""
        freed = self._size_in_redis(replaces) if replaces else 0
        self._require_room_in_redis(reader.expected_size, freed)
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
        try:
            self._require_room_in_redis(size)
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
        return _put_at(path, HashingReader(source, size), node_local_reason=reason)

    def _size_in_redis(self, stored: Stored) -> int:
        """Return how much a file counts against the limit. Only this object's uploads count."""
        return stored.size if stored.url.startswith(IN_REDIS + self._prefix) else 0


def put_in(
    store: str | ServerListing, server: FileServer, name: str, reader: HashingReader
) -> Stored:
    """Write a new file under a folder or an fsspec URL, or on the pool's file server."""
    if isinstance(store, ServerListing):
        return server.write(store, name, reader)
    return _put_at(f"{store.rstrip('/')}/{name}", reader)


def _server_for(settings: Settings, server: FileServer) -> ServerListing | None:
    """Return the pool's file server, unless it has none or a worker has a file store of its own."""
    listing = server.pool.listing()
    own_folder = settings.files, socket.gethostname()
    is_its_folder = listing and (listing.folder, listing.host) == own_folder
    return listing if is_its_folder or not settings.files else None


def _describe(store: str | ServerListing) -> str:
    return f"{store.folder} on {store.host}" if isinstance(store, ServerListing) else redact(store)


def _put_at(url: str, reader: HashingReader, node_local_reason: str | None = None) -> Stored:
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
