"""The pool as a `concurrent.futures.Executor`."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import TYPE_CHECKING, Any

from tasks_pkg.client.job import Job
from tasks_pkg.model.errors import JobFailed, JobyardError
from tasks_pkg.model.states import Status
from tasks_pkg.service.results import own_error

if TYPE_CHECKING:
    from tasks_pkg.client.pool import Pool

_RECHECK = 15
"""Seconds between looks at every job, in case the pool's stream has dropped an event."""


class JobFuture(futures.Future[Any]):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self._has_left_pending = False
        self._turn = threading.Lock()

    def cancel(self) -> bool:
        """Stop its job, unless that is known to have started."""
        if not super().cancel():
            return False
        self._leave_pending()
        with contextlib.suppress(JobyardError):
            self.job.stop(0)
        return True

    def _leave_pending(self) -> bool:
        """Whether it is now running. For a cancelled one, this is what wakes `wait`."""
        with self._turn:
            if not self._has_left_pending:
                self._has_left_pending = True
                self.set_running_or_notify_cancel()
        return self.running()


class PoolExecutor(futures.Executor):
    """One thread follows the pool's events while any future is open, and runs their callbacks."""

    _pid: int
    _open: dict[str, JobFuture]
    _unseen: set[str]
    _thread: threading.Thread | None

    def __init__(self, pool: "Pool") -> None:
        self._pool = pool
        self._store = pool.connection.patient_store()
        self._is_shut = False
        self._begin()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> JobFuture:
        if self._is_shut:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if self._pid != os.getpid():
            self._begin()
        future = JobFuture(self._pool.submit(fn, *args, **kwargs))
        with self._lock:
            self._open[future.job.id] = future
            self._unseen.add(future.job.id)
            if self._thread is None:
                self._thread = threading.Thread(target=self._follow, name="jobyard", daemon=True)
                self._thread.start()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._is_shut, still_open, thread = True, list(self._open.values()), self._thread
        # The last first, or each freed slot would start one that is about to be cancelled.
        for future in reversed(still_open) if cancel_futures else ():
            future.cancel()
        if wait and thread not in (None, threading.current_thread()):
            with self._lock:
                self._lock.wait_for(lambda: self._thread is None)

    def _begin(self) -> None:
        """Again in a fork, which has neither the thread nor the futures."""
        self._pid = os.getpid()
        self._open = {}
        self._unseen = set()
        self._thread = None
        self._lock = threading.Condition()

    def _follow(self) -> None:
        position, recheck_at = None, 0.0
        while True:
            with self._lock:
                if not self._open:
                    self._thread = None
                    self._lock.notify_all()
                    return
                # Their events may have passed before they were listed here.
                stirred, self._unseen = self._unseen, set()
                if time.monotonic() > recheck_at:
                    stirred, recheck_at = set(self._open), time.monotonic() + _RECHECK
            try:
                position = position or self._store.events.last_position()
                if not stirred:
                    self._store.events.await_change(position, 0.1)
                for change in self._store.events.changes(None, position):
                    position = change.position
                    stirred.add(change.job)
            except JobyardError as error:
                for job in list(self._open):
                    self._close(job, None, error)
            for job in stirred:
                if job in self._open:
                    self._look_at(job)

    def _look_at(self, job: str) -> None:
        future = self._open[job]
        try:
            status = self._store.records.state(job).status
            if status.final or future.cancelled():
                self._close(job, None if future.cancelled() else future.job.result(), None)
            elif status is Status.RUNNING:
                future._leave_pending()
        except BaseException as error:  # noqa: BLE001 - it is the future's to raise
            self._close(job, None, own_error(error) if isinstance(error, JobFailed) else error)

    def _close(self, job: str, result: object, error: BaseException | None) -> None:
        with self._lock:
            future = self._open.pop(job)
        if future._leave_pending():
            with contextlib.suppress(SystemExit, KeyboardInterrupt):  # From a callback.
                future.set_result(result) if error is None else future.set_exception(error)
