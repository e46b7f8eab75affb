"""Shares a node out among the jobs that wait for resources or their turn, and stages."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from tasks_pkg.model.errors import PoolUnreachable
from tasks_pkg.model.pool.owners import Amounts
from tasks_pkg.model.record import Record
from tasks_pkg.model.resources import Capacity, FreeSample, Grant, Node, Reservation, Usage
from tasks_pkg.model.states import Cause
from tasks_pkg.scheduling import avoidance, packing, turns
from tasks_pkg.scheduling.shares import Shares, size_of_pool
from tasks_pkg.scheduling.waiting import Waiting
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.resources.nodes import Decision, Demand
from workers.pool_errors import POOL_ERRORS
from workers.resources.allocation import Allocation, WorkerResources
from workers.resources.neighbours import Neighbours
from workers.resources.sampler import NodeSampler
from workers.stop_token import StopToken

logger = logging.getLogger("jobyard.worker")

_PERIOD = 0.25
_IDLE_PERIOD = 2
_MIN_AGE_TO_SAMPLE = 0.05
"""A walk of /proc would cost more than a job that is younger than this."""
_MOST_TRIES_AT_ONCE = 200
"""The rest waits for the next period, so that refusals cannot keep a slot's thread for ever."""
_SIZE_KEPT_SECONDS = 5
_NO_RESOURCES = Node(Capacity(), FreeSample())
"""It stands for the node while no job wants more than a slot, which saves measuring that."""


class FreeSlots(NamedTuple):
    """Says which queues a worker serves, and how many more jobs it can take."""

    queues: tuple[str, ...]
    slots: int


