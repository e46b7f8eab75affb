"""Lists, counts and forgets the cache's entries."""

from collections.abc import Sequence

from tasks_pkg.service.connection import Connection
from tasks_pkg.service.views.cache import CacheEntryView, CacheStatsView


def list_entries(connection: Connection, limit: int | None = None) -> list[CacheEntryView]:
    """Return the cache's entries, newest first."""
    store = connection.store
    records = list(store.records.get_many(store.entries.jobs(limit)))
    buckets = store.entries.buckets([record.state.key or "" for record in records])
    hits = {entry.job: entry.hits for bucket in buckets for entry in bucket.entries}
    return [
        CacheEntryView(
            job=record.state.id,
            name=record.state.name,
            key=record.state.key,
            params=record.spec.params,
            elapsed=record.elapsed,
            hits=hits.get(record.state.id, 0),
        )
        for record in records
    ]


def stats(connection: Connection) -> CacheStatsView:
    """Count the entries, their hits, and the running time that those saved."""
    savings = connection.store.entries.savings()
    return CacheStatsView(savings.entries, savings.hits, savings.seconds)


def forget(connection: Connection, jobs: Sequence[str]) -> int:
    """Remove the entries that these jobs made or came from, and return how many there were."""
    return connection.store.entries.forget(jobs)
