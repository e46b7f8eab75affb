"""Stores bytes of any length in Redis, cut up so that no one command blocks the server."""

from collections.abc import Iterable, Iterator, Sequence

from more_itertools import constrained_batches

from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.values.units import MB
from tasks_pkg.store.connection.client import RedisClient, decoded
from tasks_pkg.store.keys import Key

CHUNK = 1 * MB
_COMMAND_OVERHEAD = 1000
"""Each write counts as so many more bytes, which bounds the commands in one round trip."""

_Write = tuple[str, str, str, bytes]
"""An HSET command."""


class Chunks:
    """Named byte strings. Each is a hash of numbered chunks, and exists once its size is set."""

    def __init__(self, client: RedisClient, key: Key, noun: str) -> None:
        self._client = client
        self._key = key
        self._noun = noun

    def missing(self, names: Sequence[str]) -> list[str]:
        return [name for name, size in zip(names, self._sizes(names), strict=True) if size is None]

    def size(self, names: Sequence[str]) -> int:
        return sum(int(size or 0) for size in self._sizes(names))

    def names(self) -> list[str]:
        """Return every name. This scans all of the server's keys, and so is slow."""
        found = self._client.call(lambda redis: set(redis.scan_iter(self._key("*"), 10_000)))
        return [key.removeprefix(self._key("")) for key in decoded(found)]

    def write(self, name: str, size: int, blocks: Iterable[bytes]) -> None:
        self._send(size, self._writes(name, blocks))

    def write_many(self, size: int, items: Iterable[tuple[str, bytes]]) -> None:
        self._send(size, (write for name, data in items for write in self._writes(name, [data])))

    def read(self, name: str, start: int = 0) -> Iterator[bytes]:
        index, skip = divmod(start, CHUNK)
        while True:
            size, chunk = self._read_chunk(name, index)
            if size is None:
                raise FileUnavailable(f"The pool's Redis no longer has {self._noun} {name}.")
            yield (chunk or b"")[skip:]
            index, skip = index + 1, 0
            if index * CHUNK >= int(size):
                return

    def get(self, name: str) -> bytes:
        return b"".join(self.read(name))

    def delete(self, name: str) -> None:
        self._client.bulk.call(lambda redis: redis.unlink(self._key(name)))

    def _sizes(self, names: Sequence[str]) -> list[bytes | None]:
        return self._client.bulk.pipeline([("HGET", self._key(name), "size") for name in names])

    def _read_chunk(self, name: str, index: int) -> list[bytes | None]:
        return self._client.bulk.call(
            lambda redis: list(redis.hmget(self._key(name), "size", index))
        )

    def _writes(self, name: str, blocks: Iterable[bytes]) -> Iterator[_Write]:
        key, size, rest = self._key(name), 0, b""
        for block in blocks:
            data = rest + block
            end = len(data) - len(data) % CHUNK
            for start in range(0, end, CHUNK):
                yield "HSET", key, str((size + start) // CHUNK), data[start : start + CHUNK]
            size, rest = size + end, data[end:]
        if rest:
            yield "HSET", key, str(size // CHUNK), rest
        yield "HSET", key, "size", b"%d" % (size + len(rest))

    def _send(self, size: int, writes: Iterable[_Write]) -> None:
        self._client.require_memory(size)
        for page in constrained_batches(
            writes, CHUNK, get_len=lambda write: len(write[-1]) + _COMMAND_OVERHEAD, strict=False
        ):
            self._client.bulk.pipeline(page)
