"""Changes the states of jobs, singly and in bulk, and pauses queues and drains workers.

A bulk action takes job ids, oldest first. A job that refuses does not hold up the others.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from more_itertools import chunked

from tasks_pkg.model.errors import QueueBlocked, WrongState
from tasks_pkg.model.options import check_queue
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.states import Status
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import query
from tasks_pkg.store.blobs import payloads
from tasks_pkg.store.cache.entries import CacheDecision
from tasks_pkg.store.jobs.control import Changed as Changed
from tasks_pkg.tables.filters import JobFilter

_T = TypeVar("_T")

# These are the statuses that each action takes from a batch, or from a filter that names none.
LAUNCHABLE = (Status.CREATED,)
STOPPABLE = tuple(status for status in Status if not status.final)
RESUMABLE = (Status.STOPPED, Status.FAILED)


Report = Callable[[Changed], None]
"""A callback that gets each job's outcome as soon as it is known."""

_REPORTED_AT_ONCE = 600


def launch(connection: Connection, job: str, queue: str | None = None) -> None:
    """Queue a draft, or complete it from the cache. With `queue`, move it there."""
    launch_jobs(connection, [job], queue, raise_refusal)


def stop(connection: Connection, job: str, grace: float | None = None) -> None:
    """Stop a job without waiting. `grace` replaces the job's own grace period."""
    stop_jobs(connection, [job], grace, raise_refusal)


def resume(connection: Connection, job: str, queue: str | None = None) -> None:
    """Queue a stopped or failed job again. With `queue`, move it there."""
    resume_jobs(connection, [job], queue, raise_refusal)


def reset(connection: Connection, job: str) -> None:
    """Kill a job if it is running, discard its output, and make it a draft."""
    reset_jobs(connection, [job], raise_refusal)


def delete(connection: Connection, job: str, *, force: bool = False) -> None:
    """Delete a job with its logs and files. A running job needs `force`, and is killed."""
    delete_jobs(connection, [job], raise_refusal, force=force)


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
    from tasks_pkg.cache.lookup import CacheLookup  # Only a launch needs this slow import.

    store, home = connection.store, connection.settings.home
    queue = None if queue is None else check_queue(queue)

    def launch_page(page: Sequence[str]) -> list[Changed]:
        specs = {record.state.id: record.spec for record in store.records.get_many(page)}
        decisions = CacheLookup(store, home).decide_many(list(specs.values()))
        decided = dict(zip(specs, decisions, strict=True))
        return store.jobs.launch({job: decided.get(job, CacheDecision()) for job in page}, queue)

    apply(jobs, launch_page, report)


def stop_jobs(
    connection: Connection,
    jobs: Sequence[str],
    grace: float | None = None,
    report: Report | None = None,
) -> None:
    """Stop each of these jobs."""
    ordered = _order_for_stopping(connection, jobs)
    apply(ordered, partial(connection.store.jobs.stop, grace=grace), report)


def resume_jobs(
    connection: Connection,
    jobs: Sequence[str],
    queue: str | None = None,
    report: Report | None = None,
) -> None:
    """Resume each of these jobs."""
    queue = None if queue is None else check_queue(queue)
    apply(jobs, partial(connection.store.jobs.resume, queue=queue), report)


def reset_jobs(connection: Connection, jobs: Sequence[str], report: Report | None = None) -> None:
    """Reset each of these jobs."""
    apply(_order_for_stopping(connection, jobs), connection.store.jobs.reset, report)
    connection.empty_trash()


def delete_jobs(
    connection: Connection,
    jobs: Sequence[str],
    report: Report | None = None,
    *,
    force: bool = False,
) -> None:
    """Delete each of these jobs."""
    ordered = _order_for_stopping(connection, jobs)
    apply(ordered, partial(connection.store.jobs.delete, force=force), report)
    connection.empty_trash()


def launch_batch(connection: Connection, batch: str) -> None:
    """Launch a batch's drafts."""
    drafts = query.select_matching(connection, JobFilter(LAUNCHABLE, batch=batch))
    launch_jobs(connection, drafts)


def stop_batch(connection: Connection, batch: str, grace: float | None = None) -> None:
    """Stop those of a batch's jobs that have not ended."""
    # The second pass catches any job that went from running to queued while they were listed.
    for _ in range(2):
        stop_jobs(connection, query.batch_members(connection, batch, STOPPABLE), grace)


def resume_batch(connection: Connection, batch: str, queue: str | None = None) -> None:
    """Resume a batch's stopped and failed jobs."""
    jobs = query.select_matching(connection, JobFilter(RESUMABLE, batch=batch))
    resume_jobs(connection, jobs, queue)


def delete_batch(connection: Connection, batch: str, *, force: bool = False) -> None:
    """Delete a batch's jobs. Without `force`, a running job refuses for all of them."""
    active = [status for status in Status if status.active]
    if not force and (running := query.batch_members(connection, batch, active)):
        raise WrongState.refusal("delete", running[0], Status.RUNNING)
    delete_jobs(connection, connection.store.batches.members(batch), raise_refusal, force=force)


def queued_in(connection: Connection, target: query.Named) -> list[str]:
    """Return the queued jobs of a queue or a batch."""
    if target.kind == "batch":
        return connection.store.batches.members(target.id, Status.QUEUED)
    return query.select_matching(connection, JobFilter((Status.QUEUED,), queue=target.id))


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
    running = set(connection.store.records.active() if len(jobs) > 1 else ())
    return in_stop_order(jobs, lambda job: job in running)


def apply(
    jobs: Sequence[str], action: Callable[[Sequence[str]], list[Changed]], report: Report | None
) -> None:
    """Apply an action to some jobs a page at a time, and report each outcome."""
    for page in chunked(jobs, _REPORTED_AT_ONCE):
        for changed in action(page):
            (report or _pass_over_refusal)(changed)


def raise_refusal(changed: Changed) -> None:
    if changed.refusal:
        raise changed.refusal


def _pass_over_refusal(changed: Changed) -> None:
    """Raise only a refusal that every job would meet, and not one that concerns this job."""
    if isinstance(changed.refusal, QueueBlocked):
        raise changed.refusal
