"""Reads and removes the cache's entries. hooks.lua makes and uses them."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from tasks_pkg.model.codec import decode
from tasks_pkg.model.record import JobFile, Stored
from tasks_pkg.model.states import Status
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient, decoded
from tasks_pkg.store.connection.paging import run_paged
from tasks_pkg.store.outputs.reader import Outputs
from tasks_pkg.store.scripting.script import Script


class CacheEntry(Struct, frozen=True):
    """A completed job whose result later jobs with the same key may share."""

    job: str
    code: str
    """The snapshot that it ran in. It is empty if the job has a `version`."""
    hits: int
    reads: str | None = None
    """The blob that lists what it read in that snapshot."""
    output: str = ""
    files: tuple[str, ...] = ()
    has_many_files: bool = False
    """Whether there were too many to list in `files`."""
    stored: str | None = None
    installed: str | None = None
    """The blob that lists all the packages that were installed where it ran."""


class CacheBucket(Struct, frozen=True):
    """All that is known under one cache key."""

    entries: tuple[CacheEntry, ...] = ()
    in_flight: tuple[str, ...] = ()
    """The snapshots of the jobs with this key that run or wait for a worker."""
    latest: Status | None = None
    """The status of the last job that had this key, unless it was a hit or made an entry."""


class OwnCurve(Struct, frozen=True):
    name: str
    summary: bytes
    points: bytes


class OwnCurves(Struct, frozen=True):
    """How a hit's curves differ from its source's, as outputs/own_curves.lua takes them."""

    curves: Sequence[OwnCurve]
    hidden: Sequence[str]
    """The source's curves that the hit does not have."""
    step: bytes | None

    @property
    def size(self) -> int:
        return sum(len(curve.points) for curve in self.curves)


class CacheDecision(Struct, frozen=True):
    """What a lookup found for a job, which hooks.lua cannot work out by itself."""

    key: str | None = None
    accept: str | None = None
    """The job whose entry fits."""
    rejected: dict[str, bool] | None = None
    """The jobs whose entries do not fit, as a Lua set."""
    alike: tuple[str, ...] = ()
    """The snapshots in flight that will probably give the same result."""
    miss: str | None = None
    """Why the nearest entry does not fit."""
    accepted_key: str | None = None
    """The key of the entry that fits, if that is not the job's own."""
    own_curves: OwnCurves | None = None
    """These were read from that entry's log, if the job has other metric patterns."""


class NewEntry(Struct, frozen=True):
    """The entry that a completed job makes, or the problem that keeps it out of the cache."""

    key: str | None = None
    reads: str | None = None
    problem: str | None = None


class Savings(NamedTuple):
    """How many entries the cache has, how often it was hit, and the running time that saved."""

    entries: int
    hits: int
    seconds: float


class ReadBuckets(Script, frozen=True):
    cache_keys: Sequence[str]


class ForgetEntries(Script, frozen=True):
    jobs: Sequence[str]


class Entries:
    """The pool's cache."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def buckets(self, cache_keys: Sequence[str]) -> list[CacheBucket]:
        texts = run_paged(self._client, ReadBuckets, cache_keys)
        return [decode(text, CacheBucket) for text in texts]

    def references(self, entry: CacheEntry) -> list[Stored]:
        """Return what a hit on an entry needs from the file store."""
        files = [decode(file, JobFile) for file in entry.files]
        if entry.has_many_files:
            files = list(Outputs(self._client).files(entry.output).values())
        contents = [file.content for file in files if file.content]
        return [*contents, decode(entry.stored, Stored)] if entry.stored else contents

    def jobs(self, limit: int | None = None) -> list[str]:
        """Return the jobs that have entries, newest first."""
        if not limit:
            return self._client.sorted_members(keys.cached_jobs())[::-1]
        return decoded(
            self._client.call(lambda redis: redis.zrevrange(keys.cached_jobs(), 0, limit - 1))
        )

    def by_target(self, target: str, before: float, limit: int) -> list[str]:
        """Return the newest cached jobs of a function or script, of those before a `seq`."""
        index = keys.cached_by_target(target)
        return decoded(
            self._client.call(
                lambda redis: redis.zrevrangebyscore(index, f"({before}", 0, 0, limit)
            )
        )

    def forget(self, jobs: Sequence[str]) -> int:
        """Remove the entries that these jobs made or came from, and return how many there were."""
        return sum(map(bool, run_paged(self._client, ForgetEntries, jobs)))

    def savings(self) -> Savings:
        count, (hits, milliseconds) = self._client.read_together(
            ("ZCARD", keys.cached_jobs()), ("HMGET", keys.savings(), "hits", "milliseconds")
        )
        return Savings(count, int(hits or 0), int(milliseconds or 0) / 1000)
