"""Decides which jobs and stages get a node's CPUs, memory and GPUs. These are pure functions.

The rules are:

- A request must fit both in what is unreserved and in what is really free. So a reservation counts
  in full before it is used, and use by other processes counts too.
- For CPUs, only reservations count. A job that waits for a stage or a job lends its CPUs out.
- A whole GPU is given only if nobody has a share of it and other processes hardly use it.
- A share goes to the fullest GPU that has room for it, which keeps the other GPUs whole.
- The first candidate that fits is chosen, so a small job may overtake a large one.
- Once a job has been overtaken `MOST_PASSES` times, what it needs is set aside for it.
- Nothing is set aside for a job that would not fit even if the pool's own jobs ended.
- A waiting stage has resources set aside at once, unless every job with a reservation is waiting.
- If the jobs all wait for each other's memory, one of them is stopped.
- If the node runs out of memory, the job that is furthest over its reservation is stopped.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec import structs

from tasks_pkg.model.pool.owners import KeptRoom
from tasks_pkg.model.resources import (
    WHOLE,
    Capacity,
    FreeSample,
    Gpu,
    Grant,
    Node,
    Reservation,
    ResourceRequest,
    Usage,
)
from tasks_pkg.model.values.units import show_size

MOST_PASSES = 8
"""How many later jobs may overtake a job before what it needs is set aside for it."""

_CPU_ROUNDING_ERROR = 1e-9


class Headroom(NamedTuple):
    """What can still be reserved on a node. An amount is negative if it is overcommitted."""

    cpus: float
    memory: int
    shares: dict[str, int]
    """The memory that is left on each GPU that answers, and that no job has whole."""
    idle: list[str]
    """The GPUs that can be given whole."""

    def __str__(self) -> str:
        parts = [f"{max(0, self.cpus):g} CPUs", f"{show_size(max(0, self.memory))} of memory"]
        for index, left in self.shares.items():
            if index in self.idle:
                size = f" ({show_size(left)})" if left > 0 else ""
                parts.append(f"GPU {index} whole{size}")
            else:
                parts.append(f"{show_size(max(0, left))} of GPU {index}")
        if not self.shares:
            parts.append("no GPU")
        return ", ".join(parts)


class Candidate(NamedTuple):
    """A job, or a running job's stage, that waits for resources."""

    job: str
    need: ResourceRequest
    passes: int = 0
    """How often a later job has overtaken it."""
    pinned: tuple[str, ...] = ()
    """The GPUs that an earlier stage of the job has used."""


class Allocation(NamedTuple):
    """The candidate that goes next, and what it gets."""

    job: str
    grant: Grant
    passed: list[str]
    """The earlier candidates that it overtakes, and that could have run here in time."""


class _Load(NamedTuple):
    """What one job has reserved, and what it really uses."""

    reserved: Grant
    used: Usage


# What is left on a node


def headroom_of(node: Node) -> Headroom:
    """Return what can still be reserved on a node."""
    loads = [
        _Load(reservation.total, node.usage.get(reservation.job, Usage()))
        for reservation in node.reservations
    ]
    shares: dict[str, int] = {}
    idle: list[str] = []
    for gpu in node.capacity.gpus:
        loads_on_gpu = [load for load in loads if gpu.index in load.reserved.gpus]
        is_taken = any(load.reserved.gpus[gpu.index] == WHOLE for load in loads_on_gpu)
        if is_taken or gpu.index in node.free.errors:
            continue
        shares[gpu.index] = _gpu_memory_left(node, gpu, loads_on_gpu)
        if not loads_on_gpu and gpu.index not in node.free.busy:
            idle.append(gpu.index)
    return Headroom(_cpus_left(node), _memory_left(node, loads), shares, idle)


def memory_used_by_jobs(node: Node) -> int:
    return sum(usage.memory for usage in node.usage.values())


def _cpus_left(node: Node) -> float:
    """Return the unreserved CPUs. A job that waits computes nothing, so it has none."""
    return node.capacity.cpus - sum(
        reservation.total.cpus
        for reservation in node.reservations
        if reservation.waiting is None and not reservation.lends_cpus
    )


def _memory_left(node: Node, loads: Sequence[_Load]) -> int:
    """Return the memory that is both unreserved and really free."""
    unreserved, free = node.capacity.memory, node.free.memory
    for reserved, used in loads:
        unreserved -= max(reserved.memory, used.memory)
        # What a job has reserved but not yet used still looks free.
        free -= max(0, reserved.memory - used.memory)
    with_reservation = {reservation.job for reservation in node.reservations}
    for job, usage in node.usage.items():
        if job not in with_reservation:
            unreserved -= usage.memory
    return min(unreserved, free)


