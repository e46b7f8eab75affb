"""Decides how much a job requests when its size is "auto", or after it has run out of memory.

These are pure functions.
"""

import math
from collections.abc import Sequence

from msgspec import structs

from tasks_pkg.model.resources import WHOLE, Capacity, Grant, Node, ResourceRequest
from tasks_pkg.model.values.units import MB
from tasks_pkg.scheduling.packing import could_ever_fit, memory_used_by_jobs

# An "auto" request is the batch's highest peak times this factor, plus this margin.
_PEAK_FACTOR = 1.25
_PEAK_MARGIN = 100 * MB
_LEAST_MEMORY = 100 * MB
"""The smallest memory request that is derived from a job's use."""
_LARGEST_SHARE = 0.9
"""A share of more than this part of a GPU becomes a request for the whole GPU."""
_STEADILY_FREE = 0.95
"""The part of the free memory that a request may count on, since what is free drifts."""
_MORE_THAN_ANY_GPU = 2**62


def resolve_auto(need: ResourceRequest, node: Node, peak: int, gpu_peak: int) -> ResourceRequest:
    """Return the request with each "auto" replaced by a size, from the peaks of the job's batch.

    A peak is 0 until a job of the batch has ended. Until then, "auto" means half the node's memory
    or a whole GPU.
    """
    if "memory" in need.auto:
        wanted = _above_peak(peak) if peak else node.capacity.memory // 2
        available = min(wanted, _most_memory_for_one_job(node))
        need = structs.replace(need, memory=max(available, peak, _LEAST_MEMORY))
    if "gpu_memory" in need.auto and gpu_peak:
        need = with_share(need, _above_peak(gpu_peak), [node.capacity])
        need = structs.replace(need, min_gpu_memory=max(need.min_gpu_memory, gpu_peak))
    return structs.replace(need, auto=())


def grow_request(
    need: ResourceRequest, had: Grant, peak: int, nodes: Sequence[Node], *, on_gpu: bool
) -> ResourceRequest:
    """Return the request for the next attempt of a job that ran out of memory or GPU memory.

    It asks for twice as much of what ran out, but no more than a node that suits the job could
    really give. That size is then fixed, even if it was "auto".
    """
    suitable = [node for node in nodes if could_ever_fit(need, node.capacity)] or nodes
    exhausted = "gpu_memory" if on_gpu else "memory"
    need = structs.replace(need, auto=tuple(name for name in need.auto if name != exhausted))
    if on_gpu:
        return _with_more_gpu_memory(need, had, suitable)
    return _with_more_memory(need, had, peak, suitable)


def with_share(
    need: ResourceRequest, size: float, capacities: Sequence[Capacity]
) -> ResourceRequest:
    """Return the request with a share of `size` bytes on each of its GPUs.

    Most of a GPU is as good as all of it. So a share that would nearly fill every GPU, or exceed
    it, becomes a request for whole GPUs, of the largest size that a node could give.
    """
    share = int(min(size, _MORE_THAN_ANY_GPU))
    with_room_to_spare = structs.replace(need, gpu_memory=int(share / _LARGEST_SHARE))
    if _fits_on_any(with_room_to_spare, capacities):
        return structs.replace(need, gpu_memory=share)
    gpu_sizes = {gpu.memory for capacity in capacities for gpu in capacity.gpus}
    for gpu_size in sorted(gpu_sizes, reverse=True):
        whole = structs.replace(need, gpu_memory=WHOLE, min_gpu_memory=gpu_size)
        if _fits_on_any(whole, capacities):
            return whole
    return structs.replace(need, gpu_memory=WHOLE, min_gpu_memory=0)


def _with_more_memory(
    need: ResourceRequest, had: Grant, peak: int, nodes: Sequence[Node]
) -> ResourceRequest:
    doubled = 2 * max(had.memory, peak, _LEAST_MEMORY)
    available = min(doubled, max(_most_memory_for_one_job(node) for node in nodes))
    return structs.replace(need, memory=max(available, need.memory, _LEAST_MEMORY))


def _with_more_gpu_memory(
    need: ResourceRequest, had: Grant, nodes: Sequence[Node]
) -> ResourceRequest:
    if not need.gpus:
        return need
    share = max(had.gpus.values(), default=WHOLE)
    # A job that ran out on a whole GPU asks for the largest GPU that there is.
    size = math.inf if share == WHOLE else 2 * share
    return with_share(need, size, [node.capacity for node in nodes])


def _above_peak(peak: int) -> int:
    return int(peak * _PEAK_FACTOR) + _PEAK_MARGIN


def _fits_on_any(need: ResourceRequest, capacities: Sequence[Capacity]) -> bool:
    return any(could_ever_fit(need, capacity) for capacity in capacities)


def _most_memory_for_one_job(node: Node) -> int:
    """Return the memory that a job could get if no other job of the pool ran on the node."""
    free_if_alone = node.free.memory + memory_used_by_jobs(node)
    return min(node.capacity.memory, int(_STEADILY_FREE * free_if_alone))
