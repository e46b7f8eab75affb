"""How other threads, and signal handlers, tell a supervisor to end its attempt."""

import math
import os
import select
import threading
import time
from typing import Self

from tasks_pkg.model.states import Cause


class StopToken:
    def __init__(self) -> None:
        self.cause: Cause | None = None
        """The first reason given for ending it."""
        self.superseded = False
        self.alive = False
        """Whether the job's process tree exists."""
        self._stopped_at = math.inf
        self._kill_at = math.inf
        self._wakeup = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            os.close(self._wakeup)
            self._wakeup = -1

    def fileno(self) -> int:
        """Becomes readable at each new order."""
        return self._wakeup

    def acknowledge(self) -> None:
        os.eventfd_read(self._wakeup)

    def stop(self, cause: Cause, grace: float | None) -> None:
        """End it within `grace`, or with None the job's own. A repeat can only hasten that."""
        with self._lock:
            self.cause = self.cause or cause
            if grace is None:
                self._stopped_at = min(self._stopped_at, time.monotonic())
            else:
                self._kill_at = min(self._kill_at, time.monotonic() + grace)
            if self._wakeup >= 0:
                os.eventfd_write(self._wakeup, 1)

    def await_cause(self, seconds: float) -> None:
        if self.cause is None:
            poll = select.poll()
            poll.register(self._wakeup, select.POLLIN)
            poll.poll(1000 * seconds)

    def supersede(self) -> None:
        self.superseded = True
        self.stop(Cause.LOST, 0)

    def kill_at(self, own_grace: float) -> float | None:
        """When its grace is over, or None if it has not been told to end."""
        with self._lock:
            return min(self._kill_at, self._stopped_at + own_grace) if self.cause else None
