"""One attempt's share of its node: its grant, its stages, and what follows if it runs out."""

import math
import threading
import time
from typing import Any

from msgspec import structs

from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import InvalidInput, JobyardError
from tasks_pkg.model.options import Options
from tasks_pkg.model.record import Record
from tasks_pkg.model.resources import Grant, Node, Reservation, ResourceRequest
from tasks_pkg.model.values.units import show_size
from tasks_pkg.scheduling import packing
from tasks_pkg.store import Store
from tasks_pkg.store.attempts.writer import PeakUsage
from tasks_pkg.store.resources.nodes import UpdateResult
from workers.attempt.stop_token import StopToken
from workers.resources.allocator import NodeAllocator
from workers.resources.sampler import UsageSample

_ASKED = ("cpus", "memory", "gpus", "gpu_memory", "device")


class Allocation:
    def __init__(
        self,
        allocator: NodeAllocator,
        store: Store,
        record: Record,
        token: str,
        stop_token: StopToken,
    ) -> None:
        self._allocator = allocator
        self._sampler = allocator.sampler
        self._store = store
        self._state = state = record.state
        self._token = token
        self.job = state.id
        self.stop_token = stop_token
        self.usage_sample = UsageSample()
        self.began = time.monotonic()
        granted = state.attempts[-1].holding
        self.reservation = (
            decode(granted, Reservation) if granted else Reservation(state.id, allocator.worker)
        )
        self._kills_before = self._sampler.host.kernel_kills()
        self._largest = self.reservation.grant
        self._options = record.spec.options
        self.has_set_threads = False
        self._is_loader = False
        self._granted = threading.Event()
        self._one_stage = threading.Lock()

    def __enter__(self) -> "Allocation":
        self._allocator.allocations[self._token] = self
        return self

    def __exit__(self, *_: object) -> None:
        del self._allocator.allocations[self._token]
        self._stop_loading()

    def variables(self) -> tuple[dict[str, str], dict[str, str]]:
        """Those that the job's own `env` may go over, and those that it may not."""
        found = self.reservation.grant.variables()
        cuda = {name: found.pop(name) for name in list(found) if name.startswith("CUDA_")}
        hides = self._sampler.capacity.gpus or self._allocator.settings.gpus is not None
        return ({"CUDA_VISIBLE_DEVICES": ""} if hides else {}) | found, cuda

    def begin_stage(self, asked: dict[str, Any]) -> dict[str, Any]:
        """Wait for a stage's resources. Returns its variables, its device, and if it holds any."""
        need = self._stage_need(asked)
        self._await_turn_to_load()
        if need:
            if not self._one_stage.acquire(blocking=False):
                raise InvalidInput("A stage with resources is open already. Ask for all in one.")
            self._await_grant(need)
        total = self.reservation.total
        found = total.variables() if need else {}
        threads = {name: found.pop(name) for name in list(found) if not name.startswith("CUDA_")}
        self.has_set_threads |= bool(need.cpus)
        if need.gpus and not self.reservation.pinned:
            self._write(pinned=tuple(total.gpus))
            self._stop_loading()
        else:
            found = {}
        return {
            "gpus": found,
            "threads": {
                name: each for name, each in threads.items() if name not in self._options.env
            },
            "device": "cuda:0" if total.gpus else "cpu",
            "holds": bool(need),
        }

    def grant_stage(self, grant: Grant, version: int, passed: list[str]) -> bool:
        """From the allocator thread. False means that the attempt is over."""
        if self.reservation.wants is None:
            return False
        stage = structs.replace(grant, cpus=self.reservation.wants.cpus)
        granted = structs.replace(self.reservation, stage=stage, waiting=None, wants=None)
        done = self._store.nodes.update_reservation(
            self._sampler.node, self._token, granted, version, passed
        )
        if done is UpdateResult.DONE:
            self.reservation, self._largest = granted, granted.total
            self._granted.set()
        return done is not UpdateResult.SUPERSEDED

    def end_stage(self) -> None:
        self._write(stage=Grant())
        self._one_stage.release()

    def kernel_has_killed(self) -> bool:
        return self._sampler.host.kernel_kills() > self._kills_before

    def peak_usage(self, *, ran_out: bool, on_gpu: bool) -> PeakUsage:
        peak_usage = PeakUsage(self.usage_sample.peak or None, self.usage_sample.gpu_peak or None)
        if not ran_out:
            return peak_usage
        workers = self._store.workers.read()[0]
        # Our own reading is taken anew, since the last may still count the job that has just ended.
        others = [
            each
            for each in workers
            if self._state.queue in each.queues and each.id != self._allocator.worker
        ]
        nodes = [Node(self._sampler.capacity, self._sampler.read(), usage=self._allocator.usage())]
        nodes += [each.view(workers) for each in others]
        had = self.reservation.grant if on_gpu else self._largest
        larger = packing.grown(self._need(), had, self.usage_sample.peak, nodes, on_gpu=on_gpu)
        return structs.replace(
            peak_usage, need=larger or None, gpu_boost=self._state.gpu_boost * (1 + on_gpu)
        )

    def figures(self, *, on_gpu: bool) -> str:
        if on_gpu:
            share = max(self._largest.gpus.values(), default=None)
            had = "no GPU" if share is None else show_size(share) if share else "a whole GPU"
            peak = self.usage_sample.gpu_peak
        else:
            had = show_size(self._largest.memory) if self._largest.memory else "no reservation"
            peak = self.usage_sample.peak
        seen = f"was seen to use {show_size(peak)}" if peak else "its use was not seen"
        return f"It ran out of {'GPU ' * on_gpu}memory. It had {had}, and {seen}."

    def _stage_need(self, asked: dict[str, Any]) -> ResourceRequest:
        if unknown := [name for name in asked if name not in _ASKED]:
            raise InvalidInput(
                f"A stage cannot ask for {unknown[0]}. Choose from: {', '.join(_ASKED)}."
            )
        need, capacity = Options().updated(asked).need, self._sampler.capacity
        if need.auto:
            raise InvalidInput('A stage cannot ask for "auto". Give a size.')
        if need.gpus and self.reservation.grant.gpus:
            # Jobs that held one GPU and waited for another could wait for each other.
            raise InvalidInput("The job holds a GPU already. Ask in the job or in its stages.")
        if need.gpus and (pinned := self.reservation.pinned):
            # CUDA reads its mask once, so "cuda:0" stays the first GPU of the first stage.
            if need.gpus > len(pinned) or need.device not in (None, pinned[0]):
                raise InvalidInput(f"The job can use only GPU {', '.join(pinned)}, as at first.")
            need = structs.replace(need, device=",".join(pinned[: need.gpus]))
        own = self.reservation.grant
        # After running out, the job's own request has grown to cover its stages too.
        growth = self._need().memory - self._options.need.memory
        need = structs.replace(need, memory=max(0, need.memory - growth))
        memory = need.memory and need.memory + own.memory
        if not packing.could_ever_fit(
            structs.replace(need, cpus=need.cpus + own.cpus, memory=memory), capacity
        ):
            raise InvalidInput(
                f"It needs {need}, which this worker can never give it. "
                "Use a queue whose workers can."
            )
        if self._state.gpu_boost == 1 or not need.gpus:
            return need
        return packing.with_share(
            need, need.gpu_memory * self._state.gpu_boost or math.inf, [capacity]
        )

    def _need(self) -> ResourceRequest:
        return self._state.need

    def _await_grant(self, need: ResourceRequest) -> None:
        self._granted.clear()
        self._write(waiting=time.time_ns(), wants=need)
        self._wait_for(self._granted.wait)

    def _await_turn_to_load(self) -> None:
        """Under JOBYARD_MAX_WAITING, a job waits before it loads instead of after."""
        loaders, reservation = self._allocator.loaders, self.reservation
        if loaders is None or self._is_loader or reservation.pinned or reservation.grant.gpus:
            return
        if loaders.acquire(blocking=False):
            self._is_loader = True
            return
        self._write(waiting=time.time_ns())
        self._wait_for(lambda seconds: loaders.acquire(timeout=seconds))
        self._is_loader = True
        self._await_grant(ResourceRequest())  # Its CPUs were lent out meanwhile.

    def _stop_loading(self) -> None:
        if self._is_loader and self._allocator.loaders:
            self._is_loader = False
            self._allocator.loaders.release()

    def _wait_for(self, arrived: Any) -> None:
        while not arrived(0.1):
            if not self.stop_token.alive:
                raise JobyardError("The job has ended.")

    def _write(self, **changes: Any) -> None:
        self.reservation = structs.replace(self.reservation, **changes)
        self._store.nodes.update_reservation(
            self._sampler.node, self._token, self.reservation, None
        )
