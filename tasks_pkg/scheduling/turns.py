"""Decides in which order the waiting jobs may have a worker's slots and its node's resources.

These are pure functions. The next job is the first in this order that packing.py finds room for:

1. Jobs for which others have been preempted on this node. No other job gets what is kept for them.
2. Jobs that have been overtaken too often, unless a job of the same size has an earlier turn. The
   most overtaken is first.
3. The jobs of the owner with the smallest share. A tie goes to the one who has used least lately,
   and then to the one who has waited longest.
4. Preemptible jobs that would take their owners beyond their quotas.

One owner's jobs go by priority, queue and place, after the stages of their running jobs. If the
pool's order is "fifo", so do all jobs. A job that its owner's quota forbids is left out.
"""

import functools
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from more_itertools import partition, takewhile_inclusive, unique_everseen

from tasks_pkg.model.pool.owners import Amounts, KeptRoom, Order
from tasks_pkg.model.resources import Grant, Node, ResourceRequest
from tasks_pkg.scheduling import packing
from tasks_pkg.scheduling.shares import Shares
from tasks_pkg.scheduling.waiting import Turn, Waiting, stages_on, turn_of


class Offer(NamedTuple):
    """What a worker has to give."""

    worker: str
    node_id: str
    node: Node
    free_slots: int
    kept: Sequence[KeptRoom] = ()
    """What is kept, on any node, for the jobs and stages that others are preempted for."""

    @property
    def kept_on_node(self) -> list[KeptRoom]:
        return [room for room in self.kept if room.node == self.node_id]

    def has_slot_for(self, turn: Turn) -> bool:
        kept_for = {
            room.job for room in self.kept if room.worker == self.worker and room.amounts.slots
        }
        return self.free_slots > (0 if turn.candidate.job in kept_for else len(kept_for))


class Choice(NamedTuple):
    """What goes next, what it gets, and the jobs that it overtakes."""

    turn: Turn
    grant: Grant
    passed: list[str]


class Outlook(NamedTuple):
    """What a worker should do now."""

    choice: Choice | None
    is_starving: bool
    """Whether stages have kept a job waiting so long that no plain job may be let in."""


def decide(offer: Offer, waiting: Sequence[Waiting], shares: Shares) -> Outlook:
    """Choose among a node's waiting stages and these jobs, as `in_queue_order` gave them."""
    node = offer.node
    in_turn = _in_turn(offer, waiting, shares)
    # A plain job takes any free slot, so only stages, which need none, can go after it.
    turns = list(takewhile_inclusive(lambda turn: not turn.is_plain, in_turn))
    turns += [turn for turn in in_turn[len(turns) :] if turn.waiting is None]
    will_fit = [turn for turn in turns if _could_fit_later(turn, node)]
    has_stages = any(held.wants or held.stage != Grant() for held in node.reservations)
    is_starving = has_stages and any(turn.is_overdue for turn in will_fit)
    allowed = {
        turn.candidate.job: turn
        for turn in turns
        if not turn.waiting or (offer.has_slot_for(turn) and not (is_starving and turn.is_plain))
    }
    chosen = packing.choose(node, (turn.candidate for turn in allowed.values()), offer.kept_on_node)
    if chosen is None:
        return Outlook(None, is_starving)
    turn = allowed[chosen.job]
    if turn.waiting is None:
        passed = [other.candidate.job for other in will_fit]
    elif turn.candidate.need:
        passed = chosen.passed + _passed_by_own(node, waiting, shares, turn)
        if shares.rules.order is Order.FAIR:
            passed += _passed_by_turn(node, in_turn, shares, turn)
    else:
        passed = []
    return Outlook(Choice(turn, chosen.grant, list(dict.fromkeys(passed))), is_starving)


def in_queue_order(
    waiting: Sequence[Waiting], queues: Sequence[str], *, queues_are_ranked: bool
) -> list[Waiting]:
    """Order jobs by priority, queue and place, with only the first plain job of each owner.

    If the queues are not ranked, they take turns, and `queues` starts with the one that is next.
    """
    others, plain = partition(lambda job: job.is_plain, waiting)
    by_queue = sorted(plain, key=lambda job: (job.rank, queues.index(job.queue), job.place))
    return sorted(
        [*others, *unique_everseen(by_queue, key=lambda job: job.owner)],
        key=lambda job: (job.rank, queues.index(job.queue) if queues_are_ranked else 0, job.place),
    )


def _in_turn(offer: Offer, waiting: Sequence[Waiting], shares: Shares) -> list[Turn]:
    """Return the stages and the jobs in the order that this module's docstring gives."""
    with_room = {room.job for room in offer.kept_on_node}
    turns = [*stages_on(offer.node), *(turn_of(job, offer.node) for job in waiting)]
    allowed = _leaving_quota_for(offer.kept, within_quotas(turns, shares), shares)
    turns = list(_up_to_plain_jobs(allowed, with_room))
    if shares.rules.order is Order.FAIR and len({turn.owner for turn in turns}) > 1:
        turns = _overdue_first(_by_owner(turns, shares))
    turns = _first(turns, lambda turn: not turn.is_beyond_quota(shares))
    return _first(turns, lambda turn: turn.candidate.job in with_room)


