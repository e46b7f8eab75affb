"""Finds jobs, batches and workers, and chooses jobs by id, by batch or by filter."""

import contextlib
import shlex
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import structs

from tasks_pkg.model.errors import InvalidInput, NotFound, suggest
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.record import Record
from tasks_pkg.model.states import Hold, Status
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import search
from tasks_pkg.tables.filters import JobFilter

_JOBS_EXAMINED = 1000


class Named(NamedTuple):
    """Says what a user's word refers to. A queue's id is its name."""

    kind: Literal["job", "batch", "queue"]
    id: str


def get_record(connection: Connection, job: str) -> Record:
    """Read the record of the job with this full id."""
    return connection.store.records.get(job)


def resolve_job(connection: Connection, prefix: str) -> str:
    return connection.store.records.resolve(prefix)


def resolve_batch(connection: Connection, word: str) -> str:
    """Return the id of the newest batch of this name, or of the one whose id starts with it."""
    return connection.store.batches.resolve(word)


def select_matching(
    connection: Connection, wanted: JobFilter, default_statuses: Sequence[Status] = ()
) -> list[str]:
    """Return the ids of the jobs that match a filter, oldest first.

    `default_statuses` applies if the filter names no status, so that an action on many jobs can
    pass over those that would refuse it.
    """
    wanted = structs.replace(wanted, statuses=wanted.statuses or tuple(default_statuses))
    return search.find_ids(connection.store, wanted)[::-1]


def select_named(
    connection: Connection,
    words: Sequence[str],
    wanted: JobFilter,
    default_statuses: Sequence[Status] = (),
) -> list[str]:
    """Return those of the named jobs, and of the named batches' jobs, that match a filter.

    A batch gives its jobs as `select_matching` does. One unknown word refuses the whole request.
    """
    jobs: list[str] = []
    for word in words:
        named = resolve_job_or_batch(connection, word)
        if named.kind == "job":
            jobs.append(named.id)
        else:
            _say_if_name_is_shared(connection, word)
            of_batch = JobFilter(wanted.statuses, batch=named.id)
            jobs += select_matching(connection, of_batch, default_statuses)
    jobs = list(dict.fromkeys(jobs))
    return jobs if wanted == JobFilter() else search.narrow(connection.store, jobs, wanted)


def expand(
    connection: Connection, full_ids: Sequence[str], statuses: Sequence[Status] = ()
) -> list[str]:
    """Replace each batch among some ids by its jobs in these statuses, or by all of them.

    An unknown id is kept, so that a job which has just been deleted holds up no other.
    """
    batches, jobs = set(connection.store.batches.ids()), []
    for its_id in full_ids:
        of_batch = JobFilter(tuple(statuses), batch=its_id)
        jobs += select_matching(connection, of_batch) if its_id in batches else [its_id]
    return list(dict.fromkeys(jobs))


def resolve_job_or_batch(connection: Connection, word: str) -> Named:
    """Find the one job or batch that an id, the start of an id, or a batch's name refers to."""
    found = []
    with contextlib.suppress(NotFound):
        found.append(Named("job", connection.store.records.resolve(word)))
    with contextlib.suppress(NotFound):
        found.append(Named("batch", connection.store.batches.resolve(word)))
    if not found:
        raise NotFound(f"There is no job {word!r}, and no such batch. See `jobyard ls`.")
    if len(found) > 1:
        job, batch = found
        raise InvalidInput(f"{word!r} could be job {job.id} or batch {batch.id}. Use that id.")
    return found[0]


def resolve_job_before_batch(connection: Connection, word: str) -> Named:
    """Find a job or a batch, for a command that once took only jobs, and so must prefer them."""
    try:
        return Named("job", connection.store.records.resolve(word))
    except NotFound:
        return resolve_job_or_batch(connection, word)


def resolve_batch_before_job(connection: Connection, word: str) -> Named:
    """Find a batch or a job, for a command that once took only batches."""
    with contextlib.suppress(NotFound):
        batch = connection.store.batches.resolve(word)
        _say_if_name_is_shared(connection, word)
        return Named("batch", batch)
    with contextlib.suppress(NotFound):
        return Named("job", connection.store.records.resolve(word))
    names = {batch.name for batch in connection.store.batches.all()}
    raise NotFound(f"There is no batch {word!r}, and no such job. {suggest(word, names)}")


def resolve_queue_or_batch(connection: Connection, word: str) -> Named:
    """Find the one queue or batch that a word refers to."""
    is_queue = _queue_exists(connection, word)
    try:
        batch = connection.store.batches.resolve(word)
    except NotFound:
        if is_queue:
            return Named("queue", word)
        raise NotFound(
            f"No batch or queue is called {word!r}. If it is a new queue, add --queue."
        ) from None
    if is_queue:
        raise InvalidInput(f"{word!r} is a queue and a batch. Add --queue, or use the id {batch}.")
    return Named("batch", batch)


def batch_records(connection: Connection, batch: str) -> list[Record]:
    """Read the records of a batch's jobs, in the order of their points."""
    store = connection.store
    store.batches.state(batch)  # This raises NotFound if the batch is gone.
    return list(store.records.get_many(store.batches.members(batch)))


def batch_members(connection: Connection, batch: str, statuses: Iterable[Status]) -> list[str]:
    """Return the ids of a batch's jobs in each of these statuses in turn, oldest first."""
    return [job for status in statuses for job in connection.store.batches.members(batch, status)]


def find_workers(connection: Connection, word: str) -> list[WorkerInfo]:
    """Return the live workers with this id, name or host. A name need not have its "@host"."""
    workers = connection.store.workers.read().workers
    found = [
        worker
        for worker in workers
        if word in (worker.id, worker.name, worker.host, worker.name.partition("@")[0])
    ]
    if not found:
        names = [worker.name for worker in workers]
        raise NotFound(f"There is no live worker {word!r}. {suggest(word, names)}")
    return found


def count_slots(connection: Connection, queue: str) -> int:
    """Count the slots of the live workers that serve a queue."""
    workers = connection.store.workers.read().workers
    return sum(worker.slots for worker in workers if queue in worker.queues)


def any_job_may_run(connection: Connection) -> bool:
    """Return whether any job is running, or is queued and waits for no dependency.

    If there are too many jobs to look at, the answer is yes.
    """
    wanted = JobFilter((Status.RUNNING, Status.QUEUED))
    unfinished = search.find_jobs(connection.store, wanted, _JOBS_EXAMINED)
    return len(unfinished) == _JOBS_EXAMINED or any(
        record.state.hold is not Hold.DEPENDENCY for record in unfinished
    )


def _say_if_name_is_shared(connection: Connection, name: str) -> None:
    if (count := connection.store.batches.count_named(name)) > 1:
        connection.say_once(
            f"This is only the newest of {count:,} batches named {name!r}. "
            f"For all their jobs, write --where {shlex.quote(f'name={name}')} in its place."
        )


def _queue_exists(connection: Connection, queue: str) -> bool:
    store = connection.store
    return (
        queue in store.queues.paused()
        or any(queue in worker.queues for worker in store.workers.read().workers)
        or bool(search.find_ids(store, JobFilter(queue=queue), 1))
    )
