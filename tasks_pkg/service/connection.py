"""Finds the pool, and holds what all the services and handles on it share."""

import copy
import dataclasses
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places.address import Address
from tasks_pkg.model.places.systems import IS_WINDOWS, require_linux_without_address
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.units import counted
from tasks_pkg.runtime.waiting import waiting_for
from tasks_pkg.runtime.wire.protocol import CHANNEL_VARIABLE
from tasks_pkg.scheduling.avoidance import Requirements
from tasks_pkg.scheduling.explain import warn_of_no_able_worker
from tasks_pkg.scheduling.explain_sharing import least_needed, warn_of_quota
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store

Say = Callable[[str], None]
"""A callback that shows a message to the user."""

_SILENT_OUTAGE_SECONDS = 5
_LONGEST_OUTAGE_SECONDS = 600
# A subscription that loses its connection says so, so a recheck is only a last resort.
# On Windows, Ctrl-C does not interrupt a wait on a socket.
_RECHECK_SECONDS = 1 if IS_WINDOWS else 15


class Connection:
    """Connects to the pool at `url`, or else to the one in the settings.

    If there is no address at all, it starts the embedded pool. Messages for the user go to `say`.
    """

    def __init__(self, url: str | None, say: Say) -> None:
        settings = Settings.load()
        if url is not None:
            settings = dataclasses.replace(settings, url=Address.parse(url))
        if settings.url is None:
            settings = _start_embedded(settings, say)
        self.settings = settings
        self.store = Store.of(settings)
        self.store.connect()
        self.files = self.store.file_store()
        self._messages = _Messages(say)
        self._on_outage = _outage_handler(settings, self._messages.say_once)
        self._checked_requirements: set[Requirements] = set()

    def say_once(self, text: str) -> None:
        """Pass a message to the `say` callback, unless this connection has done so before."""
        self._messages.say_once(text)

    def warn_if_unserved(self, of_jobs: set[Requirements], owner: str | None = None) -> None:
        """Warn of requirements that no live worker can meet, or that exceed an `owner`'s quota.

        Equal ones are checked only once.
        """
        unchecked = of_jobs - self._checked_requirements
        if not unchecked:
            return
        self._checked_requirements |= unchecked
        workers = self.store.workers.read().workers
        quota = self.store.owners.shares().standing(owner).quota if owner else None
        for requirements in sorted(unchecked, key=str):
            if warning := warn_of_no_able_worker(requirements, workers):
                self.say_once(warning)
            if owner and "preemptible" not in requirements.requires:
                needed = least_needed(requirements.request, workers)
                if warning := warn_of_quota(owner, needed, quota):
                    self.say_once(f"A job waits. {warning}")

    def changes(
        self, ids: Sequence[str], timeout: float | None, period: float | None = None
    ) -> Iterator[Store]:
        """Yield now, and whenever one of these jobs or batches may have changed, until the timeout.

        It yields a store to read them from, which waits out a restart of Redis. With `period`, it
        also yields at least that often.
        """
        until = math.inf if timeout is None else time.monotonic() + timeout
        store = self.patient_store(until)
        yield store
        if timeout == 0:
            return
        with waiting_for(ids), store.records.watch(ids) as subscription:
            while (left := until - time.monotonic()) > 0:
                subscription.wait(min(left, period or _RECHECK_SECONDS))
                yield store

    def patient_store(self, until: float = math.inf) -> Store:
        """Return a store that waits out a restart of Redis, up to a time of the monotonic clock.

        Meanwhile it starts an embedded pool that has died.
        """
        # The store must not refer to this connection, or a shard lease would keep it alive.
        messages, address, on_outage = self._messages, self.settings.address, self._on_outage

        def should_retry(seconds_waited: float) -> bool:
            on_outage()
            if seconds_waited > _SILENT_OUTAGE_SECONDS:
                messages.say_once(f"The pool at {address} is out of reach; waiting.")
            return seconds_waited < _LONGEST_OUTAGE_SECONDS and time.monotonic() < until

        return self.store.with_retries(should_retry)

    def patient(self) -> "Connection":
        """Return a copy of this connection whose every call waits out a restart of Redis."""
        other = copy.copy(self)
        other.store = self.patient_store()
        other.files = other.store.file_store()
        return other

    def empty_trash(self) -> None:
        """Delete the discarded files that this machine can reach."""
        self.store.outputs.trash.empty(self.files.delete)


class _Messages:
    """Passes each distinct message to a callback once."""

    def __init__(self, say: Say) -> None:
        self._say = say
        self._said: set[str] = set()

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)


def _outage_handler(settings: Settings, say_once: Say) -> Callable[[], None]:
    """Return what to call while the pool is out of reach.

    A job starts no pool, because that would be among the job's processes, and end with it.
    """
    if not settings.is_embedded or CHANNEL_VARIABLE in os.environ:
        return lambda: None

    from tasks_pkg.local.control.revival import Reviver

    return Reviver(settings, say_once).revive_if_dead


def _start_embedded(settings: Settings, say: Say) -> Settings:
    """Start the embedded pool unless it is up, and return the settings that reach it."""
    require_linux_without_address()
    if CHANNEL_VARIABLE in os.environ:
        raise InvalidInput(
            "This job has no address for the pool, because its worker could not make a socket for "
            "it. The worker's log says why. You can also set url in the node's config file."
        )

    from tasks_pkg.local.control.embedded import EmbeddedPool

    pool = EmbeddedPool(settings, say)
    if pool.start():
        unfinished = Store.of(settings).records.count([Status.QUEUED, Status.RUNNING])
        resumed = f", which goes on with {counted(unfinished, 'job')}" if unfinished else ""
        say(
            f"Started a pool on this machine, in {settings.home}{resumed}. `jobyard down` stops it."
        )
        if pool.endpoint:
            say("It is open to other machines, as `jobyard up --listen` last asked.")
    return pool.settings
