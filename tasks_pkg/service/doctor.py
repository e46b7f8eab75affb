"""What `jobyard doctor` looks at. It starts nothing, and mends nothing."""

import os
import platform
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from tasks_pkg.files.uploads import probe
from tasks_pkg.local.embedded import EmbeddedPool
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.address import redact
from tasks_pkg.model.values.units import counted, show_size
from tasks_pkg.scheduling.explain import NO_MONITOR
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.schema import FORMAT

Verdict = Literal["ok", "warning", "problem"]
_Said = tuple[Verdict, str]

_NEARLY_FULL = 0.75


class Finding(NamedTuple):
    check: str
    verdict: Verdict
    text: str


def examine(settings: Settings, checks: list[str]) -> Iterator[Finding]:
    try:
        if settings.url is None:
            if not (embedded := EmbeddedPool(settings, print)).is_up():
                raise JobyardError(
                    f"No address is set, and the pool in {settings.home} is down. "
                    "Run `jobyard up`, or set JOBYARD_URL."
                )
            settings = embedded.settings
        patient = HealthChecks(settings)
        for name in checks or CHECKS:
            for verdict, text in CHECKS[name](patient):
                yield Finding(name, verdict, text)
    except JobyardError as error:
        yield Finding("connection", "problem", str(error))


class HealthChecks:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._store = Store.of(settings)
        self._server = self._store.client.check()
        self._workers, self._monitored = self._store.workers.read()

    def connection(self) -> Iterator[_Said]:
        yield "ok", f"{self._server.name} answers at {self._settings.address}."

    def format(self) -> Iterator[_Said]:
        """A later one has been refused with the connection."""
        yield "ok", f"The pool has format {FORMAT}, which this Jobyard reads."

    def eviction(self) -> Iterator[_Said]:
        objection = self._server.eviction_problem
        yield ("problem", objection) if objection else ("ok", "Redis evicts nothing.")

    def persistence(self) -> Iterator[_Said]:
        if not self._server.append_only:
            yield "problem", "Redis would lose jobs in a crash. Set appendonly to yes."
        elif not self._server.can_write:
            yield "problem", "Redis cannot write its append-only file. Make room on its disk."
        else:
            yield "ok", "Redis keeps an append-only file."

    def memory(self) -> Iterator[_Said]:
        used, most = self._server.used_memory, self._server.max_memory
        said = f"Redis uses {show_size(used)}{f' of {show_size(most)}' if most else ''}."
        if most and used > _NEARLY_FULL * most:
            yield "problem", f"{said} Run `jobyard prune`, or raise its maxmemory."
        else:
            yield "ok", said

    def monitor(self) -> Iterator[_Said]:
        yield ("ok", "A monitor is alive.") if self._monitored else ("problem", NO_MONITOR)

    def queues(self) -> Iterator[_Said]:
        taking = [each for each in self._workers if not (each.draining or each.leaving)]
        served = {queue for each in taking for queue in each.queues}
        held = self._store.records.find(statuses=[Status.QUEUED], limit=1000)
        waiting = self._store.queues.with_tickets() | {record.state.queue for record in held}
        for queue in sorted(waiting - served):
            yield (
                "problem",
                f"Nobody takes the jobs in {queue!r}. Run: jobyard worker -Q {queue}",
            )
        for queue in self._store.queues.paused():
            yield "warning", f"{queue!r} is paused. Run: jobyard unpause {queue}"
        if taking:
            yield "ok", f"{', '.join(sorted(served))}: served by {counted(len(taking), 'worker')}."
        else:
            yield "warning", "No worker takes jobs. Run: jobyard worker"

    def python(self) -> Iterator[_Said]:
        ours = platform.python_version().rpartition(".")[0]
        others = [each for each in self._workers if each.python.rpartition(".")[0] != ours]
        for each in others:
            yield (
                "warning",
                (
                    f"{each.name} has Python {each.python}, and cannot run functions of scripts "
                    f"and notebooks here. Install Jobyard there under Python {ours}."
                ),
            )
        if not others:
            yield "ok", f"Every worker has Python {ours}, as here."

    def files(self) -> Iterator[_Said]:
        found = list(self._file_troubles())
        stores = {each.files or "Redis" for each in self._workers}
        stores = stores or {redact(self._settings.files or "Redis")}
        yield from found or [("ok", f"Files go to {', '.join(sorted(stores))}.")]

    def _file_troubles(self) -> Iterator[_Said]:
        for each in self._workers:
            if each.files_problem:
                yield (
                    "problem",
                    (
                        f"{each.name} cannot use {each.files} ({each.files_problem}), so "
                        "files stay on its node. Check JOBYARD_FILES and its keys there."
                    ),
                )
        usable = {each.files for each in self._workers if each.files and not each.files_problem}
        own = self._settings.files
        for store in sorted({*filter(None, [own])} | usable - {own and redact(own)}):
            if store.startswith("/") and store != own and not os.path.isdir(store):
                yield (
                    "warning",
                    (
                        f"Workers keep files in {store}, which is not here. Mount it, or give "
                        "them a JOBYARD_FILES that all can reach."
                    ),
                )
            elif problem := probe(store):
                yield (
                    "problem",
                    (
                        f"{redact(store)} cannot be used from here ({problem}). "
                        "Check the address, and this machine's keys or permissions."
                    ),
                )


CHECKS: dict[str, Callable[[HealthChecks], Iterator[_Said]]] = {
    name: check for name, check in vars(HealthChecks).items() if not name.startswith("_")
}
