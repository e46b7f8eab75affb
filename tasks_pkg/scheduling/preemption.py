"""Decides which preemptible jobs are stopped for a waiting one. These are pure functions.

The rules are:

- A job yields to one whose owner has a smaller share, or to any other owner's if it is beyond its
  own owner's quota. Nothing yields to a job that would be beyond its owner's quota.
- A preemptible job must leave the shares more even than they were, unless its owner holds nothing
  and has no preempted job waiting. So two owners never take the same room from each other in turn.
- A job first runs for the pool's minimum run time, which doubles each time that it is preempted.
- As few jobs are stopped as make room, and none if there is room already or will be.
- A job that others would have to yield to may take what is set aside for an overdue job.
- Those beyond a quota go first, then those of the largest share, and then the newest.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import chain, combinations, islice
from typing import NamedTuple

from more_itertools import first_true
from msgspec import structs

from tasks_pkg.model.owners import Amounts
from tasks_pkg.model.record import WorkerInfo
from tasks_pkg.model.resources import Grant, Node, Reservation
from tasks_pkg.scheduling import avoidance, packing
from tasks_pkg.scheduling.shares import Shares
from tasks_pkg.scheduling.turns import within_quotas
from tasks_pkg.scheduling.waiting import Turn, Waiting, stages_on, turn_of

MOST_DOUBLINGS = 6
_SETS_TRIED = 500
"""If none of this many sets of a node's jobs will do, one is taken that has no job to spare."""


class Running(NamedTuple):
    """A preemptible job that is running."""

    job: str
    owner: str
    worker: WorkerInfo
    started: float
    preemptions: int = 0
    """How often it has been preempted before."""
    is_stopping: bool = False

    @property
    def held(self) -> Amounts:
        """What stopping it would free, which is no slot if it has lent that."""
        activity = self.worker.activities.get(self.job)
        slots = 0 if activity and activity.awaited else 1
        return Amounts.of(self.worker.grant_of(self.job), self.worker.capacity, slots)


class Plan(NamedTuple):
    """The jobs to stop, and the job that gets their room. What is set aside may be room enough."""

    job: str
    victims: list[str]


class _Room(NamedTuple):
    """What one worker has for more jobs."""

    worker: WorkerInfo
    node: Node
    free_slots: float

    @classmethod
    def of(cls, worker: WorkerInfo, workers: list[WorkerInfo]) -> "_Room":
        unclaimed = [
            reservation
            for reservation in worker.reservations
            if reservation.worker == worker.id and reservation.job not in worker.jobs
        ]
        slots = worker.slots + worker.lent_slots - len(worker.jobs) - len(unclaimed)
        return cls(worker, worker.view(workers), slots)

    def grant_for(self, turn: Turn, overdue: Sequence[Turn] = ()) -> Grant | None:
        """Return what a job would get, beside what is set aside for overdue ones."""
        if turn.amounts.slots and self.free_slots < turn.amounts.slots:
            return None
        ahead = [it.candidate for it in overdue if not packing.choose(self.node, [it.candidate])]
        choice = packing.choose(self.node, [*ahead, turn.candidate])
        return choice.grant if choice else None

    def without(self, jobs: Sequence[Running]) -> "_Room":
        node = packing.after_release(self.node, {job.job for job in jobs})
        slots = sum(job.held.slots for job in jobs if job.worker.id == self.worker.id)
        return _Room(self.worker, node, self.free_slots + slots)

    def with_job(self, turn: Turn, grant: Grant, worker: WorkerInfo) -> "_Room":
        """Return what is left once some worker of the pool has given a job this grant."""
        if worker.node != self.worker.node:
            return self
        added = Reservation(turn.candidate.job, worker.id, grant)
        node = structs.replace(self.node, reservations=(*self.node.reservations, added))
        slots = turn.amounts.slots if worker.id == self.worker.id else 0
        return _Room(self.worker, node, self.free_slots - slots)


def protected_for(min_run_time: float, preemptions: int) -> float:
    """Return the seconds for which an attempt runs before it may be preempted."""
    return min_run_time * (1 << min(preemptions, MOST_DOUBLINGS))


def plan(
    workers: list[WorkerInfo],
    running: Sequence[Running],
    waiting: Sequence[Waiting],
    shares: Shares,
) -> Plan | None:
    """Return the next preemption, for the first job in turn that one would really make room for."""
    stopping = [job for job in running if job.is_stopping]
    stoppable = [job for job in running if not job.is_stopping and _has_run_enough(job, shares)]
    shares = _without(shares, stopping)
    rooms = {it.id: _Room.of(it, workers).without(stopping) for it in workers if it.takes_jobs}
    displaced = {job.owner for job in stopping} | {it.owner for it in waiting if it.was_preempted}
    overdue = [job for job in waiting if job.passes >= packing.MOST_PASSES]
    for turns in _wanting_room(rooms, waiting, stoppable, shares):
        options = [
            (rooms[worker], turn)
            for worker, turn in turns.items()
            if _may_have_room(turn, _overdue_before(turn, rooms[worker], overdue), shares)
        ]
        for room, turn in options:
            if grant := room.grant_for(turn, _overdue_before(turn, room, overdue)):
                rooms = {id_: it.with_job(turn, grant, room.worker) for id_, it in rooms.items()}
                shares = shares.with_more(turn.owner, turn.amounts, preemptible=turn.preemptible)
                break
        else:
            if found := _best_plan(options, stoppable, shares, displaced):
                return found
    return None


