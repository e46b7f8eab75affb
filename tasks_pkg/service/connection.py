"""Finds the pool, and holds what all handles on it share."""

import copy
import dataclasses
import os
import time
from collections.abc import Iterator, Sequence

from tasks_pkg.files.store import FileStore
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.resources import ResourceRequest
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.address import Address
from tasks_pkg.model.values.units import counted
from tasks_pkg.runtime.protocol import CHANNEL_VARIABLE
from tasks_pkg.scheduling.explain import beyond_all
from tasks_pkg.service.console import say
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store

_LONGEST_OUTAGE = 600
# Only a connection that died in silence can lose a notice, so this is rare and cheap.
_RECHECK = 15


class Connection:
    def __init__(self, url: str | None) -> None:
        settings = Settings.load()
        if url is not None:
            settings = dataclasses.replace(settings, url=Address.parse(url))
        if settings.url is None:
            settings = _start_embedded(settings)
        self.settings = settings
        self.store = Store.of(settings)
        self.store.connect()
        self.files = FileStore(self.store.file_chunks)
        self._said: set[str] = set()
        self._checked: set[tuple[str, ResourceRequest]] = set()

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            say(text)

    def warn_if_unserved(self, wanted: set[tuple[str, ResourceRequest]]) -> None:
        """Each pair of a queue and a need is looked into once."""
        if unchecked := wanted - self._checked:
            self._checked |= unchecked
            workers = self.store.workers.read()[0]
            for queue, need in sorted(unchecked, key=str):
                if not (serving := [worker for worker in workers if queue in worker.queues]):
                    self.say_once(f"No worker serves the queue {queue!r} yet; jobs wait.")
                elif warning := beyond_all(need, serving):
                    self.say_once(f"A job waits. {warning}")

    def changes(
        self, jobs: Sequence[str], timeout: float | None, period: float | None = None
    ) -> Iterator[Store]:
        """Yields now, and whenever one of `jobs` may have changed, until the time is up.

        What it yields is a store to read them through, which rides out a restart of Redis.
        """
        until = time.monotonic() + (float("inf") if timeout is None else timeout)

        store = self.patient_store(until)
        yield store
        with store.records.watch(jobs) as subscription:
            while (left := until - time.monotonic()) > 0:
                subscription.wait(min(left, period or _RECHECK))
                yield store

    def patient_store(self, until: float = float("inf")) -> Store:
        """One that rides out a restart of Redis, up to a moment of the monotonic clock."""
        told, address = self._said, self.settings.address

        def patience(spent: float) -> bool:
            if spent > 5 and "outage" not in told:
                told.add("outage")
                say(f"The pool at {address} is out of reach; waiting.")
            return spent < _LONGEST_OUTAGE and time.monotonic() < until

        return self.store.with_retries(patience)

    def patient(self) -> "Connection":
        """The same, with a store that rides out a restart of Redis in all that it does."""
        other = copy.copy(self)
        other.store = self.patient_store()
        other.files = FileStore(other.store.file_chunks)
        return other

    def empty_trash(self) -> None:
        self.store.outputs.empty_trash(self.files.delete)


def _start_embedded(settings: Settings) -> Settings:
    if CHANNEL_VARIABLE in os.environ:
        raise InvalidInput(
            "A job is not given an address that has a password. To use the pool from inside one, "
            "set url in the node's config file."
        )

    from tasks_pkg.local.embedded import EmbeddedPool

    pool = EmbeddedPool(settings, say)
    if pool.start():
        waiting = Store.of(settings).records.count([Status.QUEUED, Status.RUNNING])
        goes_on = f", which goes on with {counted(waiting, 'job')}" if waiting else ""
        say(
            f"Started a pool on this machine, in {settings.home}{goes_on}. `jobyard down` stops it."
        )
        if pool.listens:
            say("It is open to other machines, as `jobyard up --listen` last asked.")
    return pool.settings
