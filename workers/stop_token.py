"""Lets other threads, and signal handlers, tell a supervisor to end its attempt."""

import contextlib
import math
import os
import select
import threading
import time
from collections.abc import Iterator
from typing import Self

from tasks_pkg.model.states import Cause


class StopToken:
    """Carries the orders to end one attempt. Any thread may read it and give an order."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        """Guards every change. It is reentrant, because a signal handler may give an order."""
        self.cause: Cause | None = None
        """The first reason that was given for ending the attempt."""
        self.superseded = False
        """Whether the store no longer accepts anything from the attempt."""
        self.process_alive = False
        """Whether the job's process tree exists, and so whether an order has anything to end."""
        self.has_run = False
        """Whether the job's process was ever started."""
        self.ordered_at = math.inf
        """The monotonic time of the first order."""
        self.hurried_at = math.inf
        """When it was told not to wait even for uploads that are making progress."""
        self._stopped_at = math.inf
        self._kill_at = math.inf
        self._wakeup = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            os.close(self._wakeup)
            self._wakeup = -1

    def stop(self, cause: Cause, grace: float | None) -> None:
        """End the attempt within `grace` seconds, or with None within the job's own grace.

        A later order can bring the end forward, but cannot put it off.
        """
        with self._lock:
            self.cause = self.cause or cause
            self.ordered_at = min(self.ordered_at, time.monotonic())
            if grace is None:
                self._stopped_at = min(self._stopped_at, time.monotonic())
            else:
                self._kill_at = min(self._kill_at, time.monotonic() + grace)
            if self._wakeup >= 0:
                os.eventfd_write(self._wakeup, 1)

    def hurry(self, cause: Cause) -> None:
        """Kill the job now, and cut its uploads short."""
        with self._lock:
            self.hurried_at = min(self.hurried_at, time.monotonic())
            self.stop(cause, 0)

    def supersede(self) -> None:
        """End the attempt at once, because it can no longer record anything."""
        with self._lock:
            self.superseded = True
            self.hurry(Cause.LOST)

    def is_stopped(self) -> bool:
        return self.cause is not None

    def kill_at(self, own_grace: float) -> float | None:
        """Return the monotonic time at which the grace ends, or None if there was no order."""
        with self._lock:
            return min(self._kill_at, self._stopped_at + own_grace) if self.cause else None

    def await_cause(self, seconds: float) -> None:
        """Wait up to `seconds` for a first order."""
        if self.cause is None:
            poll = select.poll()
            poll.register(self._wakeup, select.POLLIN)
            poll.poll(1000 * seconds)

    def fileno(self) -> int:
        """Return a descriptor that is readable from each new order until `acknowledge`."""
        return self._wakeup

    def acknowledge(self) -> None:
        os.eventfd_read(self._wakeup)

    @contextlib.contextmanager
    def process_running(self) -> Iterator[None]:
        """Make `process_alive` true for the length of the context."""
        with self._lock:
            self.process_alive = self.has_run = True
        try:
            yield
        finally:
            with self._lock:
                self.process_alive = False
