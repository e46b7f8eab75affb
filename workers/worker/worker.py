"""Puts a worker together: it claims the jobs of tickets, and obeys its heartbeats' orders."""

import logging
import os
import platform
import resource
import secrets
import socket
import threading
from functools import partial
from typing import Protocol

from tasks_pkg.cache.lookup import CacheLookup
from tasks_pkg.model import capabilities
from tasks_pkg.model.errors import JobyardError, NewerFormat, PoolFull, PoolUnreachable
from tasks_pkg.model.record import Record, WorkerInfo
from tasks_pkg.model.states import Cause
from tasks_pkg.model.values.address import redact
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.attempts.writer import AttemptWriter
from tasks_pkg.store.cache.entries import CacheDecision
from tasks_pkg.store.workers.registry import Lease
from workers.attempt.attempt import Attempt
from workers.attempt.supervisor import Supervisor
from workers.launchers.selection import Launchers
from workers.pool_errors import CANNOT_RECORD
from workers.resources.allocator import FreeSlots, NodeAllocator
from workers.resources.sampler import NodeSampler
from workers.stop_token import StopToken
from workers.worker.heartbeat import Heartbeat
from workers.worker.housekeeping import Housekeeping
from workers.worker.slots import Slots
from workers.workspace.workdirs import WorkdirPool

logger = logging.getLogger("jobyard.worker")

_OPEN_FILES = 16384
"""Each slot takes about ten descriptors, and a large node has over a hundred slots."""


class QueueSource(Protocol):
    """Delivers tickets to a worker. Its methods may be called from any thread."""

    def names(self) -> tuple[str, ...]:
        """Return the queues that the worker serves, even while it does not consume them."""

    def set_consuming(self, consuming: bool) -> None:
        """Start or stop taking tickets from those queues."""

    def shut_down(self) -> None:
        """Make the process exit with an error once its slots are free."""


def new_worker_id() -> str:
    return secrets.token_hex(6)


