"""A worker's slots: they claim the jobs of tickets, and obey the orders that heartbeats bring."""

import logging
import os
import platform
import secrets
import socket
import threading
from functools import partial
from typing import Protocol

from tasks_pkg.cache.lookup import CacheLookup
from tasks_pkg.model import capabilities
from tasks_pkg.model.errors import JobyardError, PoolFull, PoolUnreachable
from tasks_pkg.model.record import Record, WorkerInfo
from tasks_pkg.model.states import Cause
from tasks_pkg.model.values.address import redact
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.cache.entries import CacheDecision
from tasks_pkg.store.workers.registry import Lease
from workers.attempt.stop_token import StopToken
from workers.attempt.supervisor import Supervisor
from workers.launchers.host.fork_servers import ForkServerPool
from workers.launchers.host.preloads import Preloads
from workers.resources.allocation import Allocation
from workers.resources.allocator import FreeSlots, NodeAllocator
from workers.worker.heartbeat import Heartbeat
from workers.worker.housekeeping import Housekeeping
from workers.workspace.workdirs import WorkdirPool

logger = logging.getLogger("jobyard.worker")


class QueueSource(Protocol):
    def names(self) -> tuple[str, ...]: ...
    def take_from(self, on: bool) -> None: ...


class Worker:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self._bulk = Store(store.client.bulk)
        self.id = secrets.token_hex(6)
        self._workdirs = WorkdirPool(settings.home, self.id)
        self._fork_servers = ForkServerPool(settings)
        self._preloads = Preloads(self._fork_servers)
        self._heartbeat = Heartbeat(settings, store, self.id, self._beat)
        self._housekeeping = Housekeeping(
            settings, store, [self._fork_servers.trim, self._workdirs.expire]
        )
        self._running: dict[str, tuple[str, StopToken]] = {}
        self._beating = threading.Lock()
        self._draining = False
        self.leaving = False

    def prepare(self) -> None:
        self._workdirs.open()
        self._fork_servers.open()
        self._allocator = NodeAllocator(self._settings, self._store, self.id, self._free_slots)

    def check_pool(self) -> None:
        if objection := self._store.connect().eviction_problem:
            raise JobyardError(f"The pool at {self._settings.address} is refused. {objection}")

    def open(self, name: str, count: int, queue_source: QueueSource) -> None:
        self._name, self._count, self._queue_source = name, count, queue_source
        self._workdirs.most_idle, self._fork_servers.most_idle = count, 2 * count
        self._fork_servers.most_memory = self._allocator.sampler.capacity.memory // 10
        self._heartbeat.start()
        self._housekeeping.start()
        self._allocator.start()

    def take(self, job: str, ticket: str | None) -> None:
        """Run a job to the end of its attempt. With no ticket it is a draft, in this terminal."""
        with StopToken() as stop_token:
            lease = self._settings.lease
            # A worker waits out any outage, unless it has been told to go.
            store = self._bulk.with_retries(
                lambda spent: not (stop_token.superseded or (self.leaving and spent > lease))
            )
            writer = store.attempt(job)
            try:
                if ticket and (self.leaving or self._draining):
                    writer.decline(ticket)
                    return
                pushes = self._heartbeat.pushes
                record = writer.claim(
                    ticket, self.id, self._name, lease, partial(self._consult, store)
                )
                if record is None:
                    return
                self._running[writer.token] = (job, stop_token)
                # These may have come while the attempt was not listed yet.
                if self.leaving:
                    stop_token.stop(Cause.SHUTDOWN, 0)
                if self._heartbeat.pushes != pushes:
                    self._heartbeat.beat_now()
                logger.info("Job %s (%s) starts.", job, record.state.name)
                with Allocation(
                    self._allocator, store, record, writer.token, stop_token
                ) as allocation:
                    supervisor = Supervisor(record, writer, store, self._settings, allocation)
                    cause = supervisor.run(self._workdirs, self._preloads, attached=not ticket)
                logger.info("Job %s ends: %s.", job, cause or "superseded")
            except (PoolUnreachable, PoolFull) as error:
                logger.warning("Job %s is left to the monitor. %s", job, error)
                return
            finally:
                self._running.pop(writer.token, None)
                self._allocator.before_a_slot_frees()

    def leave(self, *, at_once: bool) -> None:
        """Hand the jobs back. It is safe in a signal handler."""
        self.leaving = True
        for _, stop_token in list(self._running.values()):
            stop_token.stop(Cause.SHUTDOWN, 0 if at_once else None)

    def close(self) -> None:
        self._allocator.close()
        self._housekeeping.close()
        self._heartbeat.close()
        self._fork_servers.close()
        self._workdirs.close()

    def _free_slots(self) -> FreeSlots:
        closed = self.leaving or self._draining
        return FreeSlots(
            self._queue_source.names(), 0 if closed else self._count - len(self._running)
        )

    def _consult(self, store: Store, record: Record) -> CacheDecision:
        try:
            return CacheLookup(store).decide(record.spec, self._settings.home)
        except PoolUnreachable:
            raise
        except Exception:
            # Otherwise every worker would drop this job's ticket, for ever.
            logger.exception(
                "The cache could not be asked about job %s, which runs.", record.state.id
            )
            return CacheDecision()

    def _beat(self, store: Store) -> None:
        with self._beating:
            running = dict(self._running)
            leases = [
                Lease(job, token, stop_token.alive) for token, (job, stop_token) in running.items()
            ]
            orders = store.workers.heartbeat(self._describe(), self._settings.lease, leases)
            for token, grace in orders.stop.items():
                running[token][1].stop(Cause.STOPPED, grace)
            for token in orders.superseded:
                running[token][1].supersede()
            self._draining = orders.drain
            if not self.leaving:
                self._queue_source.take_from(not (orders.drain or self._allocator.starving))

    def _describe(self) -> WorkerInfo:
        return WorkerInfo(
            id=self.id,
            name=self._name,
            host=socket.gethostname(),
            pid=os.getpid(),
            queues=self._queue_source.names(),
            slots=self._count,
            python=platform.python_version(),
            leaving=self.leaving,
            draining=self._draining,
            node=self._allocator.sampler.node,
            capacity=self._allocator.sampler.capacity,
            free=self._allocator.sampler.last,
            usage=self._allocator.usage(),
            files=self._settings.files and redact(self._settings.files),
            supports=capabilities.supported(),
            files_problem=self._housekeeping.files_problem,
        )
