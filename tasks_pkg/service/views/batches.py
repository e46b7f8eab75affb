"""Defines the JSON form of a batch."""

from msgspec import Struct

from tasks_pkg.model.record import BatchState
from tasks_pkg.model.states import Status
from tasks_pkg.service.connection import Connection


class BatchView(Struct, frozen=True):
    """Describes a batch, with the number of its jobs in each status."""

    id: str
    name: str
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
            created=state.created,
            counts=state.counts,
            max_parallel=state.max_parallel,
            paused=state.paused,
            summary=state.summary,
        )


def describe_batches(connection: Connection) -> list[BatchView]:
    """Describe every batch, newest first."""
    return [BatchView.of(state) for state in connection.store.batches.all()]
