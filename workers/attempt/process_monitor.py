"""Watches a job's process tree until it has ended. Nothing here waits on Redis."""

import contextlib
import math
import os
import selectors
import signal
import time
from functools import partial

from tasks_pkg.model.options import Options
from tasks_pkg.model.places.paths import relative_to
from tasks_pkg.model.states import Cause
from tasks_pkg.runtime.process_tree import processes
from tasks_pkg.runtime.wire.protocol import Exit
from workers.attempt.chores import Chores
from workers.checkpoints.keeping import CutShort
from workers.launchers.launcher import JobProcess
from workers.output.buffer import SEND_PERIOD, OutputBuffer
from workers.rpc.server import JobRpcServer
from workers.stop_token import StopToken

_KILL_TIMEOUT = 5.0
"""If a killed job has not ended after this many seconds, its launcher is taken to have hung."""
_HELPERS_SPARED_FOR = 2 / 3
"""The part of the grace for which a program that is saving can count on its helpers."""
_MAX_FILES_NAMED = 5
_READ_SIZE = 1 << 20


class ProcessMonitor:
    """Starts a job, reads its output and its messages, and enforces its timeout and its stops."""

    def __init__(
        self,
        process: JobProcess,
        output: OutputBuffer,
        rpc_server: JobRpcServer,
        chores: Chores,
        stop_token: StopToken,
        *,
        workspace_top: str,
        attached: bool,
    ) -> None:
        self._process = process
        self._output = output
        self._rpc_server = rpc_server
        self._chores = chores
        self._stop_token = stop_token
        self._workspace_top = workspace_top
        self._attached = attached
        self._selector = selectors.PollSelector()
        self._terminated_at: float | None = None
        self._has_terminated_helpers = False
        self._killed_at = math.inf
        self.cut_short = CutShort()

    def run(self, options: Options, *, one_stream: bool) -> Exit | None:
        """Run the job to its end. Return None if its launcher died or hung.

        One stream keeps the exact order of the output. Two let us find the last line on stdout.
        """
        selector = self._selector
        with contextlib.ExitStack() as cleanup:
            pipes = self._start(1 if one_stream else 2, cleanup)
            for stream, pipe in enumerate(pipes):
                selector.register(pipe, selectors.EVENT_READ, partial(self._read, stream, pipe))
            selector.register(self._stop_token, selectors.EVENT_READ, self._stop_token.acknowledge)
            selector.register(self._process, selectors.EVENT_READ)
            self._rpc_server.register(selector)

            with self._stop_token.process_running():
                ended = self._serve_until_ended(options)
            # If the launcher died, orphans may still be writing, so this reads only once.
            for stream, pipe in enumerate(pipes):
                self._read(stream, pipe)
            if ended is not None:
                self._rpc_server.drain(selector)
        self._output.end_output()
        return ended

    def _start(self, streams: int, cleanup: contextlib.ExitStack) -> list[int]:
        """Start the job, and return the pipes that its output comes from."""
        readers, writers = [], []
        with contextlib.ExitStack() as far_ends:
            for _ in range(streams):
                reader, writer = os.pipe()
                cleanup.callback(os.close, reader)
                far_ends.callback(os.close, writer)
                os.set_blocking(reader, False)
                readers.append(reader)
                writers.append(writer)
            stdin = os.dup(0) if self._attached else os.open(os.devnull, os.O_RDONLY)
            far_ends.callback(os.close, stdin)
            self._process.start([stdin, writers[0], writers[-1]])
        return readers

    def _serve_until_ended(self, options: Options) -> Exit | None:
        began = time.monotonic()
        send_at = began + SEND_PERIOD
        timeout_at = began + (options.timeout or math.inf)
        while True:
            kill_at = self._stop_token.kill_at(options.grace)
            # The clock is read second, or an order to kill at once would seem to have grace left.
            now = time.monotonic()
            if now >= self._killed_at + _KILL_TIMEOUT:
                return None
            if now >= timeout_at:
                timeout_at = math.inf
                self._stop_token.stop(Cause.TIMEOUT, None)
            if now >= send_at:
                self._output.start_sending()
                self._chores.start()
            signal_at = math.inf if kill_at is None else self._signal(now, kill_at)

            deadlines = (send_at, timeout_at, signal_at, now + _KILL_TIMEOUT)
            wake_at = min(deadline for deadline in deadlines if deadline > now)
            for key, _ in self._selector.select(wake_at - now):
                if key.fileobj is self._process:
                    return self._process.wait()
                key.data()

    def _signal(self, now: float, kill_at: float) -> float:
        """Send the job any signal that is due, and return when the next one is."""
        if now >= kill_at:
            if self._killed_at == math.inf:
                self._kill()
            return math.inf
        if self._terminated_at is None:
            pids = self._process.pids(processes.children_by_parent())
            paths = _files_being_written(pids)
            # A program that handles the signal may also keep its helpers alive.
            may_go_on = any(map(_survives_sigterm, pids))
            self.cut_short = CutShort(perhaps=paths) if may_go_on else CutShort(certainly=paths)
            self._process.terminate()
            self._terminated_at = now
        helpers_at = self._terminated_at + _HELPERS_SPARED_FOR * (kill_at - self._terminated_at)
        if now < helpers_at:
            return helpers_at
        if not self._has_terminated_helpers:
            self._process.terminate_helpers()
            self._has_terminated_helpers = True
        return kill_at

    def _kill(self) -> None:
        """Kill the job, and say which of its files that may have cut short."""
        paths = _files_being_written(self._process.pids(processes.children_by_parent()))
        self.cut_short = self.cut_short._replace(certainly=self.cut_short.certainly | paths)
        self._process.kill()
        self._killed_at = time.monotonic()
        if own := sorted(path for path in paths if relative_to(path, self._workspace_top)):
            names = [os.path.relpath(path, self._process.launch.cwd) for path in own]
            self._output.note(
                "It was killed with files open for writing, which may be incomplete: "
                f"{', '.join(names[:_MAX_FILES_NAMED])}."
            )

    def _read(self, stream: int, pipe: int) -> None:
        try:
            data = os.read(pipe, _READ_SIZE)
        except BlockingIOError:
            return
        if data:
            masked = self._output.feed(stream, data)
            if self._attached:
                _echo(stream, masked)
        elif pipe in self._selector.get_map():
            self._selector.unregister(pipe)


def _files_being_written(pids: list[int]) -> frozenset[str]:
    return frozenset(path for pid in pids for path in processes.files_being_written(pid))


def _survives_sigterm(pid: int) -> bool:
    with contextlib.suppress(OSError):
        process = processes.Process(pid)
        return process.handles(signal.SIGTERM) or process.ignores(signal.SIGTERM)
    return False


def _echo(stream: int, data: bytes) -> None:
    """Copy a job's output to this process's own stdout or stderr."""
    with contextlib.suppress(OSError), open(1 + stream, "wb", closefd=False) as terminal:
        terminal.write(data)
