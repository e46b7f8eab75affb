"""Tells a screen when to read the pool again."""

import time

from msgspec import Struct

from tasks_pkg.model.errors import JobyardError, PoolUnreachable
from tasks_pkg.service.connection import Connection
from tasks_pkg.store.connection.pubsub import PubSubMessage
from tasks_pkg.store.events.streams import announces_output, subject_of

_LONGEST_WAIT = 0.75
"""Submissions, workers and pauses send no message, so they are looked at this often."""
_GATHERING = 0.2
_MOST_IDS = 1000
_EMBEDDED_POOL_IS_DOWN = "The pool does not answer. If it was stopped, run `jobyard up`."


class Changes(Struct, frozen=True):
    """Says that something in the pool has changed, such as a job, a worker or a queue."""

    ids: list[str] = []
    """The existing jobs, batches and shard sets that have changed, or have been deleted."""
    only_output: bool = False
    """Whether all that has happened is that those jobs have printed or logged."""
    everything: bool = False
    """Whether any others may have changed too, as at the start and after an outage."""
    problem: str | None = None
    """Why the pool cannot be read."""


class PoolWatcher:
    """Follows all the changes in a pool, for one reader."""

    def __init__(self, connection: Connection) -> None:
        # This store starts an embedded pool that has died, but does not wait for it.
        self._store = connection.patient_store(until=0)
        self._subscription = self._store.events.watch_everything()
        self._is_embedded = connection.settings.is_embedded
        self._outline: object = None

    def close(self) -> None:
        self._subscription.close()

    def wait(self) -> Changes | None:
        """Return what has changed since the last call, or None if nothing does for a moment."""
        connections, before = self._subscription.connections, self._outline
        try:
            messages = self._gather()
            self._outline = self._read_outline()
        except JobyardError as error:
            self.close()
            time.sleep(_LONGEST_WAIT)
            is_down = self._is_embedded and isinstance(error, PoolUnreachable)
            return Changes(problem=_EMBEDDED_POOL_IS_DOWN if is_down else str(error))
        ids, is_same_outline = sorted(set(map(subject_of, messages))), self._outline == before
        if self._subscription.connections != connections or len(ids) > _MOST_IDS:
            return Changes(everything=True)
        if is_same_outline and not ids:
            return None
        return Changes(ids, only_output=is_same_outline and all(map(announces_output, messages)))

    def _gather(self) -> list[PubSubMessage]:
        messages = self._subscription.wait(_LONGEST_WAIT)
        until = time.monotonic() + _GATHERING
        while messages and (left := until - time.monotonic()) > 0:
            messages += self._subscription.wait(left)
        return messages

    def _read_outline(self) -> object:
        """Return a value that changes with the things that send no message, such as workers."""
        store = self._store
        workers, is_monitored = store.workers.read()
        states = [(worker.id, worker.state, worker.problem) for worker in workers]
        return store.events.last_position(), store.queues.paused(), states, is_monitored
