"""Finds how many threads a job should have, from the jobs that will run beside it."""

import threading
import time

from cachetools import TTLCache, cached

from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.scheduling import cores
from tasks_pkg.store import Store
from workers.resources.sampler import NodeSampler

_SECONDS_TO_KEEP_LISTING = 1
_JOBS_PER_SLOT, _SECONDS_TO_KEEP_SHARE = 25, 0.1
"""So many queued jobs keep every slot full for so long, however short they are."""


class Neighbours:
    """Looks at the other jobs of one node. Any thread may use it."""

    def __init__(self, sampler: NodeSampler) -> None:
        self._sampler = sampler
        # The list of a large pool's workers is too long to read for each short job.
        listings: TTLCache[None, list[WorkerInfo]] = TTLCache(1, _SECONDS_TO_KEEP_LISTING)
        self._workers = cached(listings, key=lambda _: None, lock=threading.Lock())(_read_workers)
        self._in_backlog: tuple[int | None, float] = None, 0
        """The latest share that was found during a long backlog, and when it expires."""

    def threads_for(self, job: str, store: Store, least_sharers: int = 1) -> int | None:
        """Return the job's share of the node's cores, or None if it has them all to itself.

        `least_sharers` counts jobs that the store may no longer show, but that will be replaced.
        """
        threads, valid_until = self._in_backlog
        if time.monotonic() < valid_until:
            return threads
        workers = self._workers(store)
        crowd = store.nodes.crowd(self._sampler.node, workers)._replace(least_sharers=least_sharers)
        threads = cores.threads_for(job, self._sampler.capacity.cpus, crowd)
        slots = sum(worker.slots for worker in workers)
        if sum(crowd.ready_jobs.values()) > _JOBS_PER_SLOT * slots:
            self._in_backlog = threads, time.monotonic() + _SECONDS_TO_KEEP_SHARE
        return threads


def _read_workers(store: Store) -> list[WorkerInfo]:
    return store.workers.read().workers
