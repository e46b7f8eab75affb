"""Defines the JSON form of a batch."""

from msgspec import Struct, structs

from tasks_pkg.model.pool.batch_state import BatchState
from tasks_pkg.model.states import Status
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import query
from tasks_pkg.service.views.jobs import JobView, describe_job_in_full, describe_jobs


class BatchView(Struct, frozen=True):
    """Describes a batch, with the number of its jobs in each status."""

    id: str
    name: str
    owner: str | None
    created: float
    counts: dict[Status, int]
    max_parallel: int | None
    paused: bool
    summary: str
    """The counts in words, such as "2 completed, 1 failed"."""

    @classmethod
    def of(cls, state: BatchState) -> "BatchView":
        """Describe a batch's state."""
        return cls(
            id=state.id,
            name=state.name,
            owner=state.owner,
            created=state.created,
            counts=state.counts,
            max_parallel=state.max_parallel,
            paused=state.paused,
            summary=state.summary,
        )


class BatchDetails(BatchView, frozen=True):
    """Describes a batch with what it runs, and with each of its jobs."""

    target: str
    """The command or the function of its first job."""
    jobs: list[JobView]


def describe_batch_in_full(connection: Connection, batch: str) -> BatchDetails:
    view = describe_batch(connection, batch)
    records = query.batch_records(connection, batch)
    return BatchDetails(
        **structs.asdict(view),
        target=describe_job_in_full(connection, records[0].state.id).target if records else "",
        jobs=describe_jobs(connection, records),
    )


def describe_batch(connection: Connection, batch: str) -> BatchView:
    return BatchView.of(connection.store.batches.state(batch))


def describe_batches(connection: Connection, limit: int | None = None) -> list[BatchView]:
    """Describe every batch, newest first, or only the newest few."""
    return [BatchView.of(state) for state in connection.store.batches.all(limit)]


def describe_current_batches(connection: Connection, limit: int) -> list[BatchView]:
    """Describe the newest batches, and then any older ones that have a running job."""
    store, newest = connection.store, describe_batches(connection, limit)
    running = {state.batch for state in store.search.states(store.records.active()).values()}
    older = sorted(filter(None, running - {batch.id for batch in newest}))
    return newest + [describe_batch(connection, batch) for batch in older]
