"""Knows which phase an attempt is in, and decides when it has waited too long.

A phase may take any time while it gets further, as the upload of a terabyte does. Its limit is on
the time for which it stands still, and that limit shrinks once someone is waiting for the slot.
"""

import contextlib
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar

import psutil

from tasks_pkg.files.time_limits import Stalled, call_while
from tasks_pkg.model.options import Options
from tasks_pkg.model.pool.worker_info import Activity
from tasks_pkg.model.states import Phase
from workers.stop_token import StopToken

_T = TypeVar("_T")

CHECK_PERIOD = 0.25

_SHORTEST_STALL = 5
_LONGEST_STALL_IN_A_STOP = 20
"""After a stop, the limit is the grace period, kept between these two numbers of seconds."""
_SECONDS_TO_GIVE_WAY = 1
"""Work that has become useless gets this long to end by itself."""
_NOTABLE_STALL = 2


class PhaseClock:
    """Times one attempt. Any of its threads may use it, but only the slot's calls `is_overdue`."""

    def __init__(
        self,
        stop_token: StopToken,
        options: Options,
        stall_limit: float,
        suspect_file_store: Callable[[], None],
    ) -> None:
        self._stop_token = stop_token
        self._grace = options.grace
        self._timeout_at = time.monotonic() + (options.timeout or math.inf)
        self._stall_limit = stall_limit
        self._suspect_file_store = suspect_file_store
        self.began_ns = time.time_ns()
        self.phase = Phase.PREPARE
        self._phase_began = time.monotonic()
        self._file_store_stall = 0.0
        self._given_up_until = 0.0

        self._lock = threading.Lock()
        """Guards the three fields below."""
        self._threads = Counter[int]()
        self._open_excuses = 0
        self._steps = 0
        """It goes up with each phase and each excused wait."""

        self._last_progress: object = None
        self.stalled_for = 0.0

    def enter(self, phase: Phase) -> None:
        self.phase, self._phase_began = phase, time.monotonic()
        with self._lock:
            self._steps += 1

    def activity(self) -> Activity:
        seconds = int(time.monotonic() - self._phase_began)
        stall = self._file_store_stall if self._file_store_stall >= _NOTABLE_STALL else 0
        return Activity(self.phase, seconds, int(stall))

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Count the CPU time that this thread uses as the attempt's progress."""
        thread = Counter([threading.get_native_id()])
        with self._lock:
            self._threads += thread
        try:
            yield
        finally:
            with self._lock:
                self._threads -= thread

    @contextlib.contextmanager
    def excused(self) -> Iterator[None]:
        """Enclose a wait that has a limit of its own, or that must outlast an outage of Redis."""
        with self._lock:
            self._open_excuses += 1
        try:
            yield
        finally:
            with self._lock:
                self._open_excuses -= 1
                self._steps += 1

    def limit_file_store(
        self, action: Callable[[], _T], progress: Callable[[], object] = lambda: None, /
    ) -> _T:
        """Make a call to the file store, and raise `Stalled` if it must be given up."""
        # Otherwise each of many files would wait for the whole limit in turn.
        if time.monotonic() < self._given_up_until:
            raise Stalled("it has stopped answering")
        try:
            with self.excused():
                return call_while(self._may_wait_for_file_store, action, progress)
        except Exception as error:
            if isinstance(error, Stalled):
                pause = _SHORTEST_STALL if self._stop_token.process_alive else math.inf
                self._given_up_until = time.monotonic() + pause
            self._suspect_file_store()
            raise
        finally:
            self._file_store_stall = 0

    def is_overdue(self) -> bool:
        """Return whether to give up on the attempt's thread. Call it every `CHECK_PERIOD`."""
        token, now = self._stop_token, time.monotonic()
        if token.process_alive:
            self.stalled_for = 0
            return False
        if token.superseded:
            return now > token.hurried_at + _SECONDS_TO_GIVE_WAY
        if self.phase is Phase.PREPARE and now > token.ordered_at + _SECONDS_TO_GIVE_WAY:
            return True
        if self.phase is Phase.BUILD and now > token.ordered_at + _SHORTEST_STALL:
            return True
        progress = self._progress()
        is_still = progress == self._last_progress and not self._open_excuses
        # Turns are counted in place of the clock, which runs on while the machine is paused.
        self.stalled_for = self.stalled_for + CHECK_PERIOD if is_still else 0
        self._last_progress = progress
        return self.stalled_for >= self._limit(is_awaited=token.is_stopped())

    def _progress(self) -> object:
        with self._lock:
            ours, steps = set(self._threads), self._steps
        return steps, [thread for thread in psutil.Process().threads() if thread.id in ours]

    def _limit(self, *, is_awaited: bool) -> float:
        if not is_awaited:
            return self._stall_limit
        kill_at = self._stop_token.kill_at(self._grace)
        grace = self._grace if kill_at is None else kill_at - self._stop_token.ordered_at
        return min(max(grace, _SHORTEST_STALL), _LONGEST_STALL_IN_A_STOP, self._stall_limit)

    def _may_wait_for_file_store(self, stalled_for: float) -> bool:
        token, now = self._stop_token, time.monotonic()
        if self._file_store_stall < _SHORTEST_STALL <= stalled_for:
            self._suspect_file_store()
        self._file_store_stall = stalled_for
        if now > token.hurried_at + (_SECONDS_TO_GIVE_WAY if token.superseded else _SHORTEST_STALL):
            return False
        return stalled_for < self._limit(is_awaited=token.is_stopped() or now > self._timeout_at)
