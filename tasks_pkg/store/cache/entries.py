"""The cache's entries."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, field

from tasks_pkg.model.codec import decode
from tasks_pkg.model.record import JobFile, Stored
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.units import counted, show_duration
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.keys import key

_PAGE = 500


class Entry(Struct, frozen=True):
    job: str
    code: str
    """The snapshot that it ran in; empty under a `version`."""
    hits: int
    reads: str | None = None
    """The blob that says what it read there."""
    files: tuple[str, ...] = ()
    stored: str | None = None

    def references(self) -> dict[str, Stored]:
        """What a hit needs from the file store."""
        contents = [decode(file, JobFile).content for file in self.files]
        contents += [decode(self.stored, Stored)] if self.stored else []
        return {each.url: each for each in contents if each}


class CacheBucket(Struct, frozen=True):
    """All that is known under one key."""

    entries: tuple[Entry, ...] = ()
    in_flight: tuple[str, ...] = field(default=(), name="flying")
    """The code of the jobs in flight."""
    latest: Status | None = None
    """The status of the last job that had this key, unless it was a hit or made an entry."""


class CacheDecision(Struct, frozen=True, omit_defaults=True):
    """What lua/include/cache.lua needs to know about a job and cannot work out."""

    key: str | None = None
    accept: str | None = None
    rejected: dict[str, bool] | None = None
    alike: tuple[str, ...] = ()
    miss: str | None = None


class Savings(NamedTuple):
    entries: int
    hits: int
    seconds: float

    def __str__(self) -> str:
        entries = f"{self.entries:,} {'entry' if self.entries == 1 else 'entries'}"
        return f"{entries}; {counted(self.hits, 'hit')} saved {show_duration(self.seconds)}."


class Entries:
    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def buckets(self, keys: Sequence[str]) -> list[CacheBucket]:
        pages = (keys[at : at + _PAGE] for at in range(0, len(keys), _PAGE))
        return [
            decode(each, CacheBucket)
            for page in pages
            for each in self._client.run("read_cache", *page)
        ]

    def jobs(self, limit: int | None = None) -> list[str]:
        """The jobs that have entries, newest first."""
        found = self._client.call(
            lambda client: client.zrevrange(key("entries"), 0, (limit or 0) - 1)
        )
        return [job.decode() for job in found]

    def family(self, name: str, before: float, limit: int) -> list[str]:
        """The last jobs of this function or script that were entered, of those before a rank."""
        found = self._client.call(
            lambda client: client.zrevrangebyscore(key("family", name), f"({before}", 0, 0, limit)
        )
        return [job.decode() for job in found]

    def forget(self, jobs: Sequence[str]) -> int:
        pages = (jobs[at : at + _PAGE] for at in range(0, len(jobs), _PAGE))
        return sum(self._client.run("forget", *page) for page in pages)

    def savings(self) -> Savings:
        count, (hits, milliseconds) = self._client.read_together(
            ("ZCARD", key("entries")), ("HMGET", key("savings"), "hits", "milliseconds")
        )
        return Savings(count, int(hits or 0), int(milliseconds or 0) / 1000)
