"""Stores bytes of any length in Redis, cut up so that no one command blocks the server.

Redis may instead have only a reference to a file that has the bytes. They are then *forwarded*.
"""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from more_itertools import chunked, partition

from tasks_pkg.files.progress import Meter, OnProgress
from tasks_pkg.files.served.client import FileServer
from tasks_pkg.files.store import FileStore
from tasks_pkg.model.codec import decode, encode
from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.record import Stored
from tasks_pkg.model.values.units import MB
from tasks_pkg.store.connection.client import PAGE, Command, RedisClient, decoded
from tasks_pkg.store.keys import Key
from tasks_pkg.store.scripting.script import Script

_T = TypeVar("_T")

CHUNK = 1 * MB
_LARGEST_PAGE = 8 * CHUNK
"""Redis holds a page of replies in its memory until the client has taken them."""
_SECONDS_PER_PAGE = 1


class DeleteChunks(Script, frozen=True):
    keys: Sequence[str]


class ForwardChunks(Script, frozen=True):
    key: str
    file: bytes
    is_move: bool


class _Write(NamedTuple):
    command: Command
    size: int
    follows_chunks: bool = False
    """Whether it makes a value exist whose earlier chunks must all have been accepted first."""


class _Read(NamedTuple):
    """Names one chunk of the byte string that is `position`-th among those asked for."""

    position: int
    name: str
    number: int
    size: int


