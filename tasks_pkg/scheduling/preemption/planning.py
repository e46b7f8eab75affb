"""Chooses the waiting job that room is made for next, and the worker where that costs least."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from tasks_pkg.model.pool.owners import KeptRoom
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.scheduling import avoidance
from tasks_pkg.scheduling.preemption.forecast import (
    Forecast,
    Placement,
    Room,
    Running,
    shares_without,
)
from tasks_pkg.scheduling.preemption.victims import Clearing, VictimSearch, is_beyond_quota, yields
from tasks_pkg.scheduling.shares import Shares
from tasks_pkg.scheduling.waiting import Turn, Waiting, stages_on, turn_of

MOST_DOUBLINGS = 6


class Plan(NamedTuple):
    """The jobs to stop, and the room that this makes.

    There are no victims if what is set aside for overdue jobs is room enough.
    """

    room: KeptRoom
    victims: list[str]

    @property
    def job(self) -> str:
        return self.room.job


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
    """Plan a preemption for the first job in turn that stopping others would make room for."""
    stopping = [job for job in running if job.is_stopping]
    stoppable = [job for job in running if not job.is_stopping and _has_run_enough(job, shares)]
    rooms = {
        worker.id: Room.of(worker, workers).without(stopping)
        for worker in workers
        if worker.takes_jobs
    }
    forecast = Forecast(rooms, shares_without(shares, stopping))
    for kept_room in kept:
        forecast.give(kept_room)
    displaced = {job.owner for job in stopping}
    displaced |= {job.owner for job in waiting if job.was_preempted}
    for turns in _wanting_room(forecast, waiting, stoppable):
        placements = forecast.placements(turns, waiting)
        for room, turn, overdue in placements:
            if grant := room.grant_for(turn, overdue):
                forecast.give(room.kept_for(turn, grant))
                break
        else:
            if found := _best_plan(placements, stoppable, forecast.shares, displaced):
                return found
    return None


def _has_run_enough(job: Running, shares: Shares) -> bool:
    return shares.now - job.started >= protected_for(shares.rules.min_run_time, job.preemptions)


def _wanting_room(
    forecast: Forecast, waiting: Sequence[Waiting], stoppable: Sequence[Running]
) -> Iterator[dict[str, Turn]]:
    """Yield each job or stage that room may be made for, with its turn at each worker, by id."""
    rooms, shares = forecast.rooms, forecast.shares
    workers = [room.worker for room in rooms.values()]

    def turns_of(job: Waiting) -> dict[str, Turn]:
        able = avoidance.able_workers(job.requirements, workers)
        avoided = avoidance.avoided(job.lacks, able)
        return {
            worker.id: turn_of(job, rooms[worker.id].node)
            for worker in able
            if worker.id not in avoided
        }

    stages = [
        (room.worker.id, stage)
        for room in rooms.values()
        for stage in stages_on(room.node)
        if stage.candidate.job in room.worker.jobs and stage.candidate.job not in forecast.served
    ]
    unserved = (job for job in waiting if job.job not in forecast.served)
    queued = sorted(unserved, key=lambda job: job.position)
    owners = dict.fromkeys([stage.owner for _, stage in stages] + [job.owner for job in queued])
    for owner in sorted(owners, key=shares.rank):
        if any(yields(job, owner, shares.of(owner), shares) for job in stoppable):
            yield from ({worker: stage} for worker, stage in stages if stage.owner == owner)
            yield from (turns_of(job) for job in queued if job.owner == owner)


def _best_plan(
    placements: Sequence[Placement],
    stoppable: Sequence[Running],
    shares: Shares,
    displaced: Container[str],
) -> Plan | None:
    def order_of_stopping(job: Running) -> tuple[bool, float, float]:
        return not is_beyond_quota(job, shares), -shares.of(job.owner), -job.started

    def cost(found: tuple[Room, Turn, Clearing]) -> tuple[int, list[tuple[bool, float, float]]]:
        _, _, clearing = found
        return len(clearing.victims), list(map(order_of_stopping, clearing.victims))

    search = VictimSearch(sorted(stoppable, key=order_of_stopping), shares, displaced)
    found = [
        (room, turn, clearing)
        for room, turn, overdue in placements
        if (clearing := search.make_room(room, turn, overdue))
    ]
    if not found:
        return None
    room, turn, (victims, grant) = min(found, key=cost)
    return Plan(room.kept_for(turn, grant), [victim.job for victim in victims])