def _gpu_memory_left(node: Node, gpu: Gpu, loads: Sequence[_Load]) -> int:
    """Return the memory of a GPU that is both unreserved and, if that is measured, really free."""
    unreserved = gpu.usable
    not_yet_used = of_unseen_jobs = 0
    for reserved, used in loads:
        share = reserved.gpus[gpu.index]
        unreserved -= share
        if seen := used.gpus.get(gpu.index):
            not_yet_used += max(0, share - seen)
        else:
            of_unseen_jobs += share
    if gpu.index not in node.free.gpus:
        return unreserved
    # In a container NVML may name no process that we know. New use is then taken to be our jobs'.
    not_yet_used += max(0, of_unseen_jobs - node.free.unattributed.get(gpu.index, 0))
    return min(unreserved, node.free.gpus[gpu.index] - not_yet_used)


# Whether a request fits


def fit(need: ResourceRequest, headroom: Headroom, capacity: Capacity) -> Grant | None:
    """Return what a request would get out of this headroom, or None if it does not fit."""
    if need.cpus and need.cpus > headroom.cpus + _CPU_ROUNDING_ERROR:
        return None
    if need.memory and need.memory > headroom.memory:
        return None
    suitable = {gpu.index for gpu in capacity.gpus if _is_suitable(gpu, need)}
    gpus = [index for index in _gpus_with_room(need, headroom) if index in suitable]
    if len(gpus) < need.gpus:
        return None
    chosen = sorted(gpus[: need.gpus], key=int)
    return Grant(need.cpus, need.memory, dict.fromkeys(chosen, need.gpu_memory))


def could_ever_fit(need: ResourceRequest, capacity: Capacity) -> bool:
    """Return whether a request would fit on a node of this capacity if nothing else ran there."""
    empty_node = Node(capacity, FreeSample(capacity.memory))
    return fit(need, headroom_of(empty_node), capacity) is not None


def grant_after_release(need: ResourceRequest, node: Node) -> Grant | None:
    """Return what a request would get once the node's reservations have all been released.

    None means that waiting for them would not help: the node is too small, or what is in the way
    has no reservation, as with other processes.
    """
    jobs = {reservation.job for reservation in node.reservations}
    return fit(need, headroom_of(after_release(node, jobs)), node.capacity)


def free_part(grant: Grant, node: Node) -> Grant:
    """Return as much of a future grant as is free already."""
    headroom = headroom_of(node)
    gpus = {
        index: WHOLE if index in headroom.idle else left
        for index, left in headroom.shares.items()
        if index in grant.gpus and (left > 0 or index in headroom.idle)
    }
    cpus, memory = min(grant.cpus, headroom.cpus), min(grant.memory, headroom.memory)
    return Grant(max(0, cpus), max(0, memory), gpus)


def _gpus_with_room(need: ResourceRequest, headroom: Headroom) -> list[str]:
    """Return the GPUs that have room for a request. For a share, the fullest comes first."""
    if need.gpu_memory == WHOLE:
        return headroom.idle
    gpus = [index for index, left in headroom.shares.items() if left >= need.gpu_memory]
    return sorted(gpus, key=lambda index: headroom.shares[index])


def _is_suitable(gpu: Gpu, need: ResourceRequest) -> bool:
    """Return whether a GPU is large enough, and is among those that the request names, if any."""
    if 0 < gpu.memory < need.min_gpu_memory:  # A GPU of unknown size may be large enough.
        return False
    if need.device is None or gpu.index in need.device.split(","):
        return True
    return bool(gpu.uuid) and gpu.uuid.startswith(need.device)


# Which job goes next


def choose(
    node: Node, candidates: Iterable[Candidate], kept: Sequence[KeptRoom] = ()
) -> Allocation | None:
    """Return the first candidate that fits beside what is set aside for earlier ones.

    Only their own jobs may have the grants that are `kept`.
    """
    passed: list[str] = []
    set_aside: list[Grant] = []
    for candidate in candidates:
        for_others = _kept_from(candidate.job, kept)
        headroom = headroom_of(with_grants(_ignoring_leftovers(node, candidate.pinned), for_others))
        grant = fit(candidate.need, _subtract(headroom, set_aside), node.capacity)
        if grant is not None:
            return Allocation(candidate.job, grant, passed)
        future_grant = grant_after_release(candidate.need, node)
        if future_grant is not None:
            passed.append(candidate.job)
            if candidate.passes >= MOST_PASSES:
                set_aside.append(future_grant)
    return None


def _kept_from(job: str, kept: Sequence[KeptRoom]) -> list[Grant]:
    """Return the kept grants that a job may not use.

    Jobs that room is kept for may have each other's CPUs and memory, which are all alike.
    """
    if any(room.job == job for room in kept):
        return [Grant(gpus=room.grant.gpus) for room in kept if room.job != job]
    return [room.grant for room in kept]


