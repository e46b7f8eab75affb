"""Admission: who may have what on a node. These are pure functions."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import structs

from tasks_pkg.model.resources import WHOLE, Capacity, Grant, Holding, Need, Node, Reading, Usage
from tasks_pkg.model.values.units import MB, show_size

MOST_PASSES = 8
"""After so many later jobs have gone before one, what it needs is kept for it."""

_OVER_THE_PEAK = 1.25
_SLACK = 100 * MB


class Room(NamedTuple):
    cpus: float
    memory: int
    shares: dict[str, int]
    """What can still be promised of each card that nobody has whole."""
    idle: list[str]

    def __str__(self) -> str:
        cards = [
            f"GPU {index} whole"
            if index in self.idle
            else f"{show_size(max(0, left))} of GPU {index}"
            for index, left in self.shares.items()
        ]
        memory = f"{show_size(max(0, self.memory))} of memory"
        return ", ".join([f"{max(0, self.cpus):g} CPUs", memory, *(cards or ["no GPU"])])


class Candidate(NamedTuple):
    job: str
    need: Need
    passes: int = 0
    pinned: tuple[str, ...] = ()


class Choice(NamedTuple):
    job: str
    grant: Grant
    passed: list[str]
    """The earlier candidates that could have run here, given time."""


def room_of(node: Node) -> Room:
    """A promise counts in full, even before it is used, and so does anyone else's use."""
    held = [(each.total, node.usage.get(each.job, Usage())) for each in node.holdings]
    # One that waits for a stage computes nothing meanwhile.
    cpus = sum(each.total.cpus for each in node.holdings if each.waiting is None)
    jobs = {each.job for each in node.holdings}
    undeclared = sum(used.memory for job, used in node.usage.items() if job not in jobs)
    memory = min(
        node.capacity.memory
        - undeclared
        - sum(max(grant.memory, used.memory) for grant, used in held),
        node.reading.memory - sum(max(0, grant.memory - used.memory) for grant, used in held),
    )
    shares, idle = {}, []
    for card in node.capacity.cards:
        on_it = [
            (g.cards[card.index], u.cards.get(card.index, 0))
            for g, u in held
            if card.index in g.cards
        ]
        if any(share == WHOLE for share, _ in on_it):
            continue
        free = node.reading.cards.get(card.index, math.inf)
        unused = sum(max(0, share - used) for share, used in on_it)
        shares[card.index] = int(min(card.memory - sum(share for share, _ in on_it), free - unused))
        if not on_it and card.index not in node.reading.busy:
            idle.append(card.index)
    return Room(node.capacity.cpus - cpus, memory, shares, idle)


def fit(need: Need, room: Room, capacity: Capacity) -> Grant | None:
    """A share goes to the fullest card that takes it, which leaves others whole."""
    if (need.cpus and need.cpus > room.cpus + 1e-9) or (need.memory and need.memory > room.memory):
        return None
    cards = room.idle
    if need.gpu_memory:
        cards = sorted(
            (c for c in room.shares if room.shares[c] >= need.gpu_memory),
            key=lambda c: room.shares[c],
        )
    large = {card.index for card in capacity.cards if card.memory >= need.card_size}
    cards = [card for card in cards if card in large]
    if need.device is not None:
        named = {
            card.index
            for card in capacity.cards
            if card.index in need.device.split(",")
            or (card.uuid and card.uuid.startswith(need.device))
        }
        cards = [card for card in cards if card in named]
    if len(cards) < need.gpus:
        return None
    chosen = sorted(cards[: need.gpus], key=int)
    return Grant(need.cpus, need.memory, dict.fromkeys(chosen, need.gpu_memory))


def could_ever_fit(need: Need, capacity: Capacity) -> bool:
    return fit(need, room_of(Node(capacity, Reading(capacity.memory))), capacity) is not None


def choose(node: Node, candidates: Iterable[Candidate]) -> Choice | None:
    """The first candidate that fits beside what is being kept for those before it."""
    passed: list[str] = []
    kept: list[Grant] = []
    for job, need, passes, pinned in candidates:
        room = room_of(_forgiving(node, pinned))
        taken = {card for each in kept for card in each.cards}
        room = Room(
            room.cpus - sum(each.cpus for each in kept),
            room.memory - sum(each.memory for each in kept),
            {card: left for card, left in room.shares.items() if card not in taken},
            [card for card in room.idle if card not in taken],
        )
        if grant := fit(need, room, node.capacity):
            return Choice(job, grant, passed)
        if awaited := in_time(need, node):
            passed.append(job)
            kept += [awaited] * (passes >= MOST_PASSES)
    return None


def in_time(need: Need, node: Node) -> Grant | None:
    """What it would get with our own jobs gone. Nothing is kept against outsiders."""
    return fit(need, room_of(_without(node, node.holdings)), node.capacity)


