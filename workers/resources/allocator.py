"""Shares a node out: to jobs that are held for resources, and to stages of those that run."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from tasks_pkg.model.errors import PoolFull, PoolUnreachable
from tasks_pkg.model.resources import Grant, Node, Reservation, Usage
from tasks_pkg.model.states import Cause
from tasks_pkg.scheduling import packing
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.resources.nodes import Demand
from workers.resources.sampler import NodeSampler

if TYPE_CHECKING:
    from workers.resources.allocation import Allocation

logger = logging.getLogger("jobyard.worker")

_PERIOD = 0.25
_IDLE_PERIOD = 2
_YOUNG = 0.05


class FreeSlots(NamedTuple):
    queues: tuple[str, ...]
    slots: int


class NodeAllocator:
    def __init__(
        self, settings: Settings, store: Store, worker: str, free_slots: Callable[[], FreeSlots]
    ) -> None:
        self.settings = settings
        self.sampler = NodeSampler(settings)
        self.worker = worker
        self.allocations: dict[str, Allocation] = {}
        """By the tokens of their attempts."""
        capped = settings.max_waiting and self.sampler.capacity.gpus
        self.loaders = threading.Semaphore(settings.max_waiting or 0) if capped else None
        self.starving = False
        """Whether stages have kept a held job waiting so long that no new job may be let in."""
        self._store = store.without_retries()
        self._free_slots = free_slots
        self._in_demand = False
        self._measured_at = self._looked_at = 0.0
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._keep_watch, name="allocator", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def usage(self) -> dict[str, Usage]:
        return {each.job: each.usage_sample.now for each in list(self.allocations.values())}

    def before_a_slot_frees(self) -> None:
        """Or Celery would always fill it first, with a later job that asks for nothing."""
        if self._in_demand:
            with contextlib.suppress(PoolUnreachable, PoolFull):
                self._share_out()

    def _keep_watch(self) -> None:
        """Outsiders give no notice when they free something, so it also looks on a timer."""
        with self._store.nodes.listen() as subscription:
            while not self._closed.is_set():
                try:
                    self._measure_if_due()
                    # It looks now and then regardless, since a notice can be lost.
                    messages = subscription.wait(_PERIOD)
                    if (
                        messages
                        or self._in_demand
                        or time.monotonic() > self._looked_at + _IDLE_PERIOD
                    ):
                        self._share_out()
                except Exception as error:
                    if not isinstance(error, PoolUnreachable | PoolFull):
                        logger.exception("Allocation failed, and will try again.")
                    self._closed.wait(_PERIOD)

    def _measure_if_due(self) -> None:
        """It can do without Redis, so that a node is protected in an outage too."""
        allocations = list(self.allocations.values())
        if time.monotonic() < self._measured_at + (0.8 * _PERIOD if allocations else _IDLE_PERIOD):
            return
        self._measured_at = time.monotonic()
        # A walk of /proc would cost more than a job that is this young.
        if usage_samples := [
            each.usage_sample for each in allocations if each.began < self._measured_at - _YOUNG
        ]:
            self.sampler.measure(usage_samples)
        reservations = tuple(each.reservation for each in allocations)
        node = Node(self.sampler.capacity, self.sampler.read(), reservations, self.usage())
        if packing.furthest_over(node, short=True):
            with contextlib.suppress(PoolUnreachable):
                node = self._node(self._store.nodes.demand(self.sampler.node, ()))
            job = packing.furthest_over(node, short=self.sampler.short)
            for allocation in (
                each for each in allocations if each.job == job and each.stop_token.alive
            ):
                allocation.stop_token.stop(Cause.OUT_OF_MEMORY, 0)

    def _share_out(self) -> None:
        with self._lock:
            self._looked_at = time.monotonic()
            while self._admit_one():
                pass

    def _admit_one(self) -> bool:
        """Whether to look again."""
        queues, slots = self._free_slots()
        demand = self._store.nodes.demand(self.sampler.node, queues)
        allocations = {each.job: each for each in list(self.allocations.values())}
        waiting = [each for each in demand.reservations if each.waiting is not None]
        self._in_demand = bool(demand.held or waiting)
        self.starving = self.starving and self._in_demand
        if not self._in_demand:
            return False

        node = self._node(demand)
        if (loser := packing.deadlocked(node)) in allocations:
            allocations[loser].stop_token.stop(Cause.OUT_OF_MEMORY, 0)
        promised = sum(
            each.worker == self.worker and each.job not in allocations for each in node.reservations
        )
        held, stages = self._held(demand, queues, node), packing.stage_candidates(node)
        awaiting = [each for each in held if packing.in_time(each.need, node)]
        staged = any(each.wants or each.stage != Grant() for each in node.reservations)
        self.starving = staged and any(each.passes >= packing.MOST_PASSES for each in awaiting)
        choice = packing.choose(node, stages + (held if slots > promised else []))
        if choice is None:
            return False
        if any(each.job == choice.job for each in waiting):
            # Another worker's is left to that worker, which the same notice has woken.
            return choice.job in allocations and allocations[choice.job].grant_stage(
                choice.grant, demand.version, [each.job for each in awaiting]
            )
        reservation = Reservation(choice.job, self.worker, choice.grant)
        self._store.nodes.reserve(
            self.sampler.node, demand.version, reservation, choice.passed, self.settings.lease / 4
        )
        return True

    def _held(self, demand: Demand, queues: tuple[str, ...], node: Node) -> list[packing.Candidate]:
        """In the order of the queues, up to the first job there that needs only a slot."""

        def turn(rank: int, queue: str, place: int) -> tuple[int, int, int]:
            return rank, queues.index(queue) * (self.settings.queue_order == "listed"), place

        first_plain = min((turn(*each) for each in demand.plain), default=None)
        held = sorted(
            (turn(each.rank, each.queue, each.place), at) for at, each in enumerate(demand.held)
        )
        return [
            packing.Candidate(
                each.job,
                packing.measured(each.need, node, each.peak, each.gpu_peak),
                each.passes,
            )
            for each in (
                demand.held[at] for order, at in held if not first_plain or order < first_plain
            )
        ]

    def _node(self, demand: Demand) -> Node:
        node = Node(self.sampler.capacity, self.sampler.read(), demand.reservations, self.usage())
        if all(each.worker == self.worker for each in demand.reservations):
            return node
        workers = self._store.workers.read()[0]
        views = (each.view(workers) for each in workers if each.node == self.sampler.node)
        return structs.replace(node, usage=next(views, node).usage | node.usage)
