"""Manages one attempt's share of its node: its grant, its stages, and its needs if it runs out."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import InvalidInput, JobyardError
from tasks_pkg.model.pool.owners import UNKNOWN, Amounts
from tasks_pkg.model.record import Record
from tasks_pkg.model.resources import WHOLE, Grant, Node, Reservation, ResourceRequest, Usage
from tasks_pkg.model.values.units import show_size
from tasks_pkg.runtime.wire import protocol
from tasks_pkg.scheduling import sizing
from tasks_pkg.store import Store
from tasks_pkg.store.attempts.writer import PeakUsage
from tasks_pkg.store.resources.nodes import Decision, UpdateResult
from workers.resources.grant_variables import GrantVariables, shared_thread_variables
from workers.resources.sampler import NodeSampler
from workers.resources.stage_requests import stage_request
from workers.resources.usage import UsageTracker
from workers.stop_token import StopToken

_ALIVE_CHECK_PERIOD = 0.1


@dataclass(frozen=True)
class WorkerResources:
    """Holds what all the allocations of one worker share."""

    worker_id: str
    sampler: NodeSampler
    manages_gpus: bool
    """Whether GPUs are hidden from the jobs that were granted none."""
    loading_permits: threading.Semaphore | None
    """Under JOBYARD_MAX_WAITING, a job holds one from its first stage until it gets a GPU."""
    usage_by_job: Callable[[], dict[str, Usage]]
    share_of_cores: Callable[[str, Store], int | None]
    """Returns the threads for a job that has asked for no CPUs, or None if it will be alone."""


class Allocation:
    """Holds one attempt's reservation, and changes it as the job's stages begin and end.

    The job's RPC threads call `begin_stage` and `end_stage`, whichever thread is allocating calls
    `grant_stage`, and the attempt's thread calls the rest.
    """

    def __init__(
        self,
        shared: WorkerResources,
        store: Store,
        record: Record,
        token: str,
        stop_token: StopToken,
    ) -> None:
        self._shared = shared
        self._sampler = shared.sampler
        self._store = store
        self._state = record.state
        self._options = record.spec.options
        self._token = token
        self._kernel_kills_before = shared.sampler.host.kernel_kills()
        self.job = record.state.id
        self.stop_token = stop_token
        self.usage = UsageTracker()
        self.began = time.monotonic()

        self._lock = threading.RLock()
        """Guards changes to the four fields below. It is held while one is written to the store.

        Each value is immutable, so a reader needs no lock, and is not held up by an outage.
        """
        stored = record.state.attempts[-1].holding
        self.reservation = structs.replace(
            decode(stored, Reservation) if stored else Reservation(self.job, shared.worker_id),
            owner=record.state.owner or UNKNOWN,
            preemptible=record.state.preemptible,
        )
        self._latest_total = self.reservation.grant
        """The job's own grant, plus that of its latest stage."""
        self._has_loading_permit = False
        self._waits = 0

        self._stage_granted = threading.Event()
        self._stage_with_resources = threading.Lock()
        """It is held while such a stage is open, since a job may have only one at a time."""

    def close(self) -> None:
        self._release_loading_permit()

    @property
    def has_had_gpu(self) -> bool:
        """Whether the job, or any of its stages so far, was granted a GPU."""
        return bool(self.reservation.pinned or self.reservation.grant.gpus)

    @property
    def node_has_gpus(self) -> bool:
        return bool(self._sampler.capacity.gpus)

    def give_up_gpus(self) -> bool:
        """Let other jobs have this one's GPUs for good, and return whether it had any."""
        grant = self.reservation.grant
        if grant.gpus:
            self._update_reservation(grant=structs.replace(grant, gpus={}))
        return bool(grant.gpus)

    def variables(self) -> GrantVariables:
        """Return the variables that the job starts with."""
        grant = self.reservation.grant
        defaults, gpus = GrantVariables.of(grant, self._sampler.cuda_mask)
        if self._shared.manages_gpus:
            defaults["CUDA_VISIBLE_DEVICES"] = ""
        if not grant.cpus and (threads := self._shared.share_of_cores(self.job, self._store)):
            defaults |= shared_thread_variables(threads, self._options.env)
        return GrantVariables(defaults, gpus)

    def begin_stage(self, asked: Mapping[str, Any]) -> dict[str, Any]:
        """Wait for a stage's resources. Return its variables and device, and if it holds any."""
        request = stage_request(
            asked,
            self.reservation,
            self._sampler.capacity,
            memory_growth=self._state.need.memory - self._options.need.memory,
            gpu_boost=self._state.gpu_boost,
        )
        self._await_loading_permit()
        if request:
            if not self._stage_with_resources.acquire(blocking=False):
                raise InvalidInput("A stage with resources is open already. Ask for all in one.")
            self._await_grant(request)

        with self._lock:
            total = self.reservation.total
            is_first_on_gpu = bool(request.gpus) and not self.reservation.pinned
            if is_first_on_gpu:
                self._update_reservation(pinned=tuple(total.gpus))
                self._release_loading_permit()
        granted = GrantVariables.of(total if request else Grant(), self._sampler.cuda_mask)
        own = self._options.env
        return {
            protocol.GPU_VARIABLES: granted.gpus if is_first_on_gpu else {},
            "threads": {name: value for name, value in granted.defaults.items() if name not in own},
            "device": "cuda:0" if total.gpus else "cpu",
            "holds": bool(request),
        }

    def grant_stage(self, grant: Grant, decision: Decision) -> bool:
        """Give the waiting stage its resources, unless the decision is out of date.

        Return False if the attempt is no longer waiting for any.
        """
        with self._lock:
            if self.reservation.wants is None:
                return False
            stage = structs.replace(grant, cpus=self.reservation.wants.cpus)
            granted = structs.replace(self.reservation, stage=stage, waiting=None, wants=None)
            result = self._store_reservation(granted, decision)
            if result is UpdateResult.DONE:
                self.reservation, self._latest_total = granted, granted.total
                self._stage_granted.set()
        return result is not UpdateResult.SUPERSEDED

    def end_stage(self) -> None:
        """Give back the resources of the open stage."""
        self._update_reservation(stage=Grant())
        self._stage_with_resources.release()

    @contextlib.contextmanager
    def lending_cpus(self) -> Iterator[None]:
        """Let other jobs reserve this one's CPUs, for as long as any of its threads is in here."""
        self._count_waits(+1)
        try:
            yield
        finally:
            self._count_waits(-1)

    def kernel_has_killed(self) -> bool:
        """Return whether the kernel has killed any process for memory since the attempt began."""
        return self._sampler.host.kernel_kills() > self._kernel_kills_before

    def peak_usage(self, *, ran_out: bool, on_gpu: bool) -> PeakUsage:
        """Return the attempt's peaks and, if it ran out of memory, what the next one must have."""
        peaks = PeakUsage(self.usage.peak or None, self.usage.gpu_peak or None)
        if not ran_out:
            return peaks
        had = self.reservation.grant if on_gpu else self._latest_total
        nodes = self._nodes_of_queue()
        larger = sizing.grow_request(self._state.need, had, self.usage.peak, nodes, on_gpu=on_gpu)
        gpu_boost = 2 * self._state.gpu_boost if on_gpu else self._state.gpu_boost
        return structs.replace(peaks, need=larger or None, gpu_boost=gpu_boost)

    def describe_shortage(self, *, on_gpu: bool) -> str:
        """Say which memory ran out, how much of it the job had, and how much it used."""
        grant = self._latest_total
        if on_gpu:
            memory, had, peak = "GPU memory", _describe_gpu_share(grant), self.usage.gpu_peak
        else:
            had = show_size(grant.memory) if grant.memory else "no reservation"
            memory, peak = "memory", self.usage.peak
        seen = f"was seen to use {show_size(peak)}" if peak else "its use was not seen"
        return f"It ran out of {memory}. It had {had}, and {seen}."

    def _nodes_of_queue(self) -> list[Node]:
        """Return this node, and those of the other workers that serve the job's queue."""
        workers = self._store.workers.read().workers
        # Our node is measured anew, since the last sample may still count the job that has ended.
        ours = Node(self._sampler.capacity, self._sampler.read(), usage=self._shared.usage_by_job())
        others = [
            worker.view(workers)
            for worker in workers
            if self._state.queue in worker.queues and worker.id != self._shared.worker_id
        ]
        return [ours, *others]

    def _count_waits(self, change: int) -> None:
        with self._lock:
            self._waits += change
            lends_cpus = self._waits > 0
            if lends_cpus != self.reservation.lends_cpus:
                self._update_reservation(lends_cpus=lends_cpus)

    def _await_grant(self, request: ResourceRequest) -> None:
        self._stage_granted.clear()
        self._update_reservation(waiting=time.time_ns(), wants=request)
        self._wait_while_job_lives(self._stage_granted.wait)

    def _await_loading_permit(self) -> None:
        """Make the job wait before it loads its data, so that few hold data and wait for a GPU."""
        permits = self._shared.loading_permits
        if permits is None or self._has_loading_permit or self.has_had_gpu:
            return
        must_wait = not permits.acquire(blocking=False)
        if must_wait:
            self._update_reservation(waiting=time.time_ns())
            self._wait_while_job_lives(lambda seconds: permits.acquire(timeout=seconds))
        with self._lock:
            if self._has_loading_permit:  # Another thread of the job has got one meanwhile.
                permits.release()
            self._has_loading_permit = True
        if must_wait:
            self._await_grant(ResourceRequest())  # Its CPUs were lent out while it waited.

    def _release_loading_permit(self) -> None:
        if not (self._shared.loading_permits and self._has_loading_permit):
            return
        with self._lock:
            if self._has_loading_permit:
                self._has_loading_permit = False
                self._shared.loading_permits.release()

    def _wait_while_job_lives(self, wait: Callable[[float], bool]) -> None:
        """Call `wait` with a timeout until it succeeds. Raise if the job ends first."""
        while not wait(_ALIVE_CHECK_PERIOD):
            if not self.stop_token.process_alive:
                raise JobyardError("The job has ended.")

    def _update_reservation(self, **changes: Any) -> None:
        """Make a change that reserves nothing more, and so needs no check against the node."""
        with self._lock:
            self.reservation = structs.replace(self.reservation, **changes)
            self._store_reservation(self.reservation)

    def _store_reservation(
        self, reservation: Reservation, decision: Decision | None = None
    ) -> UpdateResult:
        """Store a reservation. What the job has lent counts against neither a share nor a quota."""
        amounts = Amounts.of(reservation.total, self._sampler.capacity)
        if reservation.lends_cpus:
            amounts = structs.replace(amounts, slots=0, cpus=0)
        return self._store.nodes.update_reservation(
            self._sampler.node, self._token, reservation, amounts, decision
        )


def _describe_gpu_share(grant: Grant) -> str:
    if not grant.gpus:
        return "no GPU"
    share = max(grant.gpus.values())
    return "a whole GPU" if share == WHOLE else show_size(share)
