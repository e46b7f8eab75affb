"""Changes the priorities and the queues of jobs that have yet to run, or to run again."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tasks_pkg.model.options import check_queue, parsers
from tasks_pkg.model.states import Priority, Status
from tasks_pkg.service import control
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.explain import warn_if_unserved
from tasks_pkg.service.reading import query
from tasks_pkg.tables.filters import JobFilter

MOVABLE = (Status.CREATED, Status.QUEUED, Status.STOPPED, Status.FAILED)
"""The statuses that a move takes from a batch, or from a filter that names none."""
_JOBS_CHECKED = 100


class Move(NamedTuple):
    """A new priority, a new queue, or both. It is false if it changes neither."""

    priority: Priority | None
    queue: str | None

    @classmethod
    def of(cls, priority: object, queue: object) -> "Move":
        """Check a user's values."""
        return cls(
            None if priority is None else parsers.check_choice(Priority, priority, "priority"),
            None if queue is None else check_queue(queue),
        )

    def __bool__(self) -> bool:
        return self != (None, None)


def move(connection: Connection, job: str, to: Move) -> None:
    move_jobs(connection, [job], to, control.raise_refusal)


def move_batch(connection: Connection, batch: str, to: Move) -> None:
    move_jobs(connection, query.select_matching(connection, JobFilter(MOVABLE, batch=batch)), to)


def move_jobs(
    connection: Connection, jobs: Sequence[str], to: Move, report: control.Report | None = None
) -> None:
    """Move each of these jobs, and warn if no worker would take them there."""
    action = partial(connection.store.jobs.move, priority=to.priority, queue=to.queue)
    control.apply(jobs, action, report)
    if to.queue:
        warn_if_unserved(connection, jobs[:_JOBS_CHECKED])
