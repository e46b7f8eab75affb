"""Checks a pool, and says how to fix each problem. It starts nothing and changes nothing."""

import platform
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from tasks_pkg.local.control.embedded import EmbeddedPool
from tasks_pkg.model.errors import DamagedRecord, InvalidInput, JobyardError, QueueBlocked, suggest
from tasks_pkg.model.places.systems import require_linux_without_address
from tasks_pkg.model.record import JobState
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.units import counted, show_size
from tasks_pkg.scheduling.explain import NO_MONITOR, explain_gpu_errors, explain_unwell
from tasks_pkg.service.explain import find_deadlock
from tasks_pkg.service.reading.search import find_jobs
from tasks_pkg.service.upkeep.file_checks import check_files
from tasks_pkg.service.upkeep.verdicts import Results, Verdict
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.tables.filters import JobFilter

_NEARLY_FULL = 0.75
_JOBS_EXAMINED = 1000


class Finding(Struct, frozen=True):
    """Holds one result of a check. The text of a warning or a problem says how to fix it."""

    check: str
    verdict: Verdict
    text: str


def examine(settings: Settings, checks: Sequence[str] = ()) -> Iterator[Finding]:
    """Run the named checks, or all of them, and yield each finding as soon as it is known."""
    for name in checks:
        if not isinstance(name, str) or name not in CHECKS:
            raise InvalidInput(f"There is no check {name!r}. {suggest(str(name), CHECKS)}")
    try:
        health = HealthChecks(_with_address(settings))
        for name in checks or CHECKS:
            for verdict, text in CHECKS[name](health):
                yield Finding(name, verdict, text)
    except JobyardError as error:
        yield Finding("connection", "problem", str(error))
        for verdict, text in _daemon_troubles(settings):
            yield Finding("daemon", verdict, text)


def _daemon_troubles(settings: Settings) -> Results:
    """Yield what the embedded pool's daemon has reported, which needs no answer from Redis."""
    if settings.is_embedded:
        for trouble in EmbeddedPool(settings, lambda _: None).troubles():
            yield "problem" if trouble.needs_user else "warning", trouble.text


def _with_address(settings: Settings) -> Settings:
    """Fill in the embedded pool's address if none is set, without starting that pool."""
    if settings.url is not None:
        return settings
    require_linux_without_address()
    embedded = EmbeddedPool(settings, lambda _: None)
    embedded.require_usable()
    if not embedded.is_up():
        raise JobyardError(
            f"No address is set, and the pool in {settings.home} is down. "
            "Run `jobyard up`, or set JOBYARD_URL."
        )
    return embedded.settings


