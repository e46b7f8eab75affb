"""Lists the pool's ids and names, for suggesting them as a user types.

These functions never start a pool or wait out an outage. They return nothing if they cannot read.
"""

from collections.abc import Callable, Iterable

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.service.reading.search import find_ids
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.tables.filters import JobFilter

_RECENT_JOBS = 200


def recent_jobs() -> list[str]:
    """Return the ids of the newest jobs."""
    return _read(lambda store: find_ids(store, JobFilter(), _RECENT_JOBS))


def batches() -> list[str]:
    """Return the names of the batches."""
    return _read(lambda store: (batch.name for batch in store.batches.all()))


def queues() -> list[str]:
    """Return the queues that live workers serve."""
    return _read(
        lambda store: (queue for worker in store.workers.read().workers for queue in worker.queues)
    )


def workers() -> list[str]:
    """Return the names of the live workers."""
    return _read(lambda store: (worker.name for worker in store.workers.read().workers))


def _read(names_in: Callable[[Store], Iterable[str]]) -> list[str]:
    try:
        return list(dict.fromkeys(names_in(Store.of(Settings.load()).without_retries())))
    except JobyardError:
        return []
