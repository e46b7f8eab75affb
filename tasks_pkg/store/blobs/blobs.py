"""Stores code and arguments by the SHA-256 of their content.

A large blob goes to the pool's file server, unless a worker is too old to fetch it from there.
"""

import hashlib
import io
import itertools
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from cachetools import LRUCache, TTLCache, cached
from more_itertools import chunked, constrained_batches

from tasks_pkg.files.hashing_reader import HashingReader
from tasks_pkg.files.parallel import in_parallel
from tasks_pkg.files.progress import Meter, OnProgress
from tasks_pkg.files.served.client import FileServer
from tasks_pkg.files.served.listing import ServerListing
from tasks_pkg.model.codec import decode
from tasks_pkg.model.environment import Environment
from tasks_pkg.model.errors import FileUnavailable, PoolFull, PoolUnreachable
from tasks_pkg.model.record import Stored
from tasks_pkg.model.values.units import KB, MB
from tasks_pkg.store import keys
from tasks_pkg.store.blobs.chunks import Chunks
from tasks_pkg.store.connection.client import PAGE, RedisClient
from tasks_pkg.store.scripting.script import Script, new_token

Kind = Literal["blobs", "snapshots"]
"""A snapshot's blob is its manifest. If that is present, so are the blobs of its files.

A manifest is never forwarded. A `prune` that could not read one would delete those blobs.
"""

LARGE = 64 * KB
"""A smaller blob stays in Redis, where thousands share a round trip and a sync to disk."""
_PAGE_BYTES = 8 * MB

_LAST_USED = {"blobs": keys.blobs_last_used(), "snapshots": keys.snapshots_last_used()}

_recent_notes: TTLCache[tuple[str, str], bool] = TTLCache(maxsize=1000, ttl=30)
"""The pool and the digest of each note that was stored so lately that it must still be there."""
_recently_found: TTLCache[str, bool] = TTLCache(maxsize=100_000, ttl=5)
"""The URLs of forwarded blobs that a loop of submissions need not look for again each time."""
_recent_lock = threading.Lock()


class UseBlobs(Script, frozen=True):
    index: str
    names: Sequence[str]


class PruneBlobs(Script, frozen=True):
    index: str
    names: Sequence[str]
    unused_since: float


class Blobs(Chunks):
    """Content that jobs refer to. It is pruned once none does, unless it was wanted lately."""

    def __init__(self, client: RedisClient, server: FileServer) -> None:
        super().__init__(client, server, keys.blob, "blob")

    def use(self, names: Sequence[str], kind: Kind = "blobs") -> list[str]:
        """Keep blobs from being pruned before a job refers to them, and return the missing ones.

        Forwarded blobs are copied back to Redis if a worker is too old to use the file server.
        """
        outside = [
            name.decode()
            for page in chunked(names, PAGE)
            for name in self._client.run(UseBlobs(_LAST_USED[kind], page))
        ]
        forwarded = self.forwarded(outside) if outside and self._server.pool.listing() else {}
        lost = self._look_for_lost(forwarded)
        self._client.pipeline([("HDEL", self._key(name), "stored") for name in lost])
        present = {name: file for name, file in forwarded.items() if name not in lost}
        if present and self._server.pool.has_older_workers(without_file_store=False):
            for name, file in present.items():
                self.write(name, file.size, self._read_forwarded(name, 0))
        return [name for name in outside if name not in present]

    def last_used(self, kind: Kind) -> dict[str, float]:
        return self._client.scores(_LAST_USED[kind])

    def prune(self, names: Sequence[str], kind: Kind, unused_since: float) -> None:
        """Remove these blobs, except any that have been wanted since a moment."""
        for page in chunked(names, PAGE):
            self._client.run(PruneBlobs(_LAST_USED[kind], page, unused_since))

    def put_missing(
        self, items: Mapping[str, bytes], on_progress: OnProgress | None = None
    ) -> None:
        if missing := self.use(list(items)):
            size = sum(len(items[name]) for name in missing)
            self.put(size, ((name, items[name]) for name in missing), on_progress)

    def put(
        self, size: int, items: Iterable[tuple[str, bytes]], on_progress: OnProgress | None = None
    ) -> None:
        """Store blobs that `use` has found missing. Redis takes any that the file server cannot."""
        listing = self._server.pool.listing() if size >= LARGE else None
        if listing is None or self._server.pool.has_older_workers(without_file_store=False):
            self.write_many(size, items, on_progress)
            return
        meter = Meter(size, on_progress)

        def is_left(item: tuple[str, bytes]) -> bool:
            return not self._put_on_server(listing, *item, meter)

        pages = constrained_batches(
            items, _PAGE_BYTES, get_len=lambda item: len(item[1]), strict=False
        )
        for page in pages:
            large = [item for item in page if len(item[1]) >= LARGE]
            rest = [item for item in page if len(item[1]) < LARGE]
            rest += itertools.compress(large, list(in_parallel(is_left, large)))
            self.write_many(size := sum(len(data) for _, data in rest), rest)
            meter.advance(size)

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
        """Store optional data that is the same for many jobs, such as a list of packages.

        Return its name, or None if Redis has no room for it.
        """
        digest = hashlib.sha256(data).hexdigest()
        note = self._client.address.url, digest
        with _recent_lock:
            if note in _recent_notes:
                return digest
        try:
            if self.use([digest]):
                self.write(digest, len(data), [data])
        except PoolFull:
            return None
        with _recent_lock:
            _recent_notes[note] = True
        return digest

    def _look_for_lost(self, forwarded: dict[str, Stored]) -> set[str]:
        """Return the forwarded blobs whose files someone has deleted."""
        with _recent_lock:
            in_doubt = {
                name: stored
                for name, stored in forwarded.items()
                if stored.url not in _recently_found
            }
        lost = self._lost(in_doubt)
        with _recent_lock:
            _recently_found.update({in_doubt[name].url: True for name in in_doubt.keys() - lost})
        return lost

    def _put_on_server(self, listing: ServerListing, name: str, data: bytes, meter: Meter) -> bool:
        """Return whether the file server has taken a blob."""
        reader = HashingReader(io.BytesIO(data), len(data), meter.advance)
        try:
            file = self._server.write(listing, name_on_server("blobs", name), reader)
        except PoolUnreachable:
            raise
        except OSError:
            return False
        self.forward(name, file, is_move=False)
        return True


def name_on_server(folder: str, name: str) -> str:
    """Return a new name for the file of a byte string. An earlier one may be in the trash."""
    token = new_token()
    return f"{folder}/{token[:2]}/{token}-{name.rpartition('/')[2]}"
