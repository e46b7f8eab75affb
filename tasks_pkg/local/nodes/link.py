"""Keeps one node connected, and its worker as its record says, in a thread of its own."""

import contextlib
import logging
import signal
import threading
import time
from pathlib import Path
from typing import Any

from msgspec import structs

from tasks_pkg.local.nodes.account import NodeError
from tasks_pkg.local.nodes.on_node import messages
from tasks_pkg.local.nodes.on_node.folder import NodeFolder
from tasks_pkg.local.nodes.records import (
    Goal,
    LinkState,
    NodeRecord,
    NodeRecords,
    NodeStatus,
    find_worker,
    label_of,
)
from tasks_pkg.local.nodes.session import Session
from tasks_pkg.model.environment import MINE
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.values.text import one_line
from tasks_pkg.network.ssh import REFUSED_LOGIN
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store

logger = logging.getLogger("jobyard.nodes")

_SECONDS_TO_RECONNECT = 15
"""This is added to a node's lease, so that a link may be down for all of the pool's own."""
_SECONDS_TO_LOG_IN = 90
_SECONDS_TO_BE_LISTED = 30
_SECONDS_TO_BE_STABLE = 10
_TICK = 0.2
_SHORTEST_PAUSE, _LONGEST_PAUSE_IN_A_LEASE, _LONGEST_PAUSE = 0.25, 2, 20
_PAUSE_AFTER_REFUSAL = 300
"""A server may ban an address whose logins keep failing."""


