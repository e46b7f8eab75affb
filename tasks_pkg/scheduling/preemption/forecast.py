"""Foresees what workers will have free as jobs stop and others start."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from tasks_pkg.model.pool.owners import Amounts, KeptRoom
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.resources import Grant, Node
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
        """What stopping it would free. That includes its slot, unless it has lent the slot."""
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
        candidates = (other.candidate for other in overdue)
        ahead = [other for other in candidates if not packing.choose(self.node, [other])]
        allocation = packing.choose(self.node, [*ahead, turn.candidate])
        return allocation.grant if allocation else None

    def without(self, jobs: Sequence[Running]) -> "Room":
        node = packing.after_release(self.node, {job.job for job in jobs})
        return Room(self.worker, node, self.free_slots + self._slots_of(jobs))

    def with_only(self, jobs: Sequence[Running]) -> "Room":
        """Return the room once every job but these has ended."""
        reserved = {reservation.job for reservation in self.node.reservations}
        others = reserved - {job.job for job in jobs}
        free_slots = self.worker.slots - self._slots_of(jobs)
        return Room(self.worker, packing.after_release(self.node, others), free_slots)

    def with_grants(self, grants: Sequence[Grant]) -> "Room":
        return self._replace(node=packing.with_grants(self.node, grants))

    def with_job(self, room: KeptRoom) -> "Room":
        """Return what is left once some worker of the pool has given a job this room."""
        if room.node != self.worker.node:
            return self
        slots = room.amounts.slots if room.worker == self.worker.id else 0
        return self.with_grants([room.grant])._replace(free_slots=self.free_slots - slots)

    def kept_for(self, turn: Turn, grant: Grant) -> KeptRoom:
        worker, job = self.worker, turn.candidate.job
        amounts = Amounts.of(grant, worker.capacity, int(turn.amounts.slots))
        return KeptRoom(job, turn.owner, turn.preemptible, worker.id, worker.node, grant, amounts)

    def _slots_of(self, jobs: Sequence[Running]) -> float:
        return sum(job.held.slots for job in jobs if job.worker.id == self.worker.id)


class Placement(NamedTuple):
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
        self.served.add(room.job)
        self.rooms = {worker: before.with_job(room) for worker, before in self.rooms.items()}
        self.shares = self.shares.with_room_given(room)

    def placements(self, turns: Mapping[str, Turn], waiting: Sequence[Waiting]) -> list[Placement]:
        """Return where quotas let a job run, given its turn at each worker, by the worker's id."""
        placements = []
        for worker, turn in turns.items():
            room = self.rooms[worker]
            overdue = self._overdue(room, waiting) if turn.waiting else []
            in_order = sorted([turn, *overdue], key=lambda other: other.position)
            allowed = [
                other
                for other in within_quotas(in_order, self.shares)
                if not other.is_beyond_quota(self.shares)
            ]
            if turn in allowed:
                ahead = [other for other in allowed if _goes_before(other, turn)]
                placements.append(Placement(room, turn, ahead))
        return placements

    def _overdue(self, room: Room, waiting: Sequence[Waiting]) -> list[Turn]:
        jobs = (
            turn_of(job, room.node)
            for job in waiting
            if job.passes >= packing.MOST_PASSES and job.queue in room.worker.queues
        )
        turns = chain(stages_on(room.node), jobs)
        return [turn for turn in turns if turn.is_overdue and turn.candidate.job not in self.served]


def _goes_before(overdue: Turn, job: Turn) -> bool:
    """Return whether a worker would serve an overdue job, or a stage, before another job."""
    if overdue.waiting is None or overdue.owner == job.owner:
        return overdue.position < job.position
    return overdue.candidate.passes > job.candidate.passes


def shares_without(shares: Shares, jobs: Sequence[Running]) -> Shares:
    for job in jobs:
        shares = shares.with_more(job.owner, job.held * -1, preemptible=True)
    return shares
