"""Defines the JSON form of the cache's entries and totals."""

from typing import Any

from msgspec import Struct


class CacheEntryView(Struct, frozen=True):
    """Describes a cache entry by the job that made it."""

    job: str
    name: str
    key: str | None
    params: dict[str, Any]
    elapsed: float | None
    hits: int


class CacheStatsView(Struct, frozen=True):
    """Counts the cache's entries, its hits, and the seconds of running that those saved."""

    entries: int
    hits: int
    seconds: float
