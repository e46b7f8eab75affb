"""Presents a pool as a `concurrent.futures.Executor`."""

import contextlib
import itertools
import os
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import Any

from tasks_pkg.client.job import Job
from tasks_pkg.model.errors import JobFailed, JobyardError
from tasks_pkg.model.states import Status
from tasks_pkg.runtime.waiting import MOST_NAMED, waiting_for
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.control import in_stop_order
from tasks_pkg.service.reading.results import own_error
from tasks_pkg.store import Store

_RECHECK_SECONDS = 15
"""Every open job is read this often, in case the pool's stream has dropped an event."""


class JobFuture(futures.Future[Any]):
    """Stands for the result of the job in its `job` attribute."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self._has_left_pending = False
        self._pending_lock = threading.Lock()

    def cancel(self) -> bool:
        """Stop its job, unless that is known to have started."""
        if not super().cancel():
            return False
        self.leave_pending()
        with contextlib.suppress(JobyardError):
            self.job.stop(0)
        return True

    def leave_pending(self) -> None:
        """Mark it as running, or if it was cancelled, wake whoever waits for it.

        Unlike `set_running_or_notify_cancel`, this may be called more than once.
        """
        with self._pending_lock:
            if not self._has_left_pending:
                self._has_left_pending = True
                self.set_running_or_notify_cancel()


class PoolExecutor(futures.Executor):
    """Runs each call as a job, which `submit_job` submits."""

    def __init__(self, connection: Connection, submit_job: Callable[..., Job]) -> None:
        self._store = connection.patient_store()
        self._submit_job = submit_job
        self._is_shut_down = False
        self._tracker = _Tracker(self._store)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> JobFuture:
        """Submit `fn(*args, **kwargs)` as a job, and return its future."""
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if self._tracker.pid != os.getpid():  # A fork has neither the thread nor the futures.
            self._tracker = _Tracker(self._store)
        future = JobFuture(self._submit_job(fn, *args, **kwargs))
        self._tracker.add(future)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Refuse further calls. It can also cancel the waiting jobs, and wait for the others."""
        self._is_shut_down = True
        if cancel_futures:
            for future in in_stop_order(self._tracker.open_futures()):
                future.cancel()
        if wait:
            self._tracker.wait()


class _Tracker:
    """Resolves futures, and so runs their callbacks, in a thread that lives while any is open."""

    def __init__(self, store: Store) -> None:
        self.pid = os.getpid()
        self._store = store
        self._lock = threading.Condition()
        self._open: dict[str, JobFuture] = {}
        self._newly_added: set[str] = set()
        self._thread: threading.Thread | None = None
        # These two belong to that thread.
        self._position: str | None = None
        self._recheck_at = 0.0

    def add(self, future: JobFuture) -> None:
        with self._lock:
            self._open[future.job.id] = future
            self._newly_added.add(future.job.id)
            if self._thread is None:
                self._thread = threading.Thread(target=self._follow, name="jobyard", daemon=True)
                self._thread.start()

    def open_futures(self) -> list[JobFuture]:
        with self._lock:
            return list(self._open.values())

    def wait(self) -> None:
        """Wait until no future is open, unless the caller is a callback in the tracking thread."""
        with self._lock:
            self._lock.wait_for(lambda: self._thread in (None, threading.current_thread()))

    def _follow(self) -> None:
        self._position, self._recheck_at = None, 0.0
        while True:
            with self._lock:
                if not self._open:
                    self._thread = None
                    self._lock.notify_all()
                    return
                oldest = list(itertools.islice(self._open, MOST_NAMED))
            # Nothing tells us when the caller blocks on a future, so a job lends its slot while
            # it has any open.
            with waiting_for(oldest):
                while any(job in self._open for job in oldest):
                    self._check_changed_jobs()

    def _check_changed_jobs(self) -> None:
        with self._lock:
            # A new job's events may have passed before it was added here.
            to_check, self._newly_added = self._newly_added, set()
            if time.monotonic() > self._recheck_at:
                to_check, self._recheck_at = set(self._open), time.monotonic() + _RECHECK_SECONDS
        try:
            self._position = self._position or self._store.events.last_position()
            if not to_check:
                self._store.events.await_change(self._position, 0.1)
            for change in self._store.events.changes(None, self._position):
                self._position = change.position
                to_check.add(change.job)
        except JobyardError as error:
            for job in list(self._open):
                self._resolve(job, error=error)
        for job in to_check:
            if job in self._open:
                self._check(job)

    def _check(self, job: str) -> None:
        future = self._open[job]
        try:
            status = self._store.records.state(job).status
            if future.cancelled():
                self._resolve(job)
            elif status.final:
                self._resolve(job, result=future.job.result())
            elif status is Status.RUNNING:
                future.leave_pending()
        except JobFailed as failure:
            self._resolve(job, error=own_error(failure))
        except BaseException as error:  # noqa: BLE001 - the future raises it
            self._resolve(job, error=error)

    def _resolve(self, job: str, result: object = None, error: BaseException | None = None) -> None:
        with self._lock:
            future = self._open.pop(job)
        future.leave_pending()
        if not future.running():
            return
        with contextlib.suppress(SystemExit, KeyboardInterrupt):  # A callback may raise these.
            if error is None:
                future.set_result(result)
            else:
                future.set_exception(error)
