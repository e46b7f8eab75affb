"""Keeps a worker's fork servers between jobs, and cleans up after any that is killed."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from tasks_pkg.files.store import describe_error
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.runtime.process_tree import processes
from workers.launchers.host.fork_server import BOOT, ForkServer, ForkServerSpec

_ORPHAN_TIMEOUT = 5
_MAX_IDLE_SECONDS = 300


class _Idle(NamedTuple):
    """Records since when a fork server has had no job."""

    server: ForkServer
    since: float


class ForkServerPool:
    """Lends a fork server to each attempt, and keeps the idle ones for the next.

    Any thread may use it. Making one makes this process the parent of its descendants' orphans.
    `max_idle_memory` bounds the total of the idle servers that have preloaded something.
    """

    def __init__(self, inherited: Mapping[str, str], max_idle: int, max_idle_memory: int) -> None:
        self._inherited = inherited
        self._max_idle = max_idle
        self._max_idle_memory = max_idle_memory
        self._has_failed = False
        self._lock = threading.Lock()
        """Guards the two fields below."""
        self._idle: list[_Idle] = []
        """The most recently used is last."""
        self._pids: set[int] = set()
        processes.adopt_orphans()

    @contextlib.contextmanager
    def borrow(self, spec: ForkServerSpec, is_stopped: Callable[[], bool]) -> Iterator[ForkServer]:
        """Lend a fork server. When the context ends, no process of its job is alive."""
        with self._noting_failure():
            server = self._take_or_start(spec)
        is_reusable = False
        try:
            if server.readiness is None:
                with self._noting_failure():
                    server.await_ready(is_stopped)
            yield server
            is_reusable = server.is_idle
        finally:
            if is_reusable:
                with self._lock:
                    self._idle.append(_Idle(server, time.monotonic()))
                self.trim()
            else:
                self._dismiss(server)

    def problem(self) -> str | None:
        """Return why the worker's own Python cannot be a fork server, or None if it can.

        Starting one is costly, so that is tried only after some fork server has failed to start.
        """
        for path in (sys.executable, BOOT):
            if not os.path.exists(path):
                return f"{path} has gone. Put it back, or restart the worker"
        if self._has_failed:
            try:
                with self.borrow(ForkServerSpec(sys.executable), lambda: False):
                    self._has_failed = False
            except (JobyardError, OSError) as error:
                return f"its Python does not start ({describe_error(error)})"
        return None

    def trim(self) -> None:
        """Keep the most recently used servers that fit the limits, and end the others.

        A server that has preloaded something also ends once it has been idle for a while.
        """
        kept: list[_Idle] = []
        surplus = []
        memory_left = self._max_idle_memory
        stale_before = time.monotonic() - _MAX_IDLE_SECONDS
        with self._lock:
            for idle in reversed(self._idle):
                server = idle.server
                fits = len(kept) < self._max_idle and server.memory <= memory_left
                is_stale = server.spec.preloads and idle.since < stale_before
                if fits and not is_stale and server.is_alive():
                    kept.append(idle)
                    memory_left -= server.memory
                else:
                    surplus.append(server)
            self._idle = kept[::-1]
        for server in surplus:
            self._dismiss(server)

    def close(self) -> None:
        with self._lock:
            remaining, self._idle = self._idle, []
        for idle in remaining:
            self._dismiss(idle.server)

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except (JobyardError, OSError):
            self._has_failed = True
            raise

    def _take_or_start(self, spec: ForkServerSpec) -> ForkServer:
        with self._lock:
            for idle in reversed(self._idle):
                if idle.server.spec == spec and idle.server.is_alive():
                    self._idle.remove(idle)
                    return idle.server
            # It starts under the lock, so that `_kill_orphans` cannot take it for an orphan.
            server = ForkServer(spec, self._inherited)
            self._pids.add(server.pid)
            return server

    def _dismiss(self, server: ForkServer) -> None:
        exited_cleanly = server.close()
        with self._lock:
            self._pids.discard(server.pid)
        if exited_cleanly:
            return
        # A process that is stuck in a driver dies when it can, and must not hold the slot.
        deadline = time.monotonic() + _ORPHAN_TIMEOUT
        while self._kill_orphans() and time.monotonic() < deadline:
            time.sleep(0.005)

    def _kill_orphans(self) -> bool:
        """Kill the processes that were orphaned when a fork server died. Return whether any was.

        They have become our children. Our other children are fork servers, or share our session.
        """
        found = False
        with self._lock:
            for pid in processes.children_by_parent().get(os.getpid(), []):
                with contextlib.suppress(OSError):
                    if pid not in self._pids and os.getsid(pid) != os.getsid(0):
                        found = True
                        processes.send([pid, *processes.descendants(pid)], signal.SIGKILL)
                        os.waitpid(pid, os.WNOHANG)
        return found