def stage_candidates(node: Node) -> list[Candidate]:
    """They have loaded their data, so none is passed at its cost, unless all wait.

    Each needs back the CPUs that it gave up meanwhile.
    """
    waiting = [each for each in node.holdings if each.waiting is not None]
    passes = MOST_PASSES * (len(waiting) < len(node.holdings))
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
    if any(each.waiting is None for each in node.holdings) or choose(node, stage_candidates(node)):
        return None
    for job, need, _, pinned in stage_candidates(node):
        others = [each for each in node.holdings if each.job != job]
        if others and fit(need, room_of(_forgiving(_without(node, others), pinned)), node.capacity):
            return max(others, key=lambda each: each.waiting or 0).job
    return None


def furthest_over(node: Node, *, short: bool) -> str | None:
    """The job that must go. One that declared nothing goes only if the pool itself is to blame."""
    overfull = sum(each.memory for each in node.usage.values()) > node.capacity.memory
    asked = {each.job: each.total.memory for each in node.holdings}
    over = {job: used.memory - asked.get(job, 0) for job, used in node.usage.items()}
    worst = max((job for job in over if over[job] > 0), key=over.__getitem__, default=None)
    return worst if worst and (overfull or (short and asked.get(worst))) else None


def measured(need: Need, node: Node, peak: int, gpu_peak: int) -> Need:
    """With figures for "auto". Until a job of the batch has ended: half the node, a whole card."""
    if "memory" in need.auto:
        wanted = int(peak * _OVER_THE_PEAK) + _SLACK if peak else node.capacity.memory // 2
        need = structs.replace(need, memory=max(peak, _SLACK, min(wanted, _ceiling(node))))
    if "gpu_memory" in need.auto and gpu_peak:
        need = with_share(need, int(gpu_peak * _OVER_THE_PEAK) + _SLACK, [node.capacity])
        need = structs.replace(need, card_size=max(need.card_size, gpu_peak))
    return structs.replace(need, auto=())


def grown(need: Need, had: Grant, peak: int, nodes: Sequence[Node], *, on_gpu: bool) -> Need:
    """Twice as much of what ran out, but no more than a worker that suits it could really give."""
    nodes = [node for node in nodes if could_ever_fit(need, node.capacity)] or nodes
    auto = tuple(name for name in need.auto if name != ("gpu_memory" if on_gpu else "memory"))
    need = structs.replace(need, auto=auto)
    if not on_gpu:
        wanted = min(2 * max(had.memory, peak, _SLACK), max(map(_ceiling, nodes)))
        return structs.replace(need, memory=max(wanted, need.memory, _SLACK))
    share = max(had.cards.values(), default=WHOLE)
    capacities = [node.capacity for node in nodes]
    return with_share(need, 2 * share or math.inf, capacities) if need.gpus else need


def with_share(need: Need, size: float, capacities: Sequence[Capacity]) -> Need:
    """Most of a card is as good as all of it, so that becomes the largest card that would do."""
    share = structs.replace(need, gpu_memory=int(min(size, 2**62)))
    if any(
        could_ever_fit(structs.replace(share, gpu_memory=int(share.gpu_memory / 0.9)), each)
        for each in capacities
    ):
        return share
    sizes = sorted({card.memory for each in capacities for card in each.cards}, reverse=True)
    wholes = [structs.replace(need, gpu_memory=WHOLE, card_size=size) for size in [*sizes, 0]]
    return next(
        (it for it in wholes if any(could_ever_fit(it, each) for each in capacities)), wholes[-1]
    )


def _ceiling(node: Node) -> int:
    """The most memory that one job could be given, a little short, since what is free drifts."""
    alone = node.reading.memory + sum(each.memory for each in node.usage.values())
    return min(node.capacity.memory, int(0.95 * alone))


def _forgiving(node: Node, pinned: Sequence[str]) -> Node:
    """A job's leftovers on its own cards must not keep it waiting for them."""
    mine = set(pinned) - {card for each in node.holdings for card in each.total.cards}
    return structs.replace(node, reading=_unmeasured(node.reading, mine, 0)) if mine else node


def _unmeasured(reading: Reading, cards: set[str], freed: int) -> Reading:
    return Reading(
        reading.memory + freed,
        {card: free for card, free in reading.cards.items() if card not in cards},
        tuple(card for card in reading.busy if card not in cards),
    )


def _without(node: Node, gone: Sequence[Holding]) -> Node:
    """Where a card's use cannot be told apart by process, all of it is taken to be ours."""
    jobs, cards = {each.job for each in gone}, {card for each in gone for card in each.total.cards}
    freed = sum(node.usage.get(job, Usage()).memory for job in jobs)
    holdings = tuple(each for each in node.holdings if each.job not in jobs)
    usage = {job: used for job, used in node.usage.items() if job not in jobs}
    return Node(node.capacity, _unmeasured(node.reading, cards, freed), holdings, usage)