class NodeAllocator:
    """Reserves resources for one worker's jobs, and ends a job when the node runs out of memory.

    It starts no job. A reservation sends the job's ticket to the worker's own queue, from which
    Celery delivers it like any other.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        worker_id: str,
        sampler: NodeSampler,
        free_slots: Callable[[], FreeSlots],
        runtimes: Collection[str] = (),
    ) -> None:
        """`runtimes` names the node's container runtimes, which some jobs require."""
        self._runtimes = runtimes
        self._settings = settings
        self._store = store.without_retries()
        self._worker_id = worker_id
        self._sampler = sampler
        self._free_slots = free_slots
        has_gpus = bool(sampler.capacity.gpus)
        loading_permits = None
        if settings.max_waiting and has_gpus:
            loading_permits = threading.Semaphore(settings.max_waiting)
        manages_gpus = has_gpus or settings.gpus is not None
        self._shared = WorkerResources(
            worker_id,
            sampler,
            manages_gpus,
            loading_permits,
            self.usage_by_job,
            self._share_of_cores,
        )
        self._neighbours = Neighbours(sampler)

        self._allocations_lock = threading.Lock()
        """Guards `_allocations`. Nothing waits while it is held."""
        self._allocations: dict[str, Allocation] = {}
        """The keys are the attempts' tokens."""

        self._allocating = threading.Lock()
        """Lets one thread at a time allocate, and guards changes to the fields below."""
        self._allocated_at = 0.0
        self._last_queue = ""
        self._size_of_pool = Amounts()
        self._size_expires_at = 0.0
        self._in_demand = threading.Event()
        self._starving = threading.Event()

        self._measured_at = 0.0
        """Only the allocator's own thread uses it."""
        self._closed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="allocator", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    @property
    def is_starving(self) -> bool:
        """Whether stages have kept a held job waiting so long that no new job may be let in."""
        return self._starving.is_set()

    @contextlib.contextmanager
    def track(
        self, store: Store, record: Record, token: str, stop_token: StopToken
    ) -> Iterator[Allocation]:
        """Measure a claimed attempt and serve its stages, for the length of the context."""
        allocation = Allocation(self._shared, store, record, token, stop_token)
        with self._allocations_lock:
            self._allocations[token] = allocation
        try:
            yield allocation
        finally:
            with self._allocations_lock:
                del self._allocations[token]
            allocation.close()

    def usage_by_job(self) -> dict[str, Usage]:
        return {allocation.job: allocation.usage.current for allocation in self._running()}

    def expect_demand(self) -> None:
        """Have the next freed slot offered, even if no news of a held job has come yet."""
        self._in_demand.set()

    def offer_freed_slot(self) -> None:
        """Offer a slot to the held jobs, before its thread returns to Celery.

        Otherwise Celery would always fill it first, with a later job that needs no resources.
        """
        if self._in_demand.is_set():
            with contextlib.suppress(*POOL_ERRORS):
                self._allocate()

    def _share_of_cores(self, job: str, store: Store) -> int | None:
        """Return the threads for a job that asked for no CPUs, or None if it will be alone."""
        if not self._in_demand.is_set():
            return self._neighbours.threads_for(job, store)
        # Jobs wait for resources, so one that is still in its slot stands for its successor.
        held = [allocation.reservation for allocation in self._running()]
        sharers = sum(
            not (reservation.total.cpus or reservation.lends_cpus) for reservation in held
        )
        self.offer_freed_slot()  # The store then shows the jobs that are about to start.
        return self._neighbours.threads_for(job, store, sharers)

    def _running(self) -> list[Allocation]:
        with self._allocations_lock:
            return list(self._allocations.values())

    def _run(self) -> None:
        with self._store.nodes.listen() as subscription:
            while not self._closed.is_set():
                try:
                    self._measure_if_due()
                    has_news = bool(subscription.wait(_PERIOD))
                    # News is not enough: a message can be lost, and programs outside the pool
                    # send none when they free something.
                    is_due = time.monotonic() > self._allocated_at + _IDLE_PERIOD
                    if has_news or is_due or self._in_demand.is_set():
                        self._allocate()
                except Exception as error:
                    if not isinstance(error, POOL_ERRORS):
                        logger.exception("Allocating resources failed, and will be tried again.")
                    self._closed.wait(_PERIOD)

    def _measure_if_due(self) -> None:
        allocations, now = self._running(), time.monotonic()
        period = 0.8 * _PERIOD if allocations else _IDLE_PERIOD
        if now < self._measured_at + period:
            return
        self._measured_at = now
        trackers = [
            allocation.usage
            for allocation in allocations
            if allocation.began < now - _MIN_AGE_TO_SAMPLE
        ]
        if trackers:
            self._sampler.sample_jobs(trackers)
        self._protect_node(allocations)

    def _protect_node(self, allocations: list[Allocation]) -> None:
        """If the node is short of memory, kill the job that is furthest over its reservation.

        This works without Redis, so that a node is protected in an outage too.
        """
        own = tuple(allocation.reservation for allocation in allocations)
        node = Node(self._sampler.capacity, self._sampler.read(), own, self.usage_by_job())
        if not packing.oom_victim(node, short=True):
            return
        with contextlib.suppress(PoolUnreachable):
            node = self._full_view(self._store.nodes.demand(self._sampler.node, ()))
        job = packing.oom_victim(node, short=self._sampler.is_short)
        for allocation in allocations:
            if allocation.job == job and allocation.stop_token.process_alive:
                allocation.stop_token.stop(Cause.OUT_OF_MEMORY, 0)

    def _allocate(self) -> None:
        with self._allocating:
            self._allocated_at = time.monotonic()
            for _ in range(_MOST_TRIES_AT_ONCE):
                if not self._allocate_one():
                    break

    def _allocate_one(self) -> bool:
        """Reserve for the next job or stage that fits. Return whether to look for another."""
        # This is read first, so that a job which starts meanwhile is never left uncounted.
        running = {allocation.job: allocation for allocation in self._running()}
        queues, free_slots = self._free_slots()
        demand = self._without_avoiders(
            self._store.nodes.demand(self._sampler.node, queues, self._runtimes)
        )
        has_stages = any(reservation.waiting is not None for reservation in demand.reservations)
        if not (demand.waiting or has_stages):
            self._become_idle(demand)
            return False
        self._in_demand.set()

        wants_resources = has_stages or any(job.need for job in demand.waiting)
        node = self._full_view(demand) if wants_resources else _NO_RESOURCES
        if (deadlocked := packing.deadlock_victim(node)) in running:
            running[deadlocked].stop_token.stop(Cause.OUT_OF_MEMORY, 0)

        # A job whose ticket is still on its way to this worker will take a slot too.
        free_slots -= sum(
            reservation.worker == self._worker_id and reservation.job not in running
            for reservation in demand.reservations
        )
        shares = self._with_size_of_pool(demand.shares)
        offer = turns.Offer(self._worker_id, self._sampler.node, node, free_slots, demand.kept)
        choice = self._choose(offer, self._in_queue_order(demand.waiting, queues), shares)
        if choice is None:
            return False
        may_fit_more = wants_resources or free_slots > 1
        return self._carry_out(choice, demand, shares, running, may_fit_more=may_fit_more)

    def _become_idle(self, demand: Demand) -> None:
        """Note that nothing waits, and keep the sample of the GPUs current."""
        self._in_demand.clear()
        self._starving.clear()
        if self._sampler.capacity.gpus:
            self._sampler.read(packing.reserved_gpus(demand.reservations))

    def _choose(
        self, offer: turns.Offer, waiting: Sequence[Waiting], shares: Shares
    ) -> turns.Choice | None:
        """Return the job or stage that goes next, and note whether a job is starving."""
        outlook = turns.decide(offer, waiting, shares)
        if outlook.is_starving:
            self._starving.set()
        else:
            self._starving.clear()
        return outlook.choice

    def _carry_out(
        self,
        choice: turns.Choice,
        demand: Demand,
        shares: Shares,
        running: Mapping[str, Allocation],
        *,
        may_fit_more: bool,
    ) -> bool:
        """Give the chosen job or stage its grant. Return whether to look for another."""
        turn, grant, passed = choice
        standing = shares.standing(turn.owner)
        is_limited = standing.quota is not None
        owner_version = standing.version if is_limited or len(shares.standings) > 1 else None
        decision = Decision(demand.version, owner_version, passed)
        if turn.waiting is None:
            # If it is another worker's job, the same news has woken that one.
            allocation = running.get(turn.candidate.job)
            return allocation is not None and allocation.grant_stage(grant, decision)
        if turn.waiting.has_ticket and not (demand.is_contested or is_limited):
            return False
        if not self._reserve(turn.waiting, grant, decision):
            return True
        return may_fit_more

    def _reserve(self, job: Waiting, grant: Grant, decision: Decision) -> bool:
        reservation = Reservation(job.job, self._worker_id, grant)
        amounts = Amounts.of(grant, self._sampler.capacity)
        self._last_queue = job.queue
        return self._store.nodes.reserve(
            self._sampler.node, job, reservation, amounts, decision, self._settings.lease / 4
        )

    def _in_queue_order(self, waiting: Sequence[Waiting], queues: Sequence[str]) -> list[Waiting]:
        queues_are_ranked = self._settings.queue_order == "listed"
        if not queues_are_ranked and self._last_queue in queues:
            first = queues.index(self._last_queue) + 1
            queues = [*queues[first:], *queues[:first]]
        return turns.in_queue_order(waiting, queues, queues_are_ranked=queues_are_ranked)

    def _with_size_of_pool(self, shares: Shares) -> Shares:
        """Add what shares are measured against, if there is more than one to compare."""
        if len(shares.standings) < 2:
            return shares
        if time.monotonic() > self._size_expires_at:
            self._size_of_pool = size_of_pool(self._store.workers.read().workers)
            self._size_expires_at = time.monotonic() + _SIZE_KEPT_SECONDS
        return shares.in_pool_of(self._size_of_pool)

    def _without_avoiders(self, demand: Demand) -> Demand:
        """Leave out the held jobs that avoid this worker, because it lacks something."""

        def has_met_lack(job: Waiting) -> bool:
            return self._worker_id in job.lacks.for_job or self._worker_id in job.lacks.for_batch

        if not any(map(has_met_lack, demand.waiting)):
            return demand
        workers = self._store.workers.read().workers

        def avoids_us(job: Waiting) -> bool:
            able = avoidance.able_workers(job.requirements, workers)
            return self._worker_id in avoidance.avoided(job.lacks, able)

        return demand._replace(waiting=[job for job in demand.waiting if not avoids_us(job)])

    def _full_view(self, demand: Demand) -> Node:
        """Describe the node with the usage that its other workers have reported too."""
        free = self._sampler.read(packing.reserved_gpus(demand.reservations))
        node = Node.of(self._sampler.capacity, free, demand.reservations, self.usage_by_job())
        if all(reservation.worker == self._worker_id for reservation in demand.reservations):
            return node
        workers = self._store.workers.read().workers
        views = (worker.view(workers) for worker in workers if worker.node == self._sampler.node)
        return structs.replace(node, usage=next(views, node).usage | node.usage)
