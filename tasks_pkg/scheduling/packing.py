"""Admission: who may have what on a node. These are pure functions."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import structs

from tasks_pkg.model.resources import (
    WHOLE,
    Capacity,
    FreeSample,
    Grant,
    Node,
    Reservation,
    ResourceRequest,
    Usage,
)
from tasks_pkg.model.values.units import MB, show_size

MOST_PASSES = 8
"""After so many later jobs have gone before one, what it needs is kept for it."""

_PEAK_FACTOR = 1.25
_PEAK_MARGIN = 100 * MB


class Headroom(NamedTuple):
    cpus: float
    memory: int
    shares: dict[str, int]
    """What can still be promised of each card that nobody has whole."""
    idle: list[str]

    def __str__(self) -> str:
        gpus = [
            f"GPU {index} whole"
            if index in self.idle
            else f"{show_size(max(0, left))} of GPU {index}"
            for index, left in self.shares.items()
        ]
        memory = f"{show_size(max(0, self.memory))} of memory"
        return ", ".join([f"{max(0, self.cpus):g} CPUs", memory, *(gpus or ["no GPU"])])


class Candidate(NamedTuple):
    job: str
    need: ResourceRequest
    passes: int = 0
    pinned: tuple[str, ...] = ()


class Choice(NamedTuple):
    job: str
    grant: Grant
    passed: list[str]
    """The earlier candidates that could have run here, given time."""


def headroom_of(node: Node) -> Headroom:
    """A promise counts in full, even before it is used, and so does anyone else's use."""
    held = [(each.total, node.usage.get(each.job, Usage())) for each in node.reservations]
    # One that waits for a stage computes nothing meanwhile.
    cpus = sum(each.total.cpus for each in node.reservations if each.waiting is None)
    jobs = {each.job for each in node.reservations}
    undeclared = sum(used.memory for job, used in node.usage.items() if job not in jobs)
    memory = min(
        node.capacity.memory
        - undeclared
        - sum(max(grant.memory, used.memory) for grant, used in held),
        node.free.memory - sum(max(0, grant.memory - used.memory) for grant, used in held),
    )
    shares, idle = {}, []
    for gpu in node.capacity.gpus:
        on_it = [
            (g.gpus[gpu.index], u.gpus.get(gpu.index, 0)) for g, u in held if gpu.index in g.gpus
        ]
        if any(share == WHOLE for share, _ in on_it):
            continue
        free = node.free.gpus.get(gpu.index, math.inf)
        unused = sum(max(0, share - used) for share, used in on_it)
        shares[gpu.index] = int(min(gpu.memory - sum(share for share, _ in on_it), free - unused))
        if not on_it and gpu.index not in node.free.busy:
            idle.append(gpu.index)
    return Headroom(node.capacity.cpus - cpus, memory, shares, idle)


def fit(need: ResourceRequest, room: Headroom, capacity: Capacity) -> Grant | None:
    """A share goes to the fullest card that takes it, which leaves others whole."""
    if (need.cpus and need.cpus > room.cpus + 1e-9) or (need.memory and need.memory > room.memory):
        return None
    gpus = room.idle
    if need.gpu_memory:
        gpus = sorted(
            (c for c in room.shares if room.shares[c] >= need.gpu_memory),
            key=lambda c: room.shares[c],
        )
    large = {gpu.index for gpu in capacity.gpus if gpu.memory >= need.min_gpu_memory}
    gpus = [gpu for gpu in gpus if gpu in large]
    if need.device is not None:
        named = {
            gpu.index
            for gpu in capacity.gpus
            if gpu.index in need.device.split(",")
            or (gpu.uuid and gpu.uuid.startswith(need.device))
        }
        gpus = [gpu for gpu in gpus if gpu in named]
    if len(gpus) < need.gpus:
        return None
    chosen = sorted(gpus[: need.gpus], key=int)
    return Grant(need.cpus, need.memory, dict.fromkeys(chosen, need.gpu_memory))


def could_ever_fit(need: ResourceRequest, capacity: Capacity) -> bool:
    return fit(need, headroom_of(Node(capacity, FreeSample(capacity.memory))), capacity) is not None


def choose(node: Node, candidates: Iterable[Candidate]) -> Choice | None:
    """The first candidate that fits beside what is being kept for those before it."""
    passed: list[str] = []
    kept: list[Grant] = []
    for job, need, passes, pinned in candidates:
        room = headroom_of(_ignoring_leftovers(node, pinned))
        taken = {gpu for each in kept for gpu in each.gpus}
        room = Headroom(
            room.cpus - sum(each.cpus for each in kept),
            room.memory - sum(each.memory for each in kept),
            {gpu: left for gpu, left in room.shares.items() if gpu not in taken},
            [gpu for gpu in room.idle if gpu not in taken],
        )
        if grant := fit(need, room, node.capacity):
            return Choice(job, grant, passed)
        if awaited := in_time(need, node):
            passed.append(job)
            kept += [awaited] * (passes >= MOST_PASSES)
    return None


def in_time(need: ResourceRequest, node: Node) -> Grant | None:
    """What it would get with our own jobs gone. Nothing is kept against outsiders."""
    return fit(need, headroom_of(_after_release(node, node.reservations)), node.capacity)


