"""Says why jobs wait or have ended. It reads the facts, and `scheduling` words them."""

from collections.abc import Iterable, Sequence
from functools import partial

from more_itertools import first_true, map_reduce

from tasks_pkg.model.errors import QueueBlocked
from tasks_pkg.model.pool.owners import UNKNOWN, KeptRoom, Order
from tasks_pkg.model.pool.worker_info import WorkerInfo, queues_of
from tasks_pkg.model.record import JobState, Record
from tasks_pkg.model.states import Status
from tasks_pkg.scheduling.avoidance import Lacks, Requirements
from tasks_pkg.scheduling.deadlocks import explain_deadlock
from tasks_pkg.scheduling.explain import QueueContext, explain
from tasks_pkg.scheduling.explain_sharing import jobs_in_line, jobs_saved_up_for, least_needed
from tasks_pkg.scheduling.shares import Shares, size_of_pool
from tasks_pkg.scheduling.waiting import Waiting
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import query
from tasks_pkg.store import Store
from tasks_pkg.tables.labels import labels_of

_MEMBERS_EXAMINED = 50
_JOBS_EXPLAINED = 5


def explain_states(connection: Connection, records: Sequence[Record]) -> list[str]:
    """Say why each job is in its state, with a few reads however many jobs there are."""
    store, states = connection.store, [record.state for record in records]
    workers, monitored = store.workers.read()
    queued = [state for state in states if state.status is Status.QUEUED]
    shares, waiting, kept = _read_sharing(store, states, workers)
    with_tickets = [job for job in waiting if job.has_ticket and shares.rules.order is Order.FAIR]
    counts_ahead = store.queues.count_ahead(states, with_tickets)
    lacks = store.avoidance.of_batches(list({state.batch for state in queued if state.batch}))
    queues = {state.queue for state in queued}
    serving = {queue: [worker for worker in workers if queue in worker.queues] for queue in queues}
    rivals = {
        queue: {job.owner for job in jobs_in_line(waiting, serving[queue], shares)}
        for queue in queues
    }
    saved_for = jobs_saved_up_for(waiting, workers, shares)

    def context_of(state: JobState, ahead: int) -> QueueContext:
        return QueueContext(
            workers,
            monitored,
            ahead,
            Lacks(state.avoids, lacks.get(state.batch or "", {})),
            shares,
            rivals.get(state.queue, set()) - {state.owner or UNKNOWN},
            kept=kept,
            saved_for=saved_for,
        )

    return [
        explain(record, context_of(record.state, ahead))
        for record, ahead in zip(records, counts_ahead, strict=True)
    ]


def _read_sharing(
    store: Store, states: Sequence[JobState], workers: Sequence[WorkerInfo]
) -> tuple[Shares, list[Waiting], list[KeptRoom]]:
    """Read the shares and each owner's next jobs, as far as they can matter to these jobs."""
    if all(state.status.final for state in states):
        return Shares(), [], []
    shares = store.owners.shares().in_pool_of(size_of_pool(workers))
    standings = shares.standings.values()
    if len(standings) < 2 and not any(standing.quota for standing in standings):
        return shares, [], []
    demand = store.nodes.demand_of_pool(queues_of(workers))
    return shares, demand.waiting, demand.kept


def explain_job(connection: Connection, record: Record) -> str:
    """Say why a job is in its state, whether it is deadlocked, and why it missed the cache."""
    # A listing does not need these slow imports.
    from tasks_pkg.cache.left_out import warn_of_hit
    from tasks_pkg.cache.misses import explain_cache

    store, state = connection.store, record.state
    lines = explain_states(connection, [record])
    if state.status is Status.QUEUED and store.queues.blocked([state.queue]):
        lines.append(str(QueueBlocked.of(state.queue)))
    if not state.status.final:
        workers = store.workers.read().workers
        lines += filter(None, [find_deadlock(store, [state.id], workers)])
    elif state.output:
        lines += dict.fromkeys([*store.outputs.warnings(state.output), *warn_of_hit(store, record)])
        if pruned := store.outputs.pruned_files(state.output):
            lines.append(f"A prune has dropped {pruned:,} of its files, so it is not in the cache.")
    return "\n".join([*lines, *explain_cache(store, record)])


def explain_batch(connection: Connection, batch: str) -> str:
    """Count a batch's jobs by status, and say why the first few in each status have it."""
    state, records = connection.store.batches.state(batch), query.batch_records(connection, batch)
    labels = labels_of(records)
    lines = [f"Batch {batch} ({state.name}): {state.summary}."]
    for status, members in map_reduce(records, lambda record: record.state.status).items():
        for record in members[:_JOBS_EXPLAINED]:
            explanation = explain_job(connection, record).replace("\n", "\n  ")
            lines.append(f"{record.state.id} {labels[record.state.id]}: {explanation}")
        if (hidden := len(members) - _JOBS_EXPLAINED) > 0:
            listing = f"jobyard ls --batch {batch} --status {status}"
            lines.append(f"And {hidden:,} more that are {status}. See: {listing}")
    return "\n".join(lines)


def warn_if_unserved(connection: Connection, jobs: Sequence[str]) -> None:
    """Warn if no live worker could ever run one of these jobs, before someone waits for it."""
    states = (record.state for record in connection.store.records.get_many(jobs))
    queued = {Requirements.of(state) for state in states if state.status is Status.QUEUED}
    connection.warn_if_unserved(queued)


def find_deadlock(store: Store, jobs: Iterable[str], workers: Sequence[WorkerInfo]) -> str | None:
    """Name the first deadlock that one of these jobs is part of or waits for, if there is one."""
    activities = [activity for worker in workers for activity in worker.activities.values()]
    if not any(activity.awaited for activity in activities):
        return None
    shares = store.owners.shares()
    within_quota = partial(_within_quota, store, workers, shares)
    waiting = jobs_in_line(store.nodes.demand_of_pool(queues_of(workers)).waiting, workers, shares)
    unfinished = partial(_unfinished, store)
    return first_true(
        explain_deadlock(job, workers, waiting, unfinished, within_quota) for job in jobs
    )


def _within_quota(
    store: Store, workers: Sequence[WorkerInfo], shares: Shares, state: JobState
) -> list[str]:
    needed, owner = least_needed(state.need, workers), state.owner or UNKNOWN
    if state.preemptible or not shares.blocking_quota(owner, needed):
        return []
    running = store.search.states([job for worker in workers for job in worker.jobs])
    return [job for job, other in running.items() if other.owner == state.owner]


def _unfinished(store: Store, job_or_batch: str) -> list[JobState]:
    ids = [job_or_batch, *store.batches.first_unfinished(job_or_batch, _MEMBERS_EXAMINED)]
    return [record.state for record in store.records.get_many(ids) if not record.state.status.final]