def stage_candidates(node: Node) -> list[Candidate]:
    """Return the stages that wait for resources on a node, the longest waiting first.

    Their jobs have already loaded their data, so nothing may overtake a stage and delay it. That
    does not hold when every job is waiting: none will release anything, so any stage that fits
    must go.
    """
    waiting = [reservation for reservation in node.reservations if reservation.waiting is not None]
    all_are_waiting = len(waiting) == len(node.reservations)
    passes = 0 if all_are_waiting else MOST_PASSES
    candidates = []
    for reservation in sorted(waiting, key=_waiting_since):
        if reservation.wants is None:
            continue
        # The job also needs back the CPUs that it lent out while it waited.
        cpus = reservation.wants.cpus + reservation.total.cpus
        need = structs.replace(reservation.wants, cpus=cpus)
        candidates.append(Candidate(reservation.job, need, passes, reservation.pinned))
    return candidates


def _subtract(headroom: Headroom, grants: Sequence[Grant]) -> Headroom:
    """Return the headroom without these grants. Even a share takes its whole GPU out."""
    taken = {index for grant in grants for index in grant.gpus}
    return Headroom(
        cpus=headroom.cpus - sum(grant.cpus for grant in grants),
        memory=headroom.memory - sum(grant.memory for grant in grants),
        shares={index: left for index, left in headroom.shares.items() if index not in taken},
        idle=[index for index in headroom.idle if index not in taken],
    )


def _waiting_since(reservation: Reservation) -> int:
    return reservation.waiting or 0


# Which job must stop


def deadlock_victim(node: Node) -> str | None:
    """Return the job to stop if all jobs wait for memory that only the others can free.

    The first stage that would fit if its job were alone is favoured. Of the other jobs, the one
    that began to wait last is stopped.
    """
    if any(reservation.waiting is None for reservation in node.reservations):
        return None
    stages = stage_candidates(node)
    if choose(node, stages) is not None:
        return None
    for stage in stages:
        others = [other for other in node.reservations if other.job != stage.job]
        if not others:
            continue
        alone = _ignoring_leftovers(
            after_release(node, {other.job for other in others}), stage.pinned
        )
        if fit(stage.need, headroom_of(alone), node.capacity) is not None:
            return max(others, key=_waiting_since).job
    return None


def oom_victim(node: Node, *, short: bool) -> str | None:
    """Return the job that is furthest over its memory reservation, if it must be stopped.

    It must be stopped in two cases:

    - The pool's jobs together use more than the node's capacity.
    - The node is `short` of free memory, and the job requested memory. One that requested none is
      spared, because other processes may be to blame.
    """
    reserved = {reservation.job: reservation.total.memory for reservation in node.reservations}
    excess = {job: usage.memory - reserved.get(job, 0) for job, usage in node.usage.items()}
    worst = max(excess, key=lambda job: excess[job], default=None)
    if worst is None or excess[worst] <= 0:
        return None
    if memory_used_by_jobs(node) > node.capacity.memory:
        return worst
    if short and reserved.get(worst):
        return worst
    return None


# What a node would look like


def _ignoring_leftovers(node: Node, pinned: Sequence[str]) -> Node:
    """Return the node as if those of a job's pinned GPUs that nobody has reserved were unused.

    What the job's earlier stage left on them must not keep its next stage waiting.
    """
    gpus = set(pinned) - reserved_gpus(node.reservations)
    if not gpus:
        return node
    return structs.replace(node, free=_without_gpu_samples(node.free, gpus))


def with_grants(node: Node, grants: Sequence[Grant]) -> Node:
    """Return the node as it would be if new jobs had got these grants, and used nothing yet."""
    added = (Reservation(job="", worker="", grant=grant) for grant in grants)
    return structs.replace(node, reservations=(*node.reservations, *added))


def after_release(node: Node, jobs: Collection[str]) -> Node:
    """Return the node as it would be once these jobs have ended.

    A GPU's use cannot always be told apart by process, so all the use of their GPUs is taken to
    be theirs.
    """
    released = [reservation for reservation in node.reservations if reservation.job in jobs]
    freed = sum(node.usage.get(job, Usage()).memory for job in jobs)
    free = _without_gpu_samples(node.free, reserved_gpus(released))
    return Node(
        capacity=node.capacity,
        free=structs.replace(free, memory=free.memory + freed),
        reservations=tuple(other for other in node.reservations if other.job not in jobs),
        usage={job: usage for job, usage in node.usage.items() if job not in jobs},
    )


def _without_gpu_samples(sample: FreeSample, gpus: set[str]) -> FreeSample:
    """Return the sample without its measurements of these GPUs, which then count as unused."""
    return structs.replace(
        sample,
        gpus={index: free for index, free in sample.gpus.items() if index not in gpus},
        busy=tuple(index for index in sample.busy if index not in gpus),
    )


def reserved_gpus(reservations: Iterable[Reservation]) -> set[str]:
    return {index for reservation in reservations for index in reservation.total.gpus}
