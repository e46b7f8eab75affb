"""Stores code and arguments by the SHA-256 of their content."""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from typing import Literal

from cachetools import LRUCache, TTLCache, cached
from more_itertools import chunked

from tasks_pkg.files.progress import OnProgress
from tasks_pkg.model.codec import decode
from tasks_pkg.model.environment import Environment
from tasks_pkg.model.errors import FileUnavailable, PoolFull
from tasks_pkg.store import keys
from tasks_pkg.store.blobs.chunks import Chunks
from tasks_pkg.store.connection.client import PAGE, RedisClient
from tasks_pkg.store.scripting.script import Script

Kind = Literal["blobs", "snapshots"]
"""A snapshot's blob is its manifest. If that is present, so are the blobs of its files."""

_LAST_USED = {"blobs": keys.blobs_last_used(), "snapshots": keys.snapshots_last_used()}

_recent_notes: TTLCache[tuple[str, str], bool] = TTLCache(maxsize=1000, ttl=30)
"""The pool and the digest of each note that was stored so lately that it must still be there."""
_recent_notes_lock = threading.Lock()


class UseBlobs(Script, frozen=True):
    index: str
    names: Sequence[str]


class PruneBlobs(Script, frozen=True):
    index: str
    names: Sequence[str]
    unused_since: float


class Blobs(Chunks):
    """Content that jobs refer to. It is pruned once none does, unless it was wanted lately."""

    def __init__(self, client: RedisClient) -> None:
        super().__init__(client, keys.blob, "blob")

    def use(self, names: Sequence[str], kind: Kind = "blobs") -> list[str]:
        """Keep blobs from being pruned before a job refers to them, and return the missing ones."""
        return [
            name.decode()
            for page in chunked(names, PAGE)
            for name in self._client.run(UseBlobs(_LAST_USED[kind], page))
        ]

    def last_used(self, kind: Kind) -> dict[str, float]:
        return self._client.scores(_LAST_USED[kind])

    def prune(self, names: Sequence[str], kind: Kind, unused_since: float) -> None:
        """Remove these blobs, except any that have been wanted since a moment."""
        for page in chunked(names, PAGE):
            self._client.run(PruneBlobs(_LAST_USED[kind], page, unused_since))

    def put_missing(
        self,
        items: Mapping[str, bytes],
        kind: Kind = "blobs",
        on_progress: OnProgress | None = None,
    ) -> None:
        if missing := self.use(list(items), kind):
            size = sum(len(items[name]) for name in missing)
            self.write_many(size, ((name, items[name]) for name in missing), on_progress)

    @cached(LRUCache(32), key=lambda _self, name: name, lock=threading.Lock())
    def environment(self, name: str) -> Environment:
        """Return a stored environment. Its name is its digest, so it is read only once."""
        return decode(self.get(name), Environment)

    def find_environment(self, name: str) -> Environment | None:
        """Return a stored environment, or None if it is no longer in the pool."""
        try:
            return self.environment(name)
        except FileUnavailable:
            return None

    def put_note(self, data: bytes) -> str | None:
        """Store something optional that many jobs have alike, such as a list of packages.

        Return its name, or None if Redis has no room for it.
        """
        digest = hashlib.sha256(data).hexdigest()
        note = self._client.address.url, digest
        with _recent_notes_lock:
            if note in _recent_notes:
                return digest
        try:
            self.put_missing({digest: data})
        except PoolFull:
            return None
        with _recent_notes_lock:
            _recent_notes[note] = True
        return digest