def _leaving_quota_for(
    kept: Sequence[KeptRoom], turns: Iterable[Turn], shares: Shares
) -> Iterator[Turn]:
    """Leave out what would use up the quota that a job needs to take the room made for it."""
    with_room = {room.job for room in kept}
    afterwards = functools.reduce(Shares.with_room_given, kept, shares)
    return (
        turn
        for turn in turns
        if turn.candidate.job in with_room or not turn.is_forbidden(afterwards)
    )


def _up_to_plain_jobs(turns: Iterable[Turn], with_room: Container[str]) -> Iterator[Turn]:
    """Leave out each owner's jobs after their first plain one, which takes any free slot."""
    with_plain_job: set[str] = set()
    for turn in turns:
        if turn.owner not in with_plain_job or turn.candidate.job in with_room:
            yield turn
        if turn.is_plain:
            with_plain_job.add(turn.owner)


def _could_fit_later(turn: Turn, node: Node) -> bool:
    """Return whether it is a job with a request that the end of the node's jobs would meet."""
    need = turn.candidate.need
    return bool(turn.waiting and need and packing.grant_after_release(need, node))


def _passed_by_turn(node: Node, turns: Sequence[Turn], shares: Shares, chosen: Turn) -> list[str]:
    """Return the older jobs with later turns whose owners will have less of what they wait for.

    An owner who holds many slots and no GPU would otherwise never get one.
    """
    winner = shares.standing(chosen.owner).held + chosen.amounts

    def has_less(turn: Turn) -> bool:
        held, need = shares.standing(turn.owner).held, turn.candidate.need
        if need.gpus:
            return held.gpus < winner.gpus
        return held.cpus < winner.cpus if need.cpus else held.gigabytes < winner.gigabytes

    return [
        turn.candidate.job
        for turn in turns[turns.index(chosen) + 1 :]
        if turn.owner != chosen.owner
        and turn.place < chosen.place
        and _size(turn.candidate.need) != _size(chosen.candidate.need)
        and has_less(turn)
        and _could_fit_later(turn, node)
    ]


def _passed_by_own(
    node: Node, waiting: Sequence[Waiting], shares: Shares, chosen: Turn
) -> list[str]:
    """Return the earlier jobs of the same owner, including those that wait for the GPU quota."""
    earlier = takewhile(lambda job: job != chosen.waiting, waiting)
    turns = (turn_of(job, node) for job in earlier if job.owner == chosen.owner)
    return [
        turn.candidate.job
        for turn in turns
        if _could_fit_later(turn, node)
        and (not turn.is_forbidden(shares) or _waits_for_own_gpus(turn, shares))
    ]


def within_quotas(turns: Sequence[Turn], shares: Shares) -> Iterator[Turn]:
    """Leave out what quotas forbid. An overdue job's owner saves up their GPU quota for it."""
    saving_up: set[str] = set()
    for turn in turns:
        if turn.is_forbidden(shares):
            if is_saved_up_for(turn, shares):
                saving_up.add(turn.owner)
        elif turn.preemptible or not (turn.amounts.gpus and turn.owner in saving_up):
            yield turn


def is_saved_up_for(turn: Turn, shares: Shares) -> bool:
    """Return whether its owner's later jobs must leave the GPU quota to a job or a stage."""
    return turn.is_overdue and _waits_for_own_gpus(turn, shares)


def _waits_for_own_gpus(turn: Turn, shares: Shares) -> bool:
    """Return whether a job will be within the GPU quota once its owner's busy jobs have ended.

    Those that wait for other jobs would never end if the quota were saved up meanwhile.
    """
    standing, gpus = shares.standing(turn.owner), turn.amounts.gpus
    limit = standing.quota.gpus if standing.quota else None
    if turn.preemptible or limit is None or gpus + standing.waiting.gpus > limit:
        return False
    return shares.blocking_quota(turn.owner, Amounts(gpus=gpus)) is not None


def _by_owner(turns: Sequence[Turn], shares: Shares) -> list[Turn]:
    first_places: dict[str, int] = {}
    for turn in turns:
        first_places[turn.owner] = min(turn.place, first_places.get(turn.owner, turn.place))
    ranks = {owner: (*shares.rank(owner), place, owner) for owner, place in first_places.items()}
    return sorted(turns, key=lambda turn: ranks[turn.owner])


def _overdue_first(turns: Sequence[Turn]) -> list[Turn]:
    """Keep other owners' small jobs from taking, again and again, what a large one waits for."""
    first_of_size = unique_everseen(turns, key=lambda turn: _size(turn.candidate.need))
    passes = {
        turn.candidate.job: turn.candidate.passes for turn in first_of_size if turn.is_overdue
    }
    turns = sorted(turns, key=lambda turn: -passes.get(turn.candidate.job, 0))
    if any(turn.waiting and turn.is_overdue for turn in turns):
        # What is set aside for a job must not hold up a stage, whose job may be in its way.
        return _first(turns, lambda turn: turn.waiting is None)
    return turns


def _size(need: ResourceRequest) -> tuple[object, ...]:
    if need.gpus:
        return need.gpus, need.gpu_memory, need.device
    return need.cpus, need.memory


def _first(turns: Sequence[Turn], goes_first: Callable[[Turn], bool]) -> list[Turn]:
    return sorted(turns, key=lambda turn: not goes_first(turn))
