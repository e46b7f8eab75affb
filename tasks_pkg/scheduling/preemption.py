"""Decides which preemptible jobs are stopped for a waiting one. These are pure functions.

The rules are:

- A job yields to one whose owner has a smaller share, or to any other owner's if it is beyond its
  own owner's quota. Nothing yields to a job that would be beyond its owner's quota.
- A preemptible job must leave the shares more even than they were, unless its owner holds nothing
  and has no preempted job waiting. So two owners never take the same room from each other in turn.
- A job first runs for the pool's minimum run time, which doubles each time that it is preempted.
- As few jobs are stopped as make room, and none if there is room already or will be.
- What is set aside for an overdue job is left to it. If that must in any case wait for the jobs
  that would have to yield, it is taken before they are stopped.
- Those beyond a quota go first, then those of the largest share, and then the newest.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import chain, combinations, islice
from typing import NamedTuple

from tasks_pkg.model.owners import Amounts
from tasks_pkg.model.record import WorkerInfo
from tasks_pkg.model.resources import Grant, KeptRoom, Node, Reservation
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
    """The jobs to stop, and the room that this makes. What is set aside may be room enough."""

    room: KeptRoom
    victims: list[str]

    @property
    def job(self) -> str:
        return self.room.reservation.job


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

    def with_only(self, jobs: Sequence[Running]) -> "_Room":
        """Return what there will be when all other jobs have ended that wait for no other job."""
        busy = {it.job for it in self.node.reservations if not it.lends_cpus}
        others = busy - {job.job for job in jobs}
        return _Room(self.worker, packing.after_release(self.node, others), self.worker.slots)

    def with_job(self, room: KeptRoom, slots: float) -> "_Room":
        """Return what is left once some worker of the pool has given a job this room."""
        if room.node != self.worker.node:
            return self
        node = packing.with_grants(self.node, [room.reservation.grant])
        slots_taken = slots if room.reservation.worker == self.worker.id else 0
        return _Room(self.worker, node, self.free_slots - slots_taken)

    def kept_for(self, turn: Turn, grant: Grant) -> KeptRoom:
        reservation = Reservation(
            turn.candidate.job,
            self.worker.id,
            grant,
            owner=turn.owner,
            preemptible=turn.preemptible,
        )
        return KeptRoom(self.worker.node, reservation)


class _Option(NamedTuple):
    """A worker that could run a job or a stage."""

    room: _Room
    turn: Turn
    overdue: list[Turn]
    """The stages and jobs for which that worker sets resources aside ahead of this one."""


class _Forecast:
    """The pool as it will be once the stopping jobs have ended, and some others have their room."""

    def __init__(self, rooms: dict[str, _Room], shares: Shares) -> None:
        self.rooms = rooms
        """The keys are the ids of the workers."""
        self.shares = shares
        self.served: set[str] = set()

    def give(self, room: KeptRoom) -> None:
        given = room.reservation
        self.served.add(given.job)
        if given.worker not in self.rooms:
            return
        worker = self.rooms[given.worker].worker
        is_stage = given.job in worker.jobs
        amounts = Amounts.of(given.grant, worker.capacity, slots=0 if is_stage else 1)
        self.rooms = {id_: it.with_job(room, amounts.slots) for id_, it in self.rooms.items()}
        self.shares = self.shares.with_more(given.owner, amounts, preemptible=given.preemptible)

    def options(self, turns: Mapping[str, Turn], waiting: Sequence[Waiting]) -> list[_Option]:
        """Return those of one job's turns, by the worker's id, that no quota stands against."""
        options = []
        for worker, turn in turns.items():
            room = self.rooms[worker]
            overdue = self._overdue(room, waiting) if turn.waiting else []
            in_order = sorted([turn, *overdue], key=lambda it: it.position)
            allowed = [
                it
                for it in within_quotas(in_order, self.shares)
                if not it.is_beyond_quota(self.shares)
            ]
            if turn in allowed:
                ahead = [it for it in allowed if _is_more_overdue(it, turn)]
                options.append(_Option(room, turn, ahead))
        return options

    def _overdue(self, room: _Room, waiting: Sequence[Waiting]) -> list[Turn]:
        jobs = (
            turn_of(job, room.node)
            for job in waiting
            if job.passes >= packing.MOST_PASSES and job.queue in room.worker.queues
        )
        turns = chain(stages_on(room.node), jobs)
        return [it for it in turns if it.is_overdue and it.candidate.job not in self.served]


def _is_more_overdue(turn: Turn, than: Turn) -> bool:
    """Of two jobs that are both overdue, only one may hold the other back."""
    if turn.waiting is None:
        return than.waiting is not None
    return turn.candidate.passes > than.candidate.passes


def protected_for(min_run_time: float, preemptions: int) -> float:
    """Return the seconds for which an attempt runs before it may be preempted."""
    return min_run_time * (1 << min(preemptions, MOST_DOUBLINGS))


def plan(
    workers: list[WorkerInfo],
    running: Sequence[Running],
    waiting: Sequence[Waiting],
    shares: Shares,
    kept: Sequence[KeptRoom],
) -> Plan | None:
    """Return the next preemption, for the first job in turn that one would really make room for."""
    stopping = [job for job in running if job.is_stopping]
    stoppable = [job for job in running if not job.is_stopping and _has_run_enough(job, shares)]
    rooms = {it.id: _Room.of(it, workers).without(stopping) for it in workers if it.takes_jobs}
    forecast = _Forecast(rooms, _without(shares, stopping))
    for kept_room in kept:
        forecast.give(kept_room)
    displaced = {job.owner for job in stopping} | {it.owner for it in waiting if it.was_preempted}
    for turns in _wanting_room(forecast, waiting, stoppable):
        options = forecast.options(turns, waiting)
        for room, turn, overdue in options:
            if grant := room.grant_for(turn, overdue):
                forecast.give(room.kept_for(turn, grant))
                break
        else:
            if found := _best_plan(options, stoppable, forecast.shares, displaced):
                return found
    return None


def _has_run_enough(job: Running, shares: Shares) -> bool:
    return shares.now - job.started >= protected_for(shares.rules.min_run_time, job.preemptions)


def _without(shares: Shares, jobs: Sequence[Running]) -> Shares:
    for job in jobs:
        shares = shares.with_more(job.owner, job.held * -1, preemptible=True)
    return shares


def _wanting_room(
    forecast: _Forecast, waiting: Sequence[Waiting], stoppable: Sequence[Running]
) -> Iterator[dict[str, Turn]]:
    """Yield each job or stage that room may be made for, with its turn at each worker, by id."""
    rooms, shares = forecast.rooms, forecast.shares
    workers = [room.worker for room in rooms.values()]

    def turns_of(job: Waiting) -> dict[str, Turn]:
        able = avoidance.able_workers(job.requirements, workers)
        avoided = avoidance.avoided(job.lacks, able)
        return {it.id: turn_of(job, rooms[it.id].node) for it in able if it.id not in avoided}

    stages = [
        (room.worker.id, stage)
        for room in rooms.values()
        for stage in stages_on(room.node)
        if stage.candidate.job in room.worker.jobs and stage.candidate.job not in forecast.served
    ]
    unserved = (job for job in waiting if job.job not in forecast.served)
    queued = sorted(unserved, key=lambda job: (job.rank, job.place))
    owners = dict.fromkeys([stage.owner for _, stage in stages] + [job.owner for job in queued])
    for owner in sorted(owners, key=shares.rank):
        if any(_yields(job, owner, shares.of(owner), shares) for job in stoppable):
            yield from ({worker: stage} for worker, stage in stages if stage.owner == owner)
            yield from (turns_of(it) for it in queued if it.owner == owner)


def _best_plan(
    options: Sequence[_Option],
    stoppable: Sequence[Running],
    shares: Shares,
    displaced: Container[str],
) -> Plan | None:
    def order_of_stopping(job: Running) -> tuple[bool, float, float]:
        return not _is_beyond_quota(job, shares), -shares.of(job.owner), -job.started

    search = _Search(sorted(stoppable, key=order_of_stopping), shares, displaced)
    found = [
        (room, turn, clearing)
        for room, turn, overdue in options
        if (clearing := search.clear_beside(overdue, room, turn))
    ]
    if not found:
        return None
    room, turn, (victims, grant) = min(
        found, key=lambda it: (len(it[2].victims), list(map(order_of_stopping, it[2].victims)))
    )
    return Plan(room.kept_for(turn, grant), [victim.job for victim in victims])


class _Clearing(NamedTuple):
    """The jobs that must stop for another, and what that then gets."""

    victims: Sequence[Running]
    grant: Grant


class _Search(NamedTuple):
    """Looks for the fewest jobs to stop."""

    stoppable: Sequence[Running]
    """In the order in which they should be stopped."""
    shares: Shares
    displaced: Container[str]
    """The owners who have a preempted job that has yet to run again."""

    def clear_beside(self, overdue: Sequence[Turn], room: _Room, turn: Turn) -> _Clearing | None:
        """Make room for a job, but leave what overdue ones will get once the other jobs end."""
        eligible = self._eligible(room, turn)
        if not eligible:
            return None
        later = room.with_only(eligible)
        theirs = [found.grant for it in overdue if (found := self._clear(later, it))]
        return self._clear(room._replace(node=packing.with_grants(room.node, theirs)), turn)

    def _clear(self, room: _Room, turn: Turn) -> _Clearing | None:
        """Take the first of the smallest sets of jobs that would make room, and that must yield."""

        def grant_without(jobs: Sequence[Running]) -> Grant | None:
            return room.without(jobs).grant_for(turn)

        needed = eligible = self._eligible(room, turn)
        if not grant_without(eligible):
            return None
        for spared in reversed(eligible):
            if grant_without(others := [job for job in needed if job is not spared]):
                needed = others
        by_size = chain.from_iterable(combinations(eligible, n) for n in range(len(eligible) + 1))
        for jobs in chain(islice(by_size, _SETS_TRIED), [needed]):
            if (grant := grant_without(jobs)) and self._all_yield(jobs, turn):
                return _Clearing(jobs, grant)
        return None

    def _eligible(self, room: _Room, turn: Turn) -> list[Running]:
        on_node = (job for job in self.stoppable if job.worker.node == room.worker.node)
        return [job for job in on_node if self._all_yield([job], turn)]

    def _all_yield(self, jobs: Sequence[Running], turn: Turn) -> bool:
        share_to_exceed = self.shares.of(turn.owner)
        if turn.preemptible and (share_to_exceed or turn.owner in self.displaced):
            afterwards = self.shares.with_more(turn.owner, turn.amounts, preemptible=True)
            share_to_exceed = afterwards.of(turn.owner)
        return all(
            _yields(job, turn.owner, share_to_exceed, _without(self.shares, jobs[:position]))
            for position, job in enumerate(jobs)
        )


def _yields(job: Running, to_owner: str, share_to_exceed: float, shares: Shares) -> bool:
    has_more = shares.of(job.owner) > share_to_exceed
    return job.owner != to_owner and (has_more or _is_beyond_quota(job, shares))


def _is_beyond_quota(job: Running, shares: Shares) -> bool:
    return _without(shares, [job]).is_beyond_quota(job.owner, job.held)