def _may_have_room(turn: Turn, overdue: Sequence[Turn], shares: Shares) -> bool:
    return turn in within_quotas([*overdue, turn], shares) and not turn.is_beyond_quota(shares)


def _overdue_before(turn: Turn, room: _Room, overdue: Sequence[Waiting]) -> list[Turn]:
    """Return the stages and jobs for which a worker would set resources aside ahead of this one."""
    if turn.has_room_made or turn.waiting is None:
        return []
    jobs = [turn_of(job, room.node) for job in overdue if job.queue in room.worker.queues]
    return [*(stage for stage in stages_on(room.node) if stage.is_overdue), *jobs]


def _has_run_enough(job: Running, shares: Shares) -> bool:
    return shares.now - job.started >= protected_for(shares.rules.min_run_time, job.preemptions)


def _without(shares: Shares, jobs: Sequence[Running]) -> Shares:
    for job in jobs:
        shares = shares.with_more(job.owner, job.held * -1, preemptible=True)
    return shares


def _wanting_room(
    rooms: Mapping[str, _Room],
    waiting: Sequence[Waiting],
    stoppable: Sequence[Running],
    shares: Shares,
) -> Iterator[dict[str, Turn]]:
    """Yield each job or stage that room may be made for, with its turn at each worker, by id."""
    workers = [room.worker for room in rooms.values()]

    def turns_of(job: Waiting) -> dict[str, Turn]:
        able = avoidance.able_workers(job.requirements, workers)
        avoided = avoidance.avoided(job.lacks, able)
        return {it.id: turn_of(job, rooms[it.id].node) for it in able if it.id not in avoided}

    yield from (turns_of(job) for job in waiting if job.has_room_made)
    stages = [
        (room.worker.id, stage)
        for room in rooms.values()
        for stage in stages_on(room.node)
        if stage.candidate.job in room.worker.jobs
    ]
    queued = sorted(waiting, key=lambda job: (job.rank, job.place))
    owners = dict.fromkeys([stage.owner for _, stage in stages] + [job.owner for job in queued])
    for owner in sorted(owners, key=shares.rank):
        if any(_yields(job, owner, shares.of(owner), shares) for job in stoppable):
            yield from ({worker: stage} for worker, stage in stages if stage.owner == owner)
            yield from (turns_of(it) for it in queued if it.owner == owner and not it.has_room_made)


def _best_plan(
    options: Sequence[tuple[_Room, Turn]],
    stoppable: Sequence[Running],
    shares: Shares,
    displaced: Container[str],
) -> Plan | None:
    def order_of_stopping(job: Running) -> tuple[bool, float, float]:
        return not _is_beyond_quota(job, shares), -shares.of(job.owner), -job.started

    ordered = sorted(stoppable, key=order_of_stopping)
    found = [
        (turn.candidate.job, victims)
        for room, turn in options
        if not turn.has_room_made
        and (victims := _fewest_victims(room, turn, ordered, shares, displaced)) is not None
    ]
    if not found:
        return None
    job, victims = min(found, key=lambda it: (len(it[1]), list(map(order_of_stopping, it[1]))))
    return Plan(job, [victim.job for victim in victims])


def _fewest_victims(
    room: _Room, turn: Turn, stoppable: Sequence[Running], shares: Shares, displaced: Container[str]
) -> Sequence[Running] | None:
    """Return the first of the smallest sets of jobs that would make room, and that must yield.

    `displaced` has the owners who have a preempted job that has yet to run again.
    """
    share_to_exceed = shares.of(turn.owner)
    if turn.preemptible and (share_to_exceed or turn.owner in displaced):
        afterwards = shares.with_more(turn.owner, turn.amounts, preemptible=turn.preemptible)
        share_to_exceed = afterwards.of(turn.owner)

    def all_yield(jobs: Sequence[Running]) -> bool:
        return all(
            _yields(job, turn.owner, share_to_exceed, _without(shares, jobs[:position]))
            for position, job in enumerate(jobs)
        )

    def make_room(jobs: Sequence[Running]) -> bool:
        return room.without(jobs).grant_for(turn) is not None

    eligible = [it for it in stoppable if it.worker.node == room.worker.node and all_yield([it])]
    if not (eligible and make_room(eligible)):
        return None
    needed = eligible
    for spared in reversed(eligible):
        if make_room(others := [job for job in needed if job is not spared]):
            needed = others
    by_size = chain.from_iterable(combinations(eligible, size) for size in range(len(eligible) + 1))
    sets = chain(islice(by_size, _SETS_TRIED), [needed])
    return first_true(sets, pred=lambda jobs: make_room(jobs) and all_yield(jobs))


def _yields(job: Running, to_owner: str, share_to_exceed: float, shares: Shares) -> bool:
    has_more = shares.of(job.owner) > share_to_exceed
    return job.owner != to_owner and (has_more or _is_beyond_quota(job, shares))


def _is_beyond_quota(job: Running, shares: Shares) -> bool:
    return _without(shares, [job]).is_beyond_quota(job.owner, job.held)
