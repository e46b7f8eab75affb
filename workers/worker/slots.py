"""Keeps track of what a worker's slots are running, and of whether they may take more."""

import threading
from typing import NamedTuple

from tasks_pkg.model.states import Cause
from workers.stop_token import StopToken


class RunningAttempt(NamedTuple):
    """Names the job in a slot, and gives the means to stop it."""

    job: str
    stop_token: StopToken


class Slots:
    """Holds the state that a worker's threads and its signal handlers share."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._lock = threading.RLock()
        """Guards the fields below. It is reentrant, because signal handlers call `leave`."""
        self._running: dict[str, RunningAttempt] = {}
        self._is_leaving = False
        self._is_draining = False

    @property
    def is_leaving(self) -> bool:
        with self._lock:
            return self._is_leaving

    @property
    def is_draining(self) -> bool:
        with self._lock:
            return self._is_draining

    @property
    def is_open(self) -> bool:
        """Whether the worker takes new jobs."""
        with self._lock:
            return not (self._is_leaving or self._is_draining)

    @property
    def free(self) -> int:
        """How many more jobs the worker would take now."""
        with self._lock:
            return self.count - len(self._running) if self.is_open else 0

    def running(self) -> dict[str, RunningAttempt]:
        """Return the running attempts by their tokens."""
        with self._lock:
            return dict(self._running)

    def occupy(self, token: str, job: str, stop_token: StopToken) -> None:
        """List a claimed attempt. If the worker began to leave during the claim, stop it."""
        with self._lock:
            self._running[token] = RunningAttempt(job, stop_token)
            if self._is_leaving:
                stop_token.stop(Cause.SHUTDOWN, 0)

    def release(self, token: str) -> None:
        """Take an attempt off the list, if it is there."""
        with self._lock:
            self._running.pop(token, None)

    def set_draining(self, draining: bool) -> None:
        with self._lock:
            self._is_draining = draining

    def leave(self, *, at_once: bool) -> None:
        """Take no more jobs, and stop the running ones, with their own grace unless `at_once`."""
        with self._lock:
            self._is_leaving = True
            for attempt in self._running.values():
                attempt.stop_token.stop(Cause.SHUTDOWN, 0 if at_once else None)
