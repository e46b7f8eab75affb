"""Finds how many threads a job should have, from the jobs that will run beside it."""

import threading

from cachetools import TTLCache, cached

from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.scheduling import cores
from tasks_pkg.store import Store
from workers.resources.sampler import NodeSampler

_SECONDS_TO_KEEP_LISTING = 1


class Neighbours:
    """Looks at the other jobs of one node. Any thread may use it."""

    def __init__(self, sampler: NodeSampler) -> None:
        self._sampler = sampler
        # The list of a large pool's workers is too long to read for each short job.
        listings: TTLCache[None, list[WorkerInfo]] = TTLCache(1, _SECONDS_TO_KEEP_LISTING)
        self._workers = cached(listings, key=lambda _: None, lock=threading.Lock())(_read_workers)

    def threads_for(self, job: str, store: Store) -> int | None:
        """Return the job's share of the node's cores, or None if it has them all to itself."""
        crowd = store.nodes.crowd(self._sampler.node, self._workers(store))
        return cores.threads_for(job, self._sampler.capacity.cpus, crowd)


def _read_workers(store: Store) -> list[WorkerInfo]:
    return store.workers.read().workers
