"""Decides what a job's stage may ask of its node. These are pure functions."""

import math
from collections.abc import Mapping
from typing import Any

from msgspec import structs

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import Options
from tasks_pkg.model.resources import Capacity, Reservation, ResourceRequest
from tasks_pkg.scheduling import packing, sizing

_STAGE_OPTIONS = ("cpus", "memory", "gpus", "gpu_memory", "device")


def stage_request(
    asked: Mapping[str, Any],
    reservation: Reservation,
    capacity: Capacity,
    *,
    memory_growth: int = 0,
    gpu_boost: int = 1,
) -> ResourceRequest:
    """Return what to reserve for a stage, or raise `InvalidInput` if it can never have it.

    The last two arguments say how the job's request has grown since it ran out of memory:
    `memory_growth` in bytes, and `gpu_boost` as a factor for its share of a GPU.
    """
    request = _parse(asked)
    if request.gpus:
        request = _restrict_gpus(request, reservation)
    # The job's own request has grown to cover its stages too.
    request = structs.replace(request, memory=max(0, request.memory - memory_growth))

    own = reservation.grant
    total_memory = request.memory + own.memory if request.memory else 0
    total = structs.replace(request, cpus=request.cpus + own.cpus, memory=total_memory)
    if not packing.could_ever_fit(total, capacity):
        raise InvalidInput(
            f"It needs {request}, which this worker can never give it. "
            "Use a queue whose workers can."
        )
    if gpu_boost == 1 or not request.gpus:
        return request
    share = request.gpu_memory * gpu_boost if request.gpu_memory else math.inf
    return sizing.with_share(request, share, [capacity])


def _parse(asked: Mapping[str, Any]) -> ResourceRequest:
    if unknown := [name for name in asked if name not in _STAGE_OPTIONS]:
        raise InvalidInput(
            f"A stage cannot ask for {unknown[0]}. Choose from: {', '.join(_STAGE_OPTIONS)}."
        )
    request = Options().updated(asked).need
    if request.auto:
        raise InvalidInput('A stage cannot ask for "auto". Give a size.')
    return request


def _restrict_gpus(request: ResourceRequest, reservation: Reservation) -> ResourceRequest:
    """Keep a stage to the GPUs that the job's first stage had, if there was one."""
    if reservation.grant.gpus:
        # Jobs that held one GPU and waited for another could wait for each other.
        raise InvalidInput("The job holds a GPU already. Ask in the job or in its stages.")
    if not (pinned := reservation.pinned):
        return request
    # CUDA reads its mask once, so "cuda:0" stays the first GPU of the first stage.
    if request.gpus > len(pinned) or request.device not in (None, pinned[0]):
        raise InvalidInput(f"The job can use only GPU {', '.join(pinned)}, as at first.")
    return structs.replace(request, device=",".join(pinned[: request.gpus]))
