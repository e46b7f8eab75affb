"""Keeps track of what a worker's slots are running, and of whether they may take more."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import structs

from tasks_pkg.model.pool.worker_info import Activity
from tasks_pkg.model.states import Cause, Phase
from workers.attempt.clock import PhaseClock
from workers.stop_token import StopToken

MOST_LENT = 100
"""A job that lends its slot stays in memory, so a runaway recursion must end somewhere."""


@dataclass
class RunningAttempt:
    """Names the job in a slot, and gives the means to watch it and to stop it."""

    job: str
    stop_token: StopToken
    clock: PhaseClock
    is_in_lent_slot: bool = False
    waits: list[Sequence[str]] = field(default_factory=list)
    """The jobs or batches that each of its waiting threads waits for. Only `Lending` changes it."""

    @property
    def awaited(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(job for wait in list(self.waits) for job in wait))


class Slots:
    """Holds the state that a worker's threads and its signal handlers share."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._lock = threading.RLock()
        """Guards the fields below. It is reentrant, because signal handlers call `leave`."""
        self._running: dict[str, RunningAttempt] = {}
        self._is_leaving = False
        self._is_draining = False
        self._problem: str | None = None

    @property
    def is_leaving(self) -> bool:
        with self._lock:
            return self._is_leaving

    @property
    def is_draining(self) -> bool:
        with self._lock:
            return self._is_draining

    @property
    def problem(self) -> str | None:
        """What is wrong with the node, if that keeps the worker from taking jobs."""
        with self._lock:
            return self._problem

    @property
    def is_open(self) -> bool:
        """Whether the worker takes new jobs."""
        with self._lock:
            return not (self._is_leaving or self._is_draining or self._problem)

    @property
    def lent(self) -> int:
        """How many slots have been lent by jobs that wait for other jobs."""
        with self._lock:
            return min(MOST_LENT, sum(bool(attempt.waits) for attempt in self._running.values()))

    @property
    def free(self) -> int:
        """How many more jobs the worker would take now."""
        with self._lock:
            return max(0, self.count + self.lent - len(self._running)) if self.is_open else 0

    def running(self) -> dict[str, RunningAttempt]:
        """Return the running attempts by their tokens, the oldest first."""
        with self._lock:
            return dict(self._running)

    def activities(self) -> dict[str, Activity]:
        """Return what each attempt is doing, by its job, unless that is simply running."""
        found = {}
        for attempt in self.running().values():
            activity = structs.replace(attempt.clock.activity(), awaited=attempt.awaited)
            if activity != Activity(Phase.RUN, activity.seconds):
                found[attempt.job] = activity
        return found

    def occupy(self, token: str, attempt: RunningAttempt) -> None:
        """List a claimed attempt. If the worker began to leave during the claim, stop it."""
        with self._lock:
            attempt.is_in_lent_slot = self.lent > 0 and len(self._running) >= self.count
            self._running[token] = attempt
            if self._is_leaving:
                attempt.stop_token.stop(Cause.SHUTDOWN, 0)

    def release(self, token: str) -> RunningAttempt | None:
        """Take an attempt off the list, and return it if it was there."""
        with self._lock:
            return self._running.pop(token, None)

    def set_draining(self, draining: bool) -> None:
        with self._lock:
            self._is_draining = draining

    def set_problem(self, problem: str | None) -> None:
        with self._lock:
            self._problem = problem

    def leave(self, *, at_once: bool) -> None:
        """Take no more jobs, and stop the running ones, with their own grace unless `at_once`."""
        with self._lock:
            self._is_leaving = True
            for attempt in self._running.values():
                if at_once:
                    attempt.stop_token.hurry(Cause.SHUTDOWN)
                else:
                    attempt.stop_token.stop(Cause.SHUTDOWN, None)