class Link:
    """Connects again whenever the connection or the worker ends, until it is closed."""

    def __init__(
        self, record: NodeRecord, records: NodeRecords, settings: Settings, redis_socket: Path
    ) -> None:
        self.record = record
        self._records = records
        self._settings = settings
        self._redis_socket = redis_socket
        self._store = Store.of(settings).without_retries()
        earlier = records.status(record.host)
        self._status = NodeStatus(
            record.revision,
            drained_worker=earlier.drained_worker,
            error=earlier.error,
            error_at=earlier.error_at,
        )
        self._wake = threading.Event()
        self._is_closed = False
        self._stops_wanted = 0
        self._connected_at = 0.0
        self._thread = threading.Thread(target=self._run, name=record.host, daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def stop_worker(self) -> None:
        """Stop the node's worker if it can be reached, and then end. A second call hurries it."""
        self._stops_wanted += 1
        self._wake.set()

    def close(self) -> None:
        """Disconnect soon, and leave the worker running."""
        self._is_closed = True
        self._wake.set()

    def _run(self) -> None:
        self._report()
        pause, failing_since = _SHORTEST_PAUSE, time.monotonic()
        while not self._is_closed:
            is_last_try, began, error = bool(self._stops_wanted), time.monotonic(), None
            try:
                with Session(self.record) as session:
                    self._attend(session)
            except (JobyardError, OSError) as failure:
                error = str(failure)
            except Exception as failure:
                logger.exception("The link to %s has failed.", self.record.host)
                error = f"This is a bug in Jobyard: {failure!r}."
            if self._is_closed:
                return
            if not error and (self._stops_wanted or self.record.goal is not Goal.RUN):
                self._report(state=LinkState.STOPPED, worker_pid=None, is_failing=False)
                return
            if began < self._connected_at < time.monotonic() - _SECONDS_TO_BE_STABLE:
                pause, failing_since = _SHORTEST_PAUSE, time.monotonic()
            is_refused = bool(error and REFUSED_LOGIN in error)
            if is_refused:
                error = (
                    f"{error} The pool tries again in five minutes. `jobyard add "
                    f"{self.record.host}` tries at once, with your current agent."
                )
            self._note_end(error)
            if is_last_try:
                return
            is_in_lease = time.monotonic() < failing_since + self._lease
            pause = min(2 * pause, _LONGEST_PAUSE_IN_A_LEASE if is_in_lease else _LONGEST_PAUSE)
            self._wake.wait(_PAUSE_AFTER_REFUSAL if is_refused else pause)

    @property
    def _lease(self) -> float:
        return self._settings.lease + _SECONDS_TO_RECONNECT

    def _attend(self, session: Session) -> None:
        """Return when the worker has ended as it was told to, or the link is closed."""
        ready = self._await(session)
        if not isinstance(ready, messages.Ready):
            return
        session.forward(self._redis_socket, Path(ready.socket))
        session.tell(self._order())
        running = self._await(session)
        if not isinstance(running, messages.Running):
            return
        self._connected_at = time.monotonic()
        self._report(worker_pid=running.pid, worker_host=running.host)
        is_to_stay = running.is_as_ordered and self.record.goal is Goal.RUN
        if not is_to_stay:  # One that stays has recovered only when it has joined the pool.
            self._report(state=LinkState.DRAINING, is_failing=False)
        self._watch(session, is_to_stay=is_to_stay)

    def _watch(self, session: Session, *, is_to_stay: bool) -> None:
        stops_sent = 0
        while not self._is_closed:
            if isinstance(ended := session.hear(_TICK), messages.Ended):
                if stops_sent:
                    return
                raise NodeError(self._describe_end(ended))
            with contextlib.suppress(JobyardError):  # The pool's Redis may be restarting.
                if is_to_stay and self._status.state is LinkState.CONNECTING:
                    self._welcome_worker(session)
            is_due = not (is_to_stay or stops_sent) and self._may_stop_worker()
            if is_due or stops_sent < self._stops_wanted:
                stops_sent += 1
                session.tell(messages.Stop(stops_sent))

    def _describe_end(self, ended: messages.Ended) -> str:
        if ended.signal:
            name = signal.strsignal(ended.signal)
            return f"Its worker has ended, by signal {ended.signal} ({name})."
        log = NodeFolder(self.record.folder).worker_log
        return f"Its worker has ended. The last line of {log} is: {one_line(ended.last_words, 300)}"

    def _listed_worker(self) -> WorkerInfo | None:
        return find_worker(self.record, self._status, self._store.workers.read().workers)

    def _welcome_worker(self, session: Session) -> None:
        """Report the node as connected, if the pool lists its worker by now."""
        if worker := self._listed_worker():
            if worker.id == self._status.drained_worker:
                self._store.workers.drain(worker.id, False)
            session.tell(messages.Joined())
            self._report(state=LinkState.CONNECTED, drained_worker=None, is_failing=False)

    def _await(self, session: Session) -> messages.Message | None:
        deadline = time.monotonic() + _SECONDS_TO_LOG_IN
        while not self._is_closed:
            if message := session.hear(_TICK):
                return message
            if time.monotonic() > deadline:
                raise NodeError("Its login hangs. Check that `ssh` runs commands there.")
        return None

    def _order(self) -> messages.Start:
        record, settings = self.record, self._settings
        variables = {
            "JOBYARD_ENVIRONMENT": MINE,
            "JOBYARD_LEASE": str(self._lease),
            "JOBYARD_OUTSIDE_SIGNALS": str(settings.outside_signals),
        }
        is_leaving = bool(self._stops_wanted) or record.goal is not Goal.RUN
        name = f"{label_of(record.host)}@%h"
        return messages.Start(name, record.queues, record.slots, variables, is_leaving)

    def _may_stop_worker(self) -> bool:
        """Drain the worker, and return whether it has no job left that it should finish."""
        if self.record.goal is Goal.STOP:
            return True
        with contextlib.suppress(JobyardError):
            if (worker := self._listed_worker()) is None:
                return time.monotonic() > self._connected_at + _SECONDS_TO_BE_LISTED
            if worker.draining:
                return not worker.jobs
            self._report(drained_worker=worker.id)
            if not self._is_closed:  # Otherwise the next link would not know to undo this.
                self._store.workers.drain(worker.id, True)
        return False

    def _note_end(self, error: str | None) -> None:
        if error is None:
            self._report(state=LinkState.CONNECTING)
            return
        if error != self._status.error or not self._status.is_failing:
            logger.warning("%s: %s", self.record.host, error)
        self._report(state=LinkState.CONNECTING, is_failing=True, error=error, error_at=time.time())

    def _report(self, **changes: Any) -> None:
        self._status = structs.replace(self._status, **changes)
        if not self._is_closed:
            self._records.put_status(self.record.host, self._status)