class Chunks:
    """Named byte strings. Each is a hash of numbered chunks, and exists once its size is set."""

    def __init__(self, client: RedisClient, server: FileServer, key: Key, noun: str) -> None:
        self._client = client
        self._server = server
        self._key = key
        self._noun = noun

    def missing(self, names: Sequence[str]) -> list[str]:
        """Return the names that Redis does not know, or whose files are known to have gone."""
        places = self._places(names)
        lost = self._lost({name: at for name, at in places.items() if isinstance(at, Stored)})
        return [name for name in names if name not in places or name in lost]

    def forwarded(self, names: Sequence[str]) -> dict[str, Stored]:
        """Return the file of each of these whose bytes are not in Redis."""
        return {name: at for name, at in self._places(names).items() if isinstance(at, Stored)}

    def forward(self, name: str, file: Stored, *, is_move: bool) -> None:
        """Record that a file has these bytes. If it `is_move`, drop those that are in Redis."""
        self._client.run(ForwardChunks(self._key(name), encode(file), is_move))

    def used_memory(self) -> int:
        return int(self._client.call(lambda redis: redis.info("memory"))["used_memory"])

    def size(self, names: Sequence[str]) -> int:
        return sum(self.sizes(names).values())

    def size_in_redis(self, names: Sequence[str]) -> int:
        return sum(self.sizes_in_redis(names).values())

    def sizes_in_redis(self, names: Sequence[str]) -> dict[str, int]:
        """Return the size of each of these that exists and is not forwarded."""
        return {name: at for name, at in self._places(names).items() if isinstance(at, int)}

    def sizes(self, names: Sequence[str]) -> dict[str, int]:
        """Return the size of each of these that exists."""
        places = self._places(names)
        return {name: at.size if isinstance(at, Stored) else at for name, at in places.items()}

    def names(self) -> list[str]:
        """Return every name. This scans all of the server's keys, and so is slow."""
        found = self._client.call(lambda redis: set(redis.scan_iter(self._key("*"), 10_000)))
        return [key.removeprefix(self._key("")) for key in decoded(found)]

    def write(self, name: str, size: int, blocks: Iterable[bytes]) -> None:
        self._send(size, self._writes(name, blocks), None)

    def write_many(
        self, size: int, items: Iterable[tuple[str, bytes]], on_progress: OnProgress | None = None
    ) -> None:
        writes = (write for name, data in items for write in self._writes(name, [data]))
        self._send(size, writes, on_progress)

    def read(self, name: str, start: int = 0) -> Iterator[bytes]:
        first, skip = divmod(start, CHUNK)
        [(size, chunk)] = self._client.bulk.pipeline([self._command(name, first)])
        if size is None:
            yield from self._read_forwarded(name, start)
            return
        yield (chunk or b"")[skip:]
        rest = itertools.islice(_reads(0, name, int(size)), first + 1, None)
        yield from self._blocks(self._fetch(rest))

    def read_many(self, items: Iterable[tuple[str, int]]) -> Iterator[Iterator[bytes]]:
        """Take names with their sizes, and yield the blocks of each, to be used before the next.

        Many share a round trip. The blocks of a missing one raise, and the rest can still be read.
        """
        reads = (read for position, item in enumerate(items) for read in _reads(position, *item))
        for _, fetched in itertools.groupby(self._fetch(reads), lambda pair: pair[0].position):
            yield self._blocks(fetched)

    def get(self, name: str) -> bytes:
        return b"".join(self.read(name))

    def delete(self, *names: str) -> None:
        """Delete these. The files of those that are forwarded go to the trash."""
        for page in chunked(names, PAGE):
            self._client.bulk.run(DeleteChunks([self._key(name) for name in page]))

    def _places(self, names: Sequence[str]) -> dict[str, int | Stored]:
        """Return the size of each of these that is in Redis, and the file of each forwarded one."""
        commands: list[Command] = [("HMGET", self._key(name), "size", "stored") for name in names]
        return {
            name: int(size) if size else decode(file, Stored)
            for name, (size, file) in zip(names, self._client.bulk.pipeline(commands), strict=True)
            if size or file
        }

    def _lost(self, forwarded: dict[str, Stored]) -> set[str]:
        if not forwarded:
            return set()
        answers = FileStore(self, self._server).has_many(list(forwarded.values()))
        return {name for name, has in zip(forwarded, answers, strict=True) if has is False}

    def _read_forwarded(self, name: str, start: int) -> Iterator[bytes]:
        file = self._client.call(lambda redis: redis.hget(self._key(name), "stored"))
        if file is None:
            raise FileUnavailable(f"The pool's Redis no longer has {self._noun} {name}.")
        return FileStore(self, self._server).read(decode(file, Stored), start)

    def _command(self, name: str, number: int) -> Command:
        return "HMGET", self._key(name), "size", number

    def _fetch(self, reads: Iterable[_Read]) -> Iterator[tuple[_Read, bytes | None]]:
        """Yield each read with its chunk, or with None if the byte string is missing."""
        for page in _pages(reads, lambda read: read.size):
            commands = [self._command(read.name, read.number) for read in page]
            for read, (size, chunk) in zip(page, self._client.bulk.pipeline(commands), strict=True):
                yield read, None if size is None else chunk or b""

    def _blocks(self, fetched: Iterable[tuple[_Read, bytes | None]]) -> Iterator[bytes]:
        for read, chunk in fetched:
            if chunk is None:
                yield from self._read_forwarded(read.name, read.number * CHUNK)
                return
            yield chunk

    def _writes(self, name: str, blocks: Iterable[bytes]) -> Iterator[_Write]:
        key, size, rest = self._key(name), 0, b""
        for block in blocks:
            data = rest + block
            end = len(data) - len(data) % CHUNK
            for start in range(0, end, CHUNK):
                chunk = data[start : start + CHUNK]
                yield _Write(("HSET", key, (size + start) // CHUNK, chunk), CHUNK)
            size, rest = size + end, data[end:]
        last_chunk = (size // CHUNK, rest) if rest else ()
        yield _Write(("HSET", key, *last_chunk, "size", size + len(rest)), len(rest), size > 0)

    def _send(self, size: int, writes: Iterable[_Write], on_progress: OnProgress | None) -> None:
        self._client.require_memory(size)
        meter = Meter(size, on_progress)
        for page in _pages(writes, lambda write: write.size):
            for writes_of_step in partition(lambda write: write.follows_chunks, page):
                self._client.bulk.pipeline([write.command for write in writes_of_step])
            meter.advance(sum(write.size for write in page))


def _reads(position: int, name: str, size: int) -> Iterator[_Read]:
    """Yield a read for each chunk. An empty byte string gets one too, to see that it exists."""
    for number, start in enumerate(range(0, max(size, 1), CHUNK)):
        yield _Read(position, name, number, min(CHUNK, size - start))


def _pages(items: Iterable[_T], size_of: Callable[[_T], int]) -> Iterator[list[_T]]:
    """Group items into round trips, each as large as the last one's speed allows for a second.

    So a fast link is kept busy, and a slow one shows its progress and repeats little after a fault.
    """
    page: list[_T] = []
    size, limit = 0, float(CHUNK)
    for item in items:
        if page and (len(page) == PAGE or size + size_of(item) > limit):
            began = time.monotonic()
            yield page
            speed = size / max(time.monotonic() - began, 1e-6)
            limit = min(max(speed * _SECONDS_PER_PAGE, CHUNK), _LARGEST_PAGE)
            page, size = [], 0
        page.append(item)
        size += size_of(item)
    if page:
        yield page
