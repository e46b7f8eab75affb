"""Lists the newest jobs, with each large batch folded into one entry."""

import contextlib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec import structs

from tasks_pkg.model.errors import NotFound
from tasks_pkg.model.pool.batch_state import BatchState
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import search
from tasks_pkg.service.views.batches import BatchView
from tasks_pkg.service.views.jobs import JobView, describe_jobs
from tasks_pkg.store import Store
from tasks_pkg.tables.filters import JobFilter

_LARGEST_UNFOLDED = 20
_FIRST_PAGE = 100


class JobListing(NamedTuple):
    entries: list[JobView | BatchView]
    """The newest is last."""
    has_more: bool


def list_newest(
    connection: Connection, wanted: JobFilter, limit: int | None, *, may_fold: bool
) -> JobListing:
    """List up to `limit` entries. A filter that may tell a batch's jobs apart folds nothing."""
    store, most = connection.store, None if limit is None else limit + 1
    of_single_jobs = structs.replace(wanted, project=None, owner=None, since=None, before=None)
    found: list[str | BatchState]
    if may_fold and of_single_jobs == JobFilter():
        found = list(islice(_folded(store, wanted), most))
    else:
        found = list(search.find_ids(store, wanted, most))
    listed = found[:limit][::-1]
    current = search.read_found(store, [item for item in listed if isinstance(item, str)], wanted)
    jobs = {job.id: job for job in describe_jobs(connection, current)}
    entries = [jobs.get(item) if isinstance(item, str) else BatchView.of(item) for item in listed]
    return JobListing([entry for entry in entries if entry], has_more=len(found) > len(listed))


def list_page(
    connection: Connection, wanted: JobFilter, limit: int
) -> tuple[list[JobView], int | None]:
    """List up to `limit` jobs, newest last, with the next page's `below_seq` if it has any."""
    found = search.find_ids(connection.store, wanted, limit + 1)
    records = list(connection.store.records.get_many(found[:limit]))[::-1]
    current = [record for record in records if wanted.accepts_state(record.state)]
    if len(found) <= limit:
        return describe_jobs(connection, current), None
    if not records:  # They have all just been deleted.
        return list_page(connection, wanted, limit)
    return describe_jobs(connection, current), records[0].state.seq


def _folded(store: Store, wanted: JobFilter) -> Iterator[str | BatchState]:
    """Yield the ids of jobs, newest first, and a large batch in the place of its newest job."""
    folded: set[str] = set()
    for page in store.search.pages(wanted, _FIRST_PAGE, unwanted_batches=folded):
        for state in filter(wanted.accepts_state, page.states(page.jobs).values()):
            if not state.batch or (state.batch_size or 0) <= _LARGEST_UNFOLDED:
                yield state.id
            elif state.batch not in folded:
                folded.add(state.batch)
                with contextlib.suppress(NotFound):  # It has just been deleted.
                    yield store.batches.state(state.batch)
