"""Changes the states of jobs, singly and in bulk, and pauses queues and drains workers.

A bulk action takes job ids, oldest first. A job that refuses does not hold up the others.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec import Struct

from tasks_pkg.model.errors import JobNotFound, WrongState
from tasks_pkg.model.options import check_queue
from tasks_pkg.model.record import WorkerInfo
from tasks_pkg.model.states import Status
from tasks_pkg.service import query
from tasks_pkg.service.connection import Connection
from tasks_pkg.store.blobs import payloads

_T = TypeVar("_T")

# These are the statuses that each action takes from a batch, or from a filter that names none.
LAUNCHABLE = (Status.CREATED,)
STOPPABLE = tuple(status for status in Status if not status.final)
RESUMABLE = (Status.STOPPED, Status.FAILED)


class ActionOutcome(Struct, frozen=True):
    """Says what a bulk action did to one job."""

    job: str
    status: Status | None = None
    """Its new status. It has none if it was deleted, or if it refused."""
    refusal: str | None = None
    """The reason that it refused."""


Report = Callable[[ActionOutcome], None]
"""A callback that gets each job's outcome as soon as it is known."""


def launch(connection: Connection, job: str, queue: str | None = None) -> None:
    """Queue a draft, or complete it from the cache. With `queue`, move it there."""
    from tasks_pkg.cache.lookup import CacheLookup  # Only a launch needs this slow import.

    store = connection.store
    queue = None if queue is None else check_queue(queue)
    decision = CacheLookup(store).decide(store.records.get(job).spec, connection.settings.home)
    store.jobs.launch(job, queue, decision)


def stop(connection: Connection, job: str, grace: float | None = None) -> None:
    """Stop a job without waiting. `grace` replaces the job's own grace period."""
    connection.store.jobs.stop(job, grace)


def resume(connection: Connection, job: str) -> None:
    """Queue a stopped or failed job again."""
    connection.store.jobs.resume(job)


def reset(connection: Connection, job: str) -> None:
    """Kill a job if it is running, discard its output, and make it a draft."""
    connection.store.jobs.reset(job)
    connection.empty_trash()


def delete(connection: Connection, job: str, *, force: bool = False) -> None:
    """Delete a job with its logs and files. A running job needs `force`, and is killed."""
    connection.store.jobs.delete(job, force=force)
    connection.empty_trash()


def delete_with_arguments(connection: Connection, job: str) -> None:
    """Delete a job and its pickled function and arguments, which no other job may share."""
    blobs = payloads.blobs_of(connection.store.records.get(job).spec)
    delete(connection, job, force=True)
    for blob in blobs:
        connection.store.blobs.delete(blob)


def in_stop_order(
    oldest_first: Iterable[_T], is_running: Callable[[_T], bool] = lambda _: False
) -> list[_T]:
    """Order jobs for stopping: the waiting ones before the running ones, and the newest first.

    In any other order, a freed slot would start a job that is about to be stopped.
    """
    newest_first = list(oldest_first)[::-1]
    return sorted(newest_first, key=is_running)


def launch_jobs(
    connection: Connection,
    jobs: Sequence[str],
    queue: str | None = None,
    report: Report | None = None,
) -> None:
    """Launch each of these drafts."""
    _apply(connection, jobs, lambda job: launch(connection, job, queue), report)


def stop_jobs(
    connection: Connection,
    jobs: Sequence[str],
    grace: float | None = None,
    report: Report | None = None,
) -> None:
    """Stop each of these jobs."""
    ordered = _order_for_stopping(connection, jobs)
    _apply(connection, ordered, lambda job: stop(connection, job, grace), report)


def resume_jobs(connection: Connection, jobs: Sequence[str], report: Report | None = None) -> None:
    """Resume each of these jobs."""
    _apply(connection, jobs, lambda job: resume(connection, job), report)


def reset_jobs(connection: Connection, jobs: Sequence[str], report: Report | None = None) -> None:
    """Reset each of these jobs."""
    ordered = _order_for_stopping(connection, jobs)
    _apply(connection, ordered, lambda job: reset(connection, job), report)


def delete_jobs(
    connection: Connection,
    jobs: Sequence[str],
    report: Report | None = None,
    *,
    force: bool = False,
) -> None:
    """Delete each of these jobs."""
    ordered = _order_for_stopping(connection, jobs)
    _apply(connection, ordered, lambda job: delete(connection, job, force=force), report)


def launch_batch(connection: Connection, batch: str) -> None:
    """Launch a batch's drafts."""
    drafts = query.select_matching(connection, query.JobFilter(LAUNCHABLE, batch=batch))
    launch_jobs(connection, drafts)


def stop_batch(connection: Connection, batch: str, grace: float | None = None) -> None:
    """Stop those of a batch's jobs that have not ended."""
    # The second pass catches any job that went from running to queued while they were listed.
    for _ in range(2):
        stop_jobs(connection, query.batch_members(connection, batch, STOPPABLE), grace)


def resume_batch(connection: Connection, batch: str) -> None:
    """Resume a batch's stopped and failed jobs."""
    jobs = query.select_matching(connection, query.JobFilter(RESUMABLE, batch=batch))
    resume_jobs(connection, jobs)


def pause(connection: Connection, target: query.Named) -> None:
    """Start no more jobs of a queue or a batch. Running jobs continue."""
    if target.kind == "batch":
        connection.store.batches.pause(target.id)
    else:
        connection.store.queues.pause(check_queue(target.id))


def unpause(connection: Connection, target: query.Named) -> None:
    """Let the jobs of a queue or a batch start again."""
    if target.kind == "batch":
        connection.store.batches.unpause(target.id)
    else:
        connection.store.queues.unpause(check_queue(target.id))


def drain(connection: Connection, word: str, *, undo: bool = False) -> list[WorkerInfo]:
    """Make the workers with this id, name or host take no more jobs, and return them."""
    workers = query.find_workers(connection, word)
    for worker in workers:
        connection.store.workers.drain(worker.id, not undo)
    return workers


def _order_for_stopping(connection: Connection, jobs: Sequence[str]) -> list[str]:
    records = connection.store.records.get_many(jobs)
    running = {record.state.id for record in records if record.state.status.active}
    return in_stop_order(jobs, lambda job: job in running)


def _apply(
    connection: Connection,
    jobs: Sequence[str],
    action: Callable[[str], None],
    report: Report | None,
) -> None:
    for job in jobs:
        try:
            action(job)
        except (WrongState, JobNotFound) as error:
            if report:
                report(ActionOutcome(job, refusal=str(error)))
        else:
            if report:
                report(ActionOutcome(job, _status_unless_deleted(connection, job)))


def _status_unless_deleted(connection: Connection, job: str) -> Status | None:
    try:
        return connection.store.records.state(job).status
    except JobNotFound:
        return None