class Worker:
    """Runs jobs in the threads that call `take`, and owns the threads that support them.

    Making one sets up the node's side, and raises if that fails. It does not touch the pool.
    """

    def __init__(
        self, settings: Settings, worker_id: str, name: str, slots: int, queues: QueueSource
    ) -> None:
        self._settings = settings
        self._id = worker_id
        self._name = name
        self._queues = queues
        self._store = store = Store.of(settings)
        self._bulk_store = Store(store.client.bulk)
        self._slots = Slots(slots)
        _raise_open_files_limit()
        self._workdirs = WorkdirPool(settings.home, worker_id, max_idle=slots)
        self._sampler = NodeSampler(settings)
        self._launchers = Launchers(settings, slots, self._sampler.capacity.memory)
        self._allocator = NodeAllocator(settings, store, worker_id, self._sampler, self._free_slots)
        self._heartbeat = Heartbeat(settings, store, worker_id, self._beat, self._abandon_pool)
        self._housekeeping = Housekeeping(
            settings, store, [self._launchers.trim, self._workdirs.expire]
        )
        self._has_abandoned_pool = threading.Event()

    @property
    def is_leaving(self) -> bool:
        return self._slots.is_leaving

    def check_pool(self) -> None:
        """Raise if the pool cannot be reached, or must not be used."""
        if problem := self._store.connect().eviction_problem:
            raise JobyardError(f"The pool at {self._settings.address} is refused. {problem}")

    def start(self) -> None:
        """Start the heartbeat, housekeeping and allocator threads."""
        self._heartbeat.start()
        self._housekeeping.start()
        self._allocator.start()

    def take(self, job: str, ticket: str | None) -> None:
        """Run a job to the end of its attempt. With no ticket, run a draft in this terminal."""
        with StopToken() as stop_token:
            store = self._bulk_store.with_retries(partial(self._should_retry, stop_token))
            writer = store.attempt(job)
            try:
                if ticket and not self._slots.is_open:
                    writer.decline(ticket)
                elif record := self._claim(store, writer, ticket, stop_token):
                    self._run_attempt(record, store, writer, stop_token, attached=not ticket)
            except (PoolUnreachable, PoolFull) as error:
                logger.warning("Job %s is left to the monitor. %s", job, error)
            except NewerFormat as error:
                self._abandon_pool(error)
            finally:
                self._slots.release(writer.token)
                self._allocator.offer_freed_slot()

    def leave(self, *, at_once: bool) -> None:
        """Stop the running jobs, so that they return to their queues. Signal handlers call this."""
        self._slots.leave(at_once=at_once)

    def close(self) -> None:
        """Stop the threads, and release everything. No slot may be busy."""
        self._allocator.close()
        self._housekeeping.close()
        self._heartbeat.close()
        self._launchers.close()
        self._workdirs.close()

    def _should_retry(self, stop_token: StopToken, seconds_spent: float) -> bool:
        """Let an attempt wait out any outage, unless it is superseded or the worker is leaving."""
        has_waited_enough = self._slots.is_leaving and seconds_spent > self._settings.lease
        return not (stop_token.superseded or has_waited_enough)

    def _claim(
        self, store: Store, writer: AttemptWriter, ticket: str | None, stop_token: StopToken
    ) -> Record | None:
        """Open an attempt and give it a slot. Return None if the job is not to run now."""
        messages_before = self._heartbeat.messages_heard
        look_up = partial(self._look_up_in_cache, store)
        record = writer.claim(ticket, self._id, self._name, self._settings.lease, look_up)
        if record is not None:
            self._slots.occupy(writer.token, writer.job, stop_token)
            # An order for this attempt may have been announced before the attempt was listed.
            if self._heartbeat.messages_heard != messages_before:
                self._heartbeat.beat_now()
        return record

    def _run_attempt(
        self,
        record: Record,
        store: Store,
        writer: AttemptWriter,
        stop_token: StopToken,
        *,
        attached: bool,
    ) -> None:
        logger.info("Job %s (%s) starts.", writer.job, record.state.name)
        launcher = self._launchers.for_job(record.spec)
        with self._allocator.track(store, record, writer.token, stop_token) as allocation:
            attempt = Attempt(
                record, writer, store, self._settings, stop_token, allocation, launcher, attached
            )
            cause = Supervisor(attempt, self._workdirs).supervise()
        logger.info("Job %s ends: %s.", writer.job, cause or "superseded")

    def _look_up_in_cache(self, store: Store, record: Record) -> CacheDecision:
        try:
            return CacheLookup(store).decide(record.spec, self._settings.home)
        except CANNOT_RECORD:
            raise
        except Exception:
            # If this were raised, every worker would drop the job's ticket, for ever.
            logger.exception("The cache lookup for job %s failed, so it runs.", record.state.id)
            return CacheDecision()

    def _free_slots(self) -> FreeSlots:
        return FreeSlots(self._queues.names(), self._slots.free)

    def _beat(self, store: Store) -> None:
        """Renew the worker's listing and leases, and carry out the orders that come back."""
        running = self._slots.running()
        leases = [
            Lease(attempt.job, token, attempt.stop_token.process_alive)
            for token, attempt in running.items()
        ]
        orders = store.workers.heartbeat(self._describe(), self._settings.lease, leases)
        for token, grace in orders.stop.items():
            running[token].stop_token.stop(Cause.STOPPED, grace)
        for token in orders.superseded:
            running[token].stop_token.supersede()
        self._slots.set_draining(orders.drain)
        if not self._slots.is_leaving:
            self._queues.set_consuming(not (orders.drain or self._allocator.is_starving))

    def _abandon_pool(self, error: NewerFormat) -> None:
        """Exit, because a later Jobyard has upgraded the pool.

        The running jobs are killed. They can neither save anything nor keep their leases, so the
        monitor will give them to other workers.
        """
        if not self._has_abandoned_pool.is_set():
            self._has_abandoned_pool.set()
            logger.critical("%s This worker exits, and its jobs will run elsewhere.", error)
        self._slots.leave(at_once=True)
        for attempt in self._slots.running().values():
            attempt.stop_token.supersede()
        self._queues.shut_down()

    def _describe(self) -> WorkerInfo:
        return WorkerInfo(
            id=self._id,
            name=self._name,
            host=socket.gethostname(),
            pid=os.getpid(),
            queues=self._queues.names(),
            slots=self._slots.count,
            python=platform.python_version(),
            leaving=self._slots.is_leaving,
            draining=self._slots.is_draining,
            node=self._sampler.node,
            capacity=self._sampler.capacity,
            free=self._sampler.latest,
            usage=self._allocator.usage_by_job(),
            files=self._settings.files and redact(self._settings.files),
            supports=capabilities.supported(),
            files_problem=self._housekeeping.files_problem,
        )


def _raise_open_files_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
