"""Reads who runs and who waits, and carries out what scheduling/preemption plans."""

from collections.abc import Iterator

from tasks_pkg.model.pool.owners import UNKNOWN
from tasks_pkg.model.pool.worker_info import WorkerInfo, queues_of
from tasks_pkg.model.record import JobState
from tasks_pkg.scheduling.preemption.forecast import Running
from tasks_pkg.scheduling.preemption.planning import Plan, plan
from tasks_pkg.scheduling.shares import size_of_pool
from tasks_pkg.store import Store

_MOST_PLANS_IN_A_ROUND = 20


def preempt(store: Store) -> Iterator[Plan]:
    """Stop the preemptible jobs that must yield, and yield each plan that was carried out."""
    for _ in range(_MOST_PLANS_IN_A_ROUND):
        if not (done := _preempt_for_one(store)):
            return
        yield done


def _preempt_for_one(store: Store) -> Plan | None:
    jobs = store.owners.preemptible_jobs()
    if not jobs:
        return None
    shares = store.owners.shares()
    if len(shares.standings) < 2:
        return None
    workers = store.workers.read().workers
    demand = store.nodes.demand_of_pool(queues_of(workers))
    states = store.search.states(jobs)
    running = [
        _running(states[job], worker)
        for worker in workers
        for job in worker.jobs
        if job in states and states[job].status.active and not states[job].attempts[-1].in_terminal
    ]
    shares = shares.in_pool_of(size_of_pool(workers))
    found = plan(workers, running, demand.waiting, shares, demand.kept)
    if found is None:
        return None
    tokens = {job: states[job].attempts[-1].token for job in found.victims}
    return found if store.owners.preempt(found.room, tokens) else None


def _running(state: JobState, worker: WorkerInfo) -> Running:
    attempt = state.attempts[-1]
    is_stopping = bool(state.stop or attempt.preemption)
    return Running(
        state.id, state.owner or UNKNOWN, worker, attempt.started, state.preemptions, is_stopping
    )
