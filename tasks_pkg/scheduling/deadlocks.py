"""Finds jobs that wait for each other. These are pure functions.

A job is deadlocked if all that it waits for, directly or not, is waiting too.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tasks_pkg.model.pool.owners import UNKNOWN
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.record import JobState
from tasks_pkg.model.resources import ResourceRequest
from tasks_pkg.model.states import Hold, Status
from tasks_pkg.scheduling import packing
from tasks_pkg.scheduling.avoidance import Requirements, able_workers
from tasks_pkg.scheduling.waiting import Waiting, turn_of

_MOST_JOBS_EXAMINED = 500
_WAITS_NAMED = 6

Unfinished = Callable[[str], Sequence[JobState]]
"""Returns a job's state, or those of a batch's running and first queued jobs, unless they ended."""

WithinQuota = Callable[[JobState], Sequence[str]]
"""Returns the running jobs that use the quota which a queued job waits for, if it waits for one."""


class _Wait(NamedTuple):
    """What a job waits for."""

    on: Sequence[str]
    """Jobs or batches. The job cannot go on until one of them does."""
    text: str


def explain_deadlock(
    job: str,
    workers: Sequence[WorkerInfo],
    waiting: Sequence[Waiting],
    unfinished: Unfinished,
    within_quota: WithinQuota,
) -> str | None:
    """Name the deadlock that a job is part of or waits for, or return None if there is none.

    `waiting` has the jobs that are next, and that no quota holds back.
    """
    waits: dict[str, _Wait] = {}
    ids = [job]
    for job_or_batch in ids:  # The list grows as it is read.
        states = unfinished(job_or_batch)
        if not states or len(waits) > _MOST_JOBS_EXAMINED:
            return None
        for state in states:
            if not (wait := _wait_of(state, workers, waiting, within_quota)):
                return None
            waits[state.id] = wait
            ids += [other for other in wait.on if other not in ids]
    named = [f"job {job} {wait.text}" for job, wait in waits.items()][:_WAITS_NAMED]
    return f"Deadlock: {'; '.join(named)}. None can go on while the others wait, so stop one."


def _wait_of(
    state: JobState,
    workers: Sequence[WorkerInfo],
    waiting: Sequence[Waiting],
    within_quota: WithinQuota,
) -> _Wait | None:
    """Return what a job waits for, or None if it can go on or waits for something else."""
    if state.status is Status.RUNNING:
        return _wait_of_running(state.id, workers)
    if state.status is not Status.QUEUED:
        return None
    if state.hold in (Hold.DEPENDENCY, Hold.IDENTICAL) and state.awaited:
        awaited = state.awaited.split()[-1]
        return _Wait([awaited], f"is held until {awaited} ends")
    if state.hold is Hold.MAX_PARALLEL and state.batch:
        return _Wait([state.batch], f"is held by the max_parallel of batch {state.batch}")
    if state.hold not in (None, Hold.RESOURCES):
        return None
    if own_jobs := within_quota(state):
        return _wait_for_resources("more of its owner's quota", own_jobs)
    holders: list[str] = []
    for worker in able_workers(Requirements.of(state), workers):
        in_the_way = _holders_of(state.need, worker, workers)
        if not in_the_way and worker.free_slots:
            in_the_way = _set_aside_for(state, worker, workers, waiting)
            if not in_the_way:
                return None
        holders += in_the_way or worker.jobs
    return _wait_for_resources(str(state.need) if state.need else "a slot", holders)


def _wait_of_running(job: str, workers: Sequence[WorkerInfo]) -> _Wait | None:
    for worker in workers:
        if job not in worker.jobs:
            continue
        if (activity := worker.activities.get(job)) and activity.awaited:
            return _Wait(activity.awaited, f"waits for {_some_of(activity.awaited)}")
        for reservation in worker.reservations:
            if reservation.job == job and reservation.wants:
                holders = _holders_of(reservation.wants, worker, workers)
                return _wait_for_resources(f"{reservation.wants} for a stage", holders)
    return None


def _holders_of(
    need: ResourceRequest, worker: WorkerInfo, workers: Sequence[WorkerInfo]
) -> list[str]:
    """Return the jobs with reservations on a worker's node, if only they keep a request out."""
    node = worker.view(list(workers))
    fits_now = packing.fit(need, packing.headroom_of(node), node.capacity) is not None
    if fits_now or packing.grant_after_release(need, node) is None:
        return []
    return [reservation.job for reservation in node.reservations]


def _set_aside_for(
    state: JobState, worker: WorkerInfo, workers: Sequence[WorkerInfo], waiting: Sequence[Waiting]
) -> list[str]:
    """Return the overdue jobs for which a worker sets aside what this job needs."""
    node = worker.view(list(workers))
    candidate = packing.Candidate(state.id, state.need)
    if not packing.choose(node, [candidate]):
        return []
    others = [
        turn_of(job, node).candidate
        for job in waiting
        if job.is_earlier_than(state) or job.owner != (state.owner or UNKNOWN)
        if able_workers(job.requirements, [worker])
    ]
    return [other.job for other in others if not packing.choose(node, [other, candidate])]


def _wait_for_resources(what: str, holders: Sequence[str]) -> _Wait | None:
    if not holders:
        return None
    return _Wait(holders, f"needs {what}, which {_some_of(holders)} would have to free")


def _some_of(ids: Sequence[str]) -> str:
    return ids[0] if len(ids) == 1 else f"{ids[0]} and {len(ids) - 1} more"
