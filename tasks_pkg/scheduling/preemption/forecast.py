"""Foresees what workers will have free as jobs stop and others start."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from tasks_pkg.model.owners import Amounts
from tasks_pkg.model.record import WorkerInfo
from tasks_pkg.model.resources import Grant, KeptRoom, Node, Reservation
from tasks_pkg.scheduling import packing
from tasks_pkg.scheduling.shares import Shares
from tasks_pkg.scheduling.turns import within_quotas
from tasks_pkg.scheduling.waiting import Turn, Waiting, stages_on, turn_of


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


class Room(NamedTuple):
    """What one worker has for more jobs."""

    worker: WorkerInfo
    node: Node
    free_slots: float

    @classmethod
    def of(cls, worker: WorkerInfo, workers: list[WorkerInfo]) -> "Room":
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

    def without(self, jobs: Sequence[Running]) -> "Room":
        node = packing.after_release(self.node, {job.job for job in jobs})
        slots = sum(job.held.slots for job in jobs if job.worker.id == self.worker.id)
        return Room(self.worker, node, self.free_slots + slots)

    def with_only(self, jobs: Sequence[Running]) -> "Room":
        """Return what there will be when all other jobs have ended."""
        others = {it.job for it in self.node.reservations} - {job.job for job in jobs}
        return Room(self.worker, packing.after_release(self.node, others), self.worker.slots)

    def with_job(self, room: KeptRoom, slots: float) -> "Room":
        """Return what is left once some worker of the pool has given a job this room."""
        if room.node != self.worker.node:
            return self
        node = packing.with_grants(self.node, [room.reservation.grant])
        slots_taken = slots if room.reservation.worker == self.worker.id else 0
        return Room(self.worker, node, self.free_slots - slots_taken)

    def kept_for(self, turn: Turn, grant: Grant) -> KeptRoom:
        reservation = Reservation(
            turn.candidate.job,
            self.worker.id,
            grant,
            owner=turn.owner,
            preemptible=turn.preemptible,
        )
        return KeptRoom(self.worker.node, reservation)


class Option(NamedTuple):
    """A worker that could run a job or a stage."""

    room: Room
    turn: Turn
    overdue: list[Turn]
    """The stages and jobs for which that worker sets resources aside ahead of this one."""


class Forecast:
    """The pool as it will be once the stopping jobs have ended, and some others have their room."""

    def __init__(self, rooms: dict[str, Room], shares: Shares) -> None:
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

    def options(self, turns: Mapping[str, Turn], waiting: Sequence[Waiting]) -> list[Option]:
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
                options.append(Option(room, turn, ahead))
        return options

    def _overdue(self, room: Room, waiting: Sequence[Waiting]) -> list[Turn]:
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


def shares_without(shares: Shares, jobs: Sequence[Running]) -> Shares:
    for job in jobs:
        shares = shares.with_more(job.owner, job.held * -1, preemptible=True)
    return shares
