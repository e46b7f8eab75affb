"""Puts a worker together: it claims the jobs of tickets, and obeys its heartbeats' orders."""

import contextlib
import dataclasses
import logging
import os
import platform
import resource
import secrets
import socket
import threading
from collections.abc import Sequence
from functools import partial

from tasks_pkg.cache.lookup import CacheLookup
from tasks_pkg.files.probes import probe, probe_server
from tasks_pkg.files.time_limits import Stalled, within
from tasks_pkg.model import capabilities
from tasks_pkg.model.errors import JobyardError, NewerFormat, PoolFull, PoolUnreachable
from tasks_pkg.model.places.address import redact
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.record import Record
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.attempts.writer import AttemptWriter
from tasks_pkg.store.cache.entries import CacheDecision
from tasks_pkg.store.workers.registry import Lease
from workers.attempt.attempt import Attempt
from workers.attempt.clock import PhaseClock
from workers.attempt.supervisor import Supervisor
from workers.environments.own_packages import OwnPackages
from workers.health import probes
from workers.health.fitness import reason_to_take_no_jobs
from workers.health.health import Health, Part, Probe
from workers.launchers.selection import Launchers
from workers.pool_errors import CANNOT_RECORD
from workers.resources.allocator import FreeSlots, NodeAllocator
from workers.resources.sampler import NodeSampler
from workers.stop_token import StopToken
from workers.worker.heartbeat import Heartbeat
from workers.worker.housekeeping import MINUTE, Housekeeping, Steps
from workers.worker.lending import Lending
from workers.worker.queue_source import QueueSource
from workers.worker.relay import open_relay
from workers.worker.slots import RunningAttempt, Slots
from workers.workspace.disk_space import DiskSpace
from workers.workspace.job_folders import JobFolders
from workers.workspace.workdirs import WorkdirPool

logger = logging.getLogger("jobyard.worker")

