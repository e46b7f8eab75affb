"""Code and arguments, by the SHA-256 of their content."""

import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from tasks_pkg.model.errors import PoolFull
from tasks_pkg.store.blobs.chunks import Chunks
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.keys import key

_PAGE = 1000
_TRUSTED = 30
"""Seconds for which a note that has been put is taken to be there still."""

Kind = Literal["blobs", "snapshots"]
"""A snapshot is the manifest that vouches for the blobs of its files."""

_notes: dict[tuple[str, str], float] = {}


class Blobs(Chunks):
    def __init__(self, client: RedisClient) -> None:
        super().__init__(client, "blob")

    def use(self, names: Sequence[str], kind: Kind = "blobs") -> list[str]:
        """Keep these from being pruned before a job refers to them. Gives the missing ones."""
        replies = (self._client.run("use_blobs", kind, *page) for page in _pages(names))
        return [name.decode() for reply in replies for name in reply]

    def last_used(self, kind: Kind) -> dict[str, float]:
        found = self._client.bulk.call(
            lambda client: list(client.zscan_iter(key(kind), count=_PAGE))
        )
        return {name.decode(): at for name, at in found}

    def prune(self, names: Sequence[str], kind: Kind, unless_since: float) -> None:
        for page in _pages(names):
            self._client.run("prune_blobs", kind, unless_since, *page)

    def put_missing(self, items: Mapping[str, bytes], kind: Kind = "blobs") -> None:
        if missing := self.use(list(items), kind):
            size = sum(len(items[name]) for name in missing)
            self.write_many(size, ((name, items[name]) for name in missing))

    def put_note(self, data: bytes) -> str | None:
        """Store what most jobs have alike, and can do without. Gives its name if it fits."""
        digest = hashlib.sha256(data).hexdigest()
        place = self._client.address.url, digest
        if _notes.get(place, 0) < time.monotonic():
            try:
                self.put_missing({digest: data})
            except PoolFull:
                return None
            if len(_notes) > _PAGE:
                _notes.clear()
            _notes[place] = time.monotonic() + _TRUSTED
        return digest


def _pages(names: Sequence[str]) -> Iterator[Sequence[str]]:
    return (names[at : at + _PAGE] for at in range(0, len(names), _PAGE))
