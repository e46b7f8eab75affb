"""Makes SSH accounts nodes of the embedded pool, several at once."""

import contextlib
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import structs

from tasks_pkg.local.nodes import installing
from tasks_pkg.local.nodes.account import Account, NodeError, current_login
from tasks_pkg.local.nodes.build import Build
from tasks_pkg.local.nodes.on_node.folder import NodeFolder
from tasks_pkg.local.nodes.records import Goal, LinkState, NodeRecord
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.options import Options
from tasks_pkg.model.places.ssh_host import SshHost
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.values.units import counted
from tasks_pkg.service.connection import Say
from tasks_pkg.service.nodes.pool import PoolOfNodes

_AT_ONCE = 8
"""By default, an sshd that serves as a jump host drops logins once ten are under way."""
_SECONDS_TO_START = 180
_POLL_SECONDS = 0.1
_INTERRUPTED = "It was interrupted."


def add_nodes(
    pool: PoolOfNodes, hosts: Sequence[SshHost], queues: Sequence[str], slots: int | None, say: Say
) -> list[SshHost]:
    """Add or upgrade some nodes, and return those that now run. `say` is told of any failure.

    A node that is added again keeps its queues and slots, unless new ones are given.
    """
    build, is_cancelled, saying = Build(), threading.Event(), threading.Lock()

    def add(host: SshHost) -> bool:
        def tell(text: str) -> None:
            with saying:
                say(f"{host}: {text}")

        is_known = _finished_record(pool, host) is not None
        try:
            with pool.records.changing(host):
                _Addition(pool, host, build, tell, is_cancelled).run(queues, slots)
        except (JobyardError, OSError) as error:
            outcome = "Not changed." if is_known else "Not added."
            tell(outcome if is_cancelled.is_set() else f"{outcome} {error}")
            return False
        return True

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        try:
            outcomes = list(threads.map(add, hosts))
        except KeyboardInterrupt:
            is_cancelled.set()
            raise
    return [host for host, is_added in zip(hosts, outcomes, strict=True) if is_added]


def _finished_record(pool: PoolOfNodes, host: SshHost) -> NodeRecord | None:
    record = pool.records.get(host)
    return record if record and record.goal is not Goal.NOTHING else None


class _Addition:
    """The adding of one node. If it fails, the node is as it was before."""

    def __init__(
        self,
        pool: PoolOfNodes,
        host: SshHost,
        build: Build,
        say: Say,
        is_cancelled: threading.Event,
    ) -> None:
        self._pool = pool
        self._host = host
        self._build = build
        self._say = say
        self._is_cancelled = is_cancelled
        self._login = current_login(pool.settings)
        self._account = Account(host, self._login)
        self._earlier = _finished_record(pool, host)

    def run(self, queues: Sequence[str], slots: int | None) -> None:
        records, earlier = self._pool.records, self._earlier
        self._go_on("Connecting.")
        found = installing.survey(self._account, records.folder_name(self._host), self._build)
        installing.require_room(found)
        record = NodeRecord(
            str(self._host),
            self._login,
            str(found.folder.path),
            self._build.name,
            tuple(queues) or (earlier.queues if earlier else (Options().queue,)),
            slots or (earlier.slots if earlier else None),
            Goal.RUN,
        )
        if earlier is None:  # If this command is killed, `remove` can still clean up.
            records.put(structs.replace(record, goal=Goal.NOTHING))
        try:
            installing.install(self._account, found, self._build, self._go_on)
            self._go_on("Starting its worker.")
            worker = self._await_worker(records.put(record))
        except (JobyardError, OSError):
            self._undo(record, found)
            raise
        if worker:
            self._warn_of_shared_machine(worker)

    def _go_on(self, news: str) -> None:
        if self._is_cancelled.is_set():
            raise NodeError(_INTERRUPTED)
        self._say(news)

    def _await_worker(self, record: NodeRecord) -> WorkerInfo | None:
        deadline = time.monotonic() + _SECONDS_TO_START
        while time.monotonic() < deadline:
            if self._is_cancelled.is_set():
                if not self._earlier:
                    raise NodeError(_INTERRUPTED)
                # There is no way back once the new worker joins, which deletes the old build.
                self._say("It is too late to undo this. `jobyard nodes` shows how it goes on.")
                return None
            status, worker = self._pool.look_at(record)
            if status.is_failing:
                raise NodeError(status.error)
            if worker and status.state is LinkState.DRAINING and worker.jobs:
                self._say(
                    f"Its worker restarts once it has finished {counted(len(worker.jobs), 'job')}."
                )
                return worker
            if worker and status.state is LinkState.CONNECTED:
                return worker
            time.sleep(_POLL_SECONDS)
        log = NodeFolder(record.folder).worker_log
        raise NodeError(f"Its worker has not joined the pool. Its log is {log}.")

    def _undo(self, record: NodeRecord, found: installing.Survey) -> None:
        records = self._pool.records
        if earlier := self._earlier:
            if records.get(self._host) != earlier:
                records.put(earlier)
            elif earlier.build != record.build:
                with contextlib.suppress(NodeError):
                    installing.undo_upgrade(self._account, found, self._build)
            return
        records.put(structs.replace(record, goal=Goal.NOTHING))
        try:
            installing.clear(self._account, record.folder)
        except NodeError:
            self._say(f"{record.folder} is left there. `jobyard remove {self._host}` deletes it.")
        else:
            records.delete(record.host)

    def _warn_of_shared_machine(self, worker: WorkerInfo) -> None:
        workers = self._pool.store.workers.read().workers
        others = [
            other.name
            for other in workers
            if other.host == worker.host and other.name != worker.name
        ]
        if others:
            self._say(
                f"The worker {others[0]} is on a machine of the same name. If that is this one, "
                "each of them will count all of its CPUs, memory and GPUs as its own."
            )