def stage_candidates(node: Node) -> list[Candidate]:
    """They have loaded their data, so none is passed at its cost, unless all wait.

    Each needs back the CPUs that it gave up meanwhile.
    """
    waiting = [each for each in node.reservations if each.waiting is not None]
    passes = MOST_PASSES * (len(waiting) < len(node.reservations))
    return [
        Candidate(
            each.job,
            structs.replace(each.wants, cpus=each.wants.cpus + each.total.cpus),
            passes,
            each.pinned,
        )
        for each in sorted(waiting, key=lambda each: each.waiting or 0)
        if each.wants is not None
    ]


def deadlocked(node: Node) -> str | None:
    """The job that must give way when all wait for memory that only the others can free."""
    if any(each.waiting is None for each in node.reservations) or choose(
        node, stage_candidates(node)
    ):
        return None
    for job, need, _, pinned in stage_candidates(node):
        others = [each for each in node.reservations if each.job != job]
        if others and fit(
            need, headroom_of(_ignoring_leftovers(_after_release(node, others), pinned)), node.capacity
        ):
            return max(others, key=lambda each: each.waiting or 0).job
    return None


def furthest_over(node: Node, *, short: bool) -> str | None:
    """The job that must go. One that declared nothing goes only if the pool itself is to blame."""
    overfull = sum(each.memory for each in node.usage.values()) > node.capacity.memory
    asked = {each.job: each.total.memory for each in node.reservations}
    over = {job: used.memory - asked.get(job, 0) for job, used in node.usage.items()}
    worst = max((job for job in over if over[job] > 0), key=over.__getitem__, default=None)
    return worst if worst and (overfull or (short and asked.get(worst))) else None


def measured(need: ResourceRequest, node: Node, peak: int, gpu_peak: int) -> ResourceRequest:
    """With figures for "auto". Until a job of the batch has ended: half the node, a whole card."""
    if "memory" in need.auto:
        wanted = int(peak * _PEAK_FACTOR) + _PEAK_MARGIN if peak else node.capacity.memory // 2
        need = structs.replace(need, memory=max(peak, _PEAK_MARGIN, min(wanted, _most_memory_for_one_job(node))))
    if "gpu_memory" in need.auto and gpu_peak:
        need = with_share(need, int(gpu_peak * _PEAK_FACTOR) + _PEAK_MARGIN, [node.capacity])
        need = structs.replace(need, min_gpu_memory=max(need.min_gpu_memory, gpu_peak))
    return structs.replace(need, auto=())


def grown(
    need: ResourceRequest, had: Grant, peak: int, nodes: Sequence[Node], *, on_gpu: bool
) -> ResourceRequest:
    """Twice as much of what ran out, but no more than a worker that suits it could really give."""
    nodes = [node for node in nodes if could_ever_fit(need, node.capacity)] or nodes
    auto = tuple(name for name in need.auto if name != ("gpu_memory" if on_gpu else "memory"))
    need = structs.replace(need, auto=auto)
    if not on_gpu:
        wanted = min(2 * max(had.memory, peak, _PEAK_MARGIN), max(map(_most_memory_for_one_job, nodes)))
        return structs.replace(need, memory=max(wanted, need.memory, _PEAK_MARGIN))
    share = max(had.gpus.values(), default=WHOLE)
    capacities = [node.capacity for node in nodes]
    return with_share(need, 2 * share or math.inf, capacities) if need.gpus else need


def with_share(
    need: ResourceRequest, size: float, capacities: Sequence[Capacity]
) -> ResourceRequest:
    """Most of a card is as good as all of it, so that becomes the largest card that would do."""
    share = structs.replace(need, gpu_memory=int(min(size, 2**62)))
    if any(
        could_ever_fit(structs.replace(share, gpu_memory=int(share.gpu_memory / 0.9)), each)
        for each in capacities
    ):
        return share
    sizes = sorted({gpu.memory for each in capacities for gpu in each.gpus}, reverse=True)
    wholes = [structs.replace(need, gpu_memory=WHOLE, min_gpu_memory=size) for size in [*sizes, 0]]
    return next(
        (it for it in wholes if any(could_ever_fit(it, each) for each in capacities)), wholes[-1]
    )


def _most_memory_for_one_job(node: Node) -> int:
    """The most memory that one job could be given, a little short, since what is free drifts."""
    alone = node.free.memory + sum(each.memory for each in node.usage.values())
    return min(node.capacity.memory, int(0.95 * alone))


def _ignoring_leftovers(node: Node, pinned: Sequence[str]) -> Node:
    """A job's leftovers on its own cards must not keep it waiting for them."""
    mine = set(pinned) - {gpu for each in node.reservations for gpu in each.total.gpus}
    return structs.replace(node, free=_without_gpu_samples(node.free, mine, 0)) if mine else node


def _without_gpu_samples(sample: FreeSample, gpus: set[str], freed: int) -> FreeSample:
    return FreeSample(
        sample.memory + freed,
        {gpu: free for gpu, free in sample.gpus.items() if gpu not in gpus},
        tuple(gpu for gpu in sample.busy if gpu not in gpus),
    )


def _after_release(node: Node, gone: Sequence[Reservation]) -> Node:
    """Where a card's use cannot be told apart by process, all of it is taken to be ours."""
    jobs, gpus = {each.job for each in gone}, {gpu for each in gone for gpu in each.total.gpus}
    freed = sum(node.usage.get(job, Usage()).memory for job in jobs)
    reservations = tuple(each for each in node.reservations if each.job not in jobs)
    usage = {job: used for job, used in node.usage.items() if job not in jobs}
    return Node(node.capacity, _without_gpu_samples(node.free, gpus, freed), reservations, usage)
