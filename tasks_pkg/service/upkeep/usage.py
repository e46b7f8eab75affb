"""Adds up the space that jobs take, in Redis and in file stores."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from more_itertools import map_reduce
from msgspec import Struct

from tasks_pkg.files.store import is_in_redis, name_in_redis
from tasks_pkg.model.record import JobState, Record
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading.search import find_jobs
from tasks_pkg.store import Store
from tasks_pkg.tables.filters import JobFilter


class UsageRow(Struct, frozen=True):
    """Gives the bytes that the jobs of one project, batch or owner take."""

    name: str | None
    """It is None for the jobs that have no batch, or no owner."""
    jobs: int
    redis: int
    disk: int
    """Their files, results, logs and curves in file stores, or on their nodes."""
    id: str | None = None
    """A batch's id."""


class PoolUsage(Struct, frozen=True):
    """Gives the use of space in three ways, each with the largest row first."""

    projects: list[UsageRow]
    batches: list[UsageRow]
    owners: list[UsageRow]
    total: UsageRow
    code: int
    """The whole pool's code, arguments and lists of packages. Jobs share these, in Redis."""
    redis_used: int
    """All of the server's memory, which also has indexes, events and its own buffers."""
    code_on_disk: int = 0
    """The large pieces of code and arguments, which are in the pool's file store."""


class _JobUsage(NamedTuple):
    state: JobState
    redis: int
    disk: int


def measure_usage(connection: Connection, wanted: JobFilter) -> PoolUsage:
    """Measure the jobs that match a filter. What a cache hit shares counts for its source."""
    store = connection.store
    records = find_jobs(store, wanted)
    records.sort(key=lambda record: (record.state.source is not None, record.state.seq))
    jobs = _measure_each(store, records)
    names = {batch.id: batch.name for batch in store.batches.all()}
    by_batch = map_reduce(jobs, lambda job: job.state.batch)
    blobs = {*store.blobs.last_used("blobs"), *store.blobs.last_used("snapshots")}
    return PoolUsage(
        projects=_rows_by(lambda state: state.project, jobs),
        batches=_largest_first(
            [_row(names.get(batch or ""), members, batch) for batch, members in by_batch.items()]
        ),
        owners=_rows_by(lambda state: state.owner, jobs),
        total=_row(None, jobs),
        code=store.blobs.size_in_redis(list(blobs)),
        code_on_disk=sum(file.size for file in store.blobs.forwarded(list(blobs)).values()),
        redis_used=store.client.check().used_memory,
    )


def _measure_each(store: Store, records: Sequence[Record]) -> list[_JobUsage]:
    states = [record.state for record in records]
    files = list(store.outputs.references_of_each(states))
    names = {name_in_redis(stored) for of_job in files for stored in of_job if is_in_redis(stored)}
    sizes = store.file_chunks.sizes_in_redis(list(names))  # Some may have been moved out since.
    measured = zip(states, store.space.in_redis(records), files, strict=True)
    jobs: list[_JobUsage] = []
    counted: set[str] = set()
    for state, of_keys, references in measured:
        own = {stored for stored in references if stored.url not in counted}
        counted.update(stored.url for stored in own)
        in_redis = sum(sizes.get(name_in_redis(stored), 0) for stored in own if is_in_redis(stored))
        on_disk = sum(stored.size for stored in own) - in_redis
        jobs.append(_JobUsage(state, of_keys + in_redis, on_disk))
    return jobs


def _rows_by(name_of: Callable[[JobState], str | None], jobs: list[_JobUsage]) -> list[UsageRow]:
    groups = map_reduce(jobs, lambda job: name_of(job.state))
    return _largest_first([_row(name, members) for name, members in groups.items()])


def _row(name: str | None, jobs: list[_JobUsage], batch: str | None = None) -> UsageRow:
    redis, disk = sum(job.redis for job in jobs), sum(job.disk for job in jobs)
    return UsageRow(name, len(jobs), redis, disk, batch)


def _largest_first(rows: list[UsageRow]) -> list[UsageRow]:
    return sorted(rows, key=lambda row: -(row.redis + row.disk))
