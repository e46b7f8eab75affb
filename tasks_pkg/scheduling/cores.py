"""Shares a node's cores among the jobs that have asked for none."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.resources import Reservation


class Crowd(NamedTuple):
    """Says what runs on a node, and what may soon."""

    local: Sequence[WorkerInfo]
    """The node's workers, with their jobs."""
    remote: Sequence[WorkerInfo]
    """The other nodes' workers."""
    reservations: Sequence[Reservation]
    """The node's reservations. Some may be for jobs that are about to start."""
    ready_jobs: dict[str, int]
    """How many jobs of each queue need only a slot, and are free to take one."""
    least_sharers: int = 1
    """How many jobs without CPUs the node is known to hold, although some may have just ended."""


def threads_for(job: str, cpus: float, crowd: Crowd) -> int | None:
    """Return a job's share of a node's `cpus`, or None if it will be alone there."""
    reserved = {reservation.job: reservation for reservation in crowd.reservations}
    running = {other for worker in crowd.local for other in worker.jobs}
    others = [reserved.get(other) or Reservation(other, "") for other in running | reserved.keys()]
    active = [other for other in others if other.job != job and not other.lends_cpus]
    without_cpus = sum(not other.total.cpus for other in active)
    sharers = max(1 + without_cpus + _arrivals(crowd), crowd.least_sharers)
    if sharers == 1 and not active:
        return None
    unreserved = cpus - sum(other.total.cpus for other in active)
    return max(1, math.floor(unreserved / sharers))


def _arrivals(crowd: Crowd) -> int:
    """Estimate how many queued jobs the node's free slots will get, beside those of other nodes."""
    expected = 0.0
    for queue, count in crowd.ready_jobs.items():
        if here := _free_slots(crowd.local, queue):
            elsewhere = _free_slots(crowd.remote, queue)
            expected += min(here, count * here / (here + elsewhere))
    queued = {queue for queue, count in crowd.ready_jobs.items() if count}
    return min(round(expected), _free_slots(crowd.local, *queued))


def _free_slots(workers: Sequence[WorkerInfo], *queues: str) -> int:
    able = (worker for worker in workers if worker.takes_jobs and set(queues) & set(worker.queues))
    return sum(worker.free_slots for worker in able)
