"""Bytes of any length in Redis, cut up so that no one command holds the server up."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.values.units import MB
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.keys import key

CHUNK = 1 * MB


class Chunks:
    """Named byte strings. Each is a hash of numbered chunks, and exists once its size is set."""

    def __init__(self, client: RedisClient, kind: str) -> None:
        self._client = client
        self._kind = kind

    def missing(self, names: Sequence[str]) -> list[str]:
        sizes = self._each("hget", [(name, "size") for name in names])
        return [name for name, size in zip(names, sizes, strict=True) if size is None]

    def size(self, names: Sequence[str]) -> int:
        return sum(
            int(size or 0) for size in self._each("hget", [(name, "size") for name in names])
        )

    def names(self) -> list[str]:
        """It looks through every key of the server."""
        start = key(self._kind, "")
        found = self._client.call(lambda client: set(client.scan_iter(f"{start}*", 10_000)))
        return [name.decode().removeprefix(start) for name in found]

    def write(self, name: str, size: int, blocks: Iterable[bytes]) -> None:
        self._client.reserve(size)
        self._send(self._fields(name, blocks))

    def write_many(self, size: int, items: Iterable[tuple[str, bytes]]) -> None:
        self._client.reserve(size)
        self._send(field for name, data in items for field in self._fields(name, [data]))

    def read(self, name: str, start: int = 0) -> Iterator[bytes]:
        index, skip = divmod(start, CHUNK)
        while True:
            [(size, chunk)] = self._each("hmget", [(name, "size", index)])
            if size is None:
                raise FileUnavailable(f"The pool's Redis no longer has {self._kind} {name}.")
            yield (chunk or b"")[skip:]
            index, skip = index + 1, 0
            if index * CHUNK >= int(size):
                return

    def get(self, name: str) -> bytes:
        return b"".join(self.read(name))

    def delete(self, name: str) -> None:
        self._each("unlink", [(name,)])

    def _fields(self, name: str, blocks: Iterable[bytes]) -> Iterator[tuple[str, str, bytes]]:
        size, rest = 0, b""
        for block in blocks:
            data = rest + block
            whole = len(data) - len(data) % CHUNK
            for at in range(0, whole, CHUNK):
                yield name, str((size + at) // CHUNK), data[at : at + CHUNK]
            size, rest = size + whole, data[whole:]
        if rest:
            yield name, str(size // CHUNK), rest
        yield name, "size", b"%d" % (size + len(rest))

    def _send(self, fields: Iterable[tuple[str, str, bytes]]) -> None:
        waiting, size = [], 0
        for field in fields:
            waiting.append(field)
            size += len(field[2]) + 1000
            if size >= CHUNK:
                self._each("hset", waiting)
                waiting, size = [], 0
        self._each("hset", waiting)

    def _each(self, command: str, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        commands = [(command.upper(), key(self._kind, name), *args) for name, *args in calls]
        return self._client.bulk.each(commands)