class HealthChecks:
    """Reads a pool's condition once. Each public method is a check, which users call by name."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._store = Store.of(settings)
        self._server = self._store.client.check()
        self._workers, self._monitored = self._store.workers.read()

    def connection(self) -> Results:
        """Name the server, which has already answered."""
        yield "ok", f"{self._server.name} answers at {self._settings.address}."

    def format(self) -> Results:
        """Name the pool's format. A newer one would have been refused on connecting."""
        yield "ok", f"The pool has format {self._server.pool_format}, which this Jobyard reads."

    def eviction(self) -> Results:
        """Check that Redis does not evict keys."""
        if problem := self._server.eviction_problem:
            yield "problem", problem
        else:
            yield "ok", "Redis evicts nothing."

    def persistence(self) -> Results:
        """Check that Redis writes an append-only file."""
        if not self._server.append_only:
            yield "problem", "Redis would lose jobs in a crash. Set appendonly to yes."
        elif not self._server.can_write:
            yield "problem", "Redis cannot write its append-only file. Make room on its disk."
        else:
            yield "ok", "Redis keeps an append-only file."

    def memory(self) -> Results:
        """Check that Redis is not close to its memory limit."""
        used, limit = self._server.used_memory, self._server.max_memory
        of_limit = f" of {show_size(limit)}" if limit else ""
        usage = f"Redis uses {show_size(used)}{of_limit}."
        if limit and used > _NEARLY_FULL * limit:
            yield "problem", f"{usage} Run `jobyard prune`, or raise its maxmemory."
        else:
            yield "ok", usage

    def daemon(self) -> Results:
        """Check that the embedded pool's daemon can start its services. Other pools have none."""
        troubles = list(_daemon_troubles(self._settings))
        yield from troubles
        if self._settings.is_embedded and not troubles:
            yield "ok", "The daemon reports no trouble."

    def monitor(self) -> Results:
        """Check that a monitor is alive."""
        if self._monitored:
            yield "ok", "A monitor is alive."
        else:
            yield "problem", NO_MONITOR

    def queues(self) -> Results:
        """Check that every queue with waiting jobs has a worker, and that none is paused."""
        workers = [worker for worker in self._workers if worker.takes_jobs]
        served = {queue for worker in workers for queue in worker.queues}
        waiting = self._store.queues.with_tickets() | {state.queue for state in self._queued}
        listed = {queue for worker in self._workers for queue in worker.queues}
        for queue in self._store.queues.blocked(sorted(waiting | listed)):
            yield "problem", str(QueueBlocked.of(queue))
        # The check of nodes says what to do about a worker that is unwell.
        of_unwell = {queue for worker in self._workers if worker.problem for queue in worker.queues}
        for queue in sorted(waiting - served - of_unwell):
            yield "problem", f"Nobody takes the jobs in {queue!r}. Run: jobyard worker -Q {queue}"
        for queue in self._store.queues.paused():
            yield "warning", f"{queue!r} is paused. Run: jobyard unpause {queue}"
        if workers:
            yield "ok", f"{', '.join(sorted(served))}: served by {counted(len(workers), 'worker')}."
        else:
            yield "warning", "No worker takes jobs. Run: jobyard worker"

    def nodes(self) -> Results:
        """Check that no node is unwell, and that none lacks something that queued jobs need."""
        unwell = [worker for worker in self._workers if worker.problem]
        for worker in unwell:
            yield "problem", explain_unwell(worker.name, worker.problem or "")
        names = {worker.id: worker.name for worker in self._workers}
        batches = sorted({state.batch for state in self._queued if state.batch})
        for batch, lacks in self._store.avoidance.of_batches(batches).items():
            for worker_id in lacks.keys() & names.keys():
                text = (
                    f"A job of batch {batch} failed on {names[worker_id]}: "
                    f"{lacks[worker_id].text}. Fix that, and restart the worker."
                )
                yield "warning", text
        of_added = list(self._added_nodes())
        yield from of_added
        if not (unwell or of_added):
            yield "ok", "Every node is well."

    def gpus(self) -> Results:
        """Check that each worker has found all the GPUs of its node, and that they answer."""
        findings: list[tuple[Verdict, str]] = []
        for worker in self._workers:
            findings += [("problem", text) for text in explain_gpu_errors(worker)]
            for warning in worker.gpu_warnings:
                fix = "If jobs need it, check nvidia-smi there, and restart the worker."
                findings.append(("warning", f"On {worker.name}, {warning} {fix}"))
        found = {
            (worker.node, gpu.index) for worker in self._workers for gpu in worker.capacity.gpus
        }
        yield from findings or [("ok", f"The workers have {counted(len(found), 'GPU')}.")]

    def jobs(self) -> Results:
        """Check that no jobs wait for each other, and that no damaged record has been met."""
        problems = [str(DamagedRecord.of(job)) for job in self._store.records.damaged()]
        for worker in self._workers:
            if deadlock := find_deadlock(self._store, worker.activities, self._workers):
                problems.append(deadlock)
        for problem in problems:
            yield "problem", problem
        if not problems:
            yield "ok", "No job is deadlocked or damaged."

    def python(self) -> Results:
        """Check that every worker has the same minor version of Python as this process."""
        ours = _minor_version(platform.python_version())
        others = [worker for worker in self._workers if _minor_version(worker.python) != ours]
        for worker in others:
            text = (
                f"{worker.name} has Python {worker.python}, and cannot run functions of scripts "
                f"and notebooks here. Install Jobyard there under Python {ours}."
            )
            yield "warning", text
        if not others:
            yield "ok", f"Every worker has Python {ours}, as here."

    def files(self) -> Results:
        """Check that the workers and this machine can use the file stores."""
        yield from check_files(self._settings, self._store, self._workers)

    def _added_nodes(self) -> Results:
        if not self._settings.is_embedded:
            return
        from tasks_pkg.service.views.added_nodes import UNREACHABLE, describe_added_nodes

        for node in describe_added_nodes(self._settings):
            if node.state == UNREACHABLE:
                yield "problem", f"{node.host} is down. {node.error}"
            elif node.is_outdated:
                yield "warning", node.upgrade_advice

    @cached_property
    def _queued(self) -> list[JobState]:
        found = find_jobs(self._store, JobFilter((Status.QUEUED,)), _JOBS_EXAMINED)
        return [record.state for record in found]


CHECKS: dict[str, Callable[[HealthChecks], Results]] = {
    name: check for name, check in vars(HealthChecks).items() if not name.startswith("_")
}


def _minor_version(version: str) -> str:
    return version.rpartition(".")[0]