_HEALTH_PERIOD = 5
_CLEANUP_SECONDS = 20
_OPEN_FILES = 16384
"""Each slot takes about ten descriptors, and a large node has over a hundred slots."""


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
        self._folders = JobFolders(settings.home, worker_id)
        self._workdirs = WorkdirPool(self._folders, max_idle=slots)
        self._disk = DiskSpace(settings.home, self._workdirs)
        self._sampler = NodeSampler(settings)
        self._relay = relay = open_relay(store, self._folders.worker_folder)
        for_jobs = dataclasses.replace(settings, url=relay.address) if relay else settings
        self._launchers = Launchers(for_jobs, slots, self._sampler.capacity.memory)
        self._allocator = NodeAllocator(
            settings, store, worker_id, self._sampler, self._free_slots, self._launchers.runtimes
        )
        self._packages = OwnPackages(settings, store, lambda: self._heartbeat.beat_now())
        self._heartbeat: Heartbeat = Heartbeat(
            settings, store, worker_id, self._beat, self._abandon_pool, self._packages.read_soon
        )
        self._lending = Lending(store, self._slots, queues, self._allocator)
        health_period = min(settings.lease / 2, _HEALTH_PERIOD)
        self._health = Health(self._probes(), health_period, self._on_health_change)
        self._has_started = False
        steps: Steps = {
            self._launchers.trim: MINUTE,
            self._launchers.built_folders.trim: 2 * health_period,
            self._workdirs.expire: MINUTE,
            self._delete_caches_if_disk_fails: 2 * health_period,
        }
        self._housekeeping = Housekeeping(settings, store, name, steps)
        self._has_abandoned_pool = threading.Event()
        self._health.examine()

    @property
    def is_leaving(self) -> bool:
        return self._slots.is_leaving

    def check_pool(self) -> None:
        """Raise if the pool cannot be reached, or must not be used."""
        if problem := self._store.connect().eviction_problem:
            raise JobyardError(f"The pool at {self._settings.address} is refused. {problem}")

    def start(self) -> None:
        """Start the heartbeat, health, housekeeping and allocator threads."""
        self._has_started = True
        self._health.start()
        self._heartbeat.start()
        self._housekeeping.start()
        self._allocator.start()
        self._packages.read_ahead()

    def take(self, job: str, ticket: str | None) -> None:
        """Run a job to the end of its attempt. With no ticket, run a draft in this terminal."""
        with StopToken() as stop_token:
            store = self._bulk_store.with_retries(partial(self._should_retry, stop_token))
            writer = store.attempt(job)
            try:
                if ticket and not self._slots.free:
                    writer.decline(ticket)
                elif claimed := self._claim(store, writer, ticket, stop_token):
                    self._run_attempt(*claimed, store, writer, attached=not ticket)
            except (PoolUnreachable, PoolFull) as error:
                logger.warning("Job %s is left to the monitor. %s", job, error)
            except NewerFormat as error:
                self._abandon_pool(error)
            finally:
                if released := self._slots.release(writer.token):
                    self._lending.on_release(released)
                self._allocator.offer_freed_slot()

    def leave(self, *, at_once: bool) -> None:
        """Stop the running jobs, so that they return to their queues. Signal handlers call this."""
        self._slots.leave(at_once=at_once)

    def close(self) -> None:
        """Stop the threads, and release everything. No slot may be busy."""
        self._health.close()
        self._allocator.close()
        self._housekeeping.close()
        self._heartbeat.close()
        self._launchers.host.close()
        if self._relay:
            self._relay.close()
        with contextlib.suppress(Stalled):  # The next worker here removes what is left.
            within(_CLEANUP_SECONDS)(self._folders.close)

    def _should_retry(self, stop_token: StopToken, seconds_spent: float) -> bool:
        """Let an attempt wait out any outage, unless it is superseded or the worker is leaving."""
        has_waited_enough = self._slots.is_leaving and seconds_spent > self._settings.lease
        return not (stop_token.superseded or has_waited_enough)

    def _claim(
        self, store: Store, writer: AttemptWriter, ticket: str | None, stop_token: StopToken
    ) -> tuple[Record, RunningAttempt] | None:
        """Open an attempt and give it a slot. Return None if the job is not to run now."""
        messages_before = self._heartbeat.messages_heard
        look_up = partial(self._look_up_in_cache, store)
        lease, runtimes = self._settings.lease, self._launchers.runtimes
        queues = self._queues.names()
        record = writer.claim(ticket, self._id, self._name, lease, look_up, runtimes, queues)
        if record is None:
            self._allocator.expect_demand()  # It may have been another owner's turn.
            return None
        stall_limit, suspect = self._settings.stall_limit, self._health.examine_soon
        clock = PhaseClock(stop_token, record.spec.options, stall_limit, suspect)
        running = RunningAttempt(writer.job, stop_token, clock)
        self._slots.occupy(writer.token, running)
        # An order for this attempt may have been announced before the attempt was listed.
        if self._heartbeat.messages_heard != messages_before:
            self._heartbeat.beat_now()
        return record, running

    def _run_attempt(
        self,
        record: Record,
        running: RunningAttempt,
        store: Store,
        writer: AttemptWriter,
        *,
        attached: bool,
    ) -> None:
        logger.info("Job %s (%s) starts.", writer.job, record.state.name)
        store = Store(store.client.for_attempt(running.clock.excused))
        with self._allocator.track(store, record, writer.token, running.stop_token) as allocation:
            attempt = Attempt(
                record=record,
                writer=writer.through(store.client),
                store=store,
                settings=self._settings,
                stop_token=running.stop_token,
                allocation=allocation,
                launcher=self._launchers.for_job(record.spec),
                open_tool=self._launchers.host.open_tool,
                clock=running.clock,
                health=self._health,
                disk=self._disk,
                lend_slot=partial(self._lending.lend, running, allocation),
                attached=attached,
            )
            cause = Supervisor(attempt, self._workdirs).supervise()
        logger.info("Job %s ends: %s.", writer.job, cause or "superseded")

    def _look_up_in_cache(self, store: Store, record: Record) -> CacheDecision:
        try:
            prospect = self._launchers.for_job(record.spec).foresee(record, store.blobs)
            return CacheLookup(store, self._settings.home, prospect).decide(record.spec)
        except CANNOT_RECORD:
            raise
        except Exception:
            # If this were raised, every worker would drop the job's ticket, for ever.
            logger.exception("The cache lookup for job %s failed, so it runs.", record.state.id)
            return CacheDecision()

    def _free_slots(self) -> FreeSlots:
        return FreeSlots(self._queues.names(), self._slots.free)

    def _probes(self) -> dict[Part, Probe]:
        found: dict[Part, Probe] = {
            Part.DISK: partial(probes.disk, self._folders.worker_folder),
            Part.INTERPRETER: self._launchers.host.problem,
            Part.GPU_DRIVER: self._sampler.gpus.driver_problem,
        }
        if self._settings.files:
            found[Part.FILE_STORE] = partial(probe, self._settings.files)
        else:
            found[Part.FILE_STORE] = partial(
                probe_server, self._store.without_retries().file_server
            )
        return found

    def _delete_caches_if_disk_fails(self) -> None:
        if Part.DISK in self._health.problems:
            self._disk.delete_caches()
            self._launchers.built_folders.empty()

    def _on_health_change(self) -> None:
        """Stop or start taking jobs now, so that a broken node does not empty its queues."""
        self._update_fitness(others=())
        if self._has_started:
            self._heartbeat.beat_now()

    def _update_fitness(self, others: Sequence[WorkerInfo]) -> None:
        reason = reason_to_take_no_jobs(self._health.problems, self._queues.names(), others)
        self._slots.set_problem(reason)

    def _beat(self, store: Store) -> None:
        """Renew the worker's listing and leases, and carry out the orders that come back."""
        has_file_store = Part.FILE_STORE not in self._health.problems
        workers = [] if has_file_store else store.workers.read().workers
        self._update_fitness([worker for worker in workers if worker.id != self._id])
        running = self._slots.running()
        leases = [
            Lease(attempt.job, token, attempt.stop_token.process_alive)
            for token, attempt in running.items()
        ]
        orders = store.workers.heartbeat(self._describe(), self._settings.lease, leases)
        for token, (cause, grace) in orders.stop.items():
            running[token].stop_token.stop(cause, grace)
        for token in orders.superseded:
            running[token].stop_token.supersede()
        self._slots.set_draining(orders.drain)
        if not self._slots.is_leaving:
            self._queues.set_consuming(self._slots.is_open and not self._allocator.is_starving)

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
        packages, packages_answers = self._packages.latest
        directory, files = self._store.file_directory, self._settings.files
        if not files and (listing := directory.usable_listing):
            files = listing.folder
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
            gpu_warnings=self._sampler.gpus.warnings,
            usage=self._allocator.usage_by_job(),
            files=files and redact(files),
            file_server_problem=directory.reachability.problem,
            supports=capabilities.of_node(self._launchers.runtimes),
            files_problem=self._health.problems.get(Part.FILE_STORE),
            problem=self._slots.problem,
            activities=self._slots.activities(),
            lent_slots=self._slots.lent,
            default_environment=self._settings.environment,
            packages=packages,
            packages_answers=packages_answers,
        )


def _raise_open_files_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
