"""Decides which workers a job avoids, because they lack something. These are pure functions.

A job that fails for such a lack avoids that worker, and so does the rest of its batch. Avoiding is
only a preference: when no other worker is left, the job runs anyway, and fails with the cause.
"""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from msgspec import Struct

from tasks_pkg.model import capabilities
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.record import Attempt, JobState
from tasks_pkg.model.resources import ResourceRequest
from tasks_pkg.model.states import Cause
from tasks_pkg.scheduling.packing import could_ever_fit

MOST_NODE_FAULTS = 50
"""How often in a row a job goes back to its queue for faults of nodes."""
MOST_UNWELL_NODES = 3
"""How often a node may become unwell while one job runs, before the job is blamed for it."""


class Requirements(NamedTuple):
    """What a job asks of a worker."""

    queue: str
    request: ResourceRequest
    requires: tuple[str, ...]

    @classmethod
    def of(cls, state: JobState) -> "Requirements":
        return cls(state.queue, state.need, state.requires)


class BatchLack(Struct, frozen=True):
    """What a worker has lacked for some job of a batch."""

    text: str
    is_common: bool = False
    """Whether every other worker lacked it too, which points to a fault of that job."""


class Lacks(NamedTuple):
    """The workers that have been found to lack something, by their ids."""

    for_job: tuple[str, ...] = ()
    for_batch: Mapping[str, BatchLack] = {}


def able_workers(requirements: Requirements, workers: Sequence[WorkerInfo]) -> list[WorkerInfo]:
    """Return the workers that could run a job. An unwell one counts, since it may come back."""
    return [
        worker
        for worker in workers
        if requirements.queue in worker.queues
        and not (worker.draining or worker.leaving)
        and not capabilities.missing(requirements.requires, worker.supports)
        and could_ever_fit(requirements.request, worker.capacity)
    ]


def avoided(lacks: Lacks, able: Sequence[WorkerInfo]) -> set[str]:
    """Return the ids of the workers that must leave a job to others."""
    of_job = set(lacks.for_job)
    of_batch = {worker_id for worker_id, lack in lacks.for_batch.items() if not lack.is_common}
    # Rather than fail on a worker again, a job waits even for one that is unwell. It does not wait
    # for such a one if only others of its batch have failed.
    if any(worker.takes_jobs and worker.id not in of_job | of_batch for worker in able):
        return of_job | of_batch
    return of_job if any(worker.id not in of_job for worker in able) else set()


def is_worth_another_try(lack: str, lacks: Lacks, others: Sequence[WorkerInfo]) -> bool:
    """Return whether any of the other able workers may have what one has turned out to lack."""
    alike = {worker_id for worker_id, other in lacks.for_batch.items() if other.text == lack}
    return any(worker.id not in alike.union(lacks.for_job) for worker in others)


def may_go_back(earlier: Sequence[Attempt], *, node_became_unwell: bool) -> bool:
    """Return whether a job may go back to its queue for yet another fault of a node."""

    def is_interruption(attempt: Attempt) -> bool:
        return attempt.node_fault or attempt.cause in (Cause.SHUTDOWN, Cause.PREEMPTED, Cause.LOST)

    faults = [
        attempt for attempt in takewhile(is_interruption, earlier[::-1]) if attempt.node_fault
    ]
    unwell_nodes = sum(attempt.cause is Cause.LOST for attempt in faults)
    if node_became_unwell and unwell_nodes + 1 >= MOST_UNWELL_NODES:
        return False
    return len(faults) < MOST_NODE_FAULTS
