"""Watches a job's process tree until it has ended. Nothing here waits on Redis."""

import contextlib
import math
import os
import selectors
import time
from functools import partial
from pathlib import Path

from tasks_pkg.model.options import Options
from tasks_pkg.model.states import Cause
from tasks_pkg.runtime import protocol
from workers.attempt.stop_token import StopToken
from workers.launchers.host.fork_servers import ForkServer
from workers.output.buffer import SEND_PERIOD, OutputBuffer
from workers.rpc.server import JobRpcServer

_FORK_SERVER_TIMEOUT = 5.0


class ProcessMonitor:
    def __init__(
        self,
        fork_server: ForkServer,
        output: OutputBuffer,
        channel: JobRpcServer,
        stop_token: StopToken,
        *,
        attached: bool,
    ) -> None:
        self._attached = attached
        self._fork_server = fork_server
        self._output = output
        self._channel = channel
        self._stop_token = stop_token
        self._selector = selectors.PollSelector()
        self._ordered: bytes | None = None
        self._killed_at = math.inf

    def run(self, folder: Path, options: Options, *, one_stream: bool) -> int | None:
        """The exit code, or None if the fork server died or hung.

        One stream keeps the exact order of output; two tell the last line on stdout.
        """
        with contextlib.ExitStack() as stack:
            pipes = self._start(folder, 1 if one_stream else 2, stack)
            for stream, pipe in enumerate(pipes):
                self._selector.register(
                    pipe, selectors.EVENT_READ, partial(self._pump, stream, pipe)
                )
            self._selector.register(
                self._stop_token, selectors.EVENT_READ, self._stop_token.acknowledge
            )
            self._selector.register(self._fork_server, selectors.EVENT_READ)
            self._channel.register(self._selector)

            self._stop_token.alive = True
            try:
                code = self._until_ended(options)
            finally:
                self._stop_token.alive = False
            # If the fork server died, orphans may still be writing, and are not waited for.
            for stream, pipe in enumerate(pipes):
                self._pump(stream, pipe)
            if code is not None:
                self._channel.drain()
        self._output.end_output()
        return code

    def _start(self, folder: Path, streams: int, stack: contextlib.ExitStack) -> list[int]:
        readers, writers = [], []
        with contextlib.ExitStack() as far_ends:
            for _ in range(streams):
                reader, writer = os.pipe()
                stack.callback(os.close, reader)
                far_ends.callback(os.close, writer)
                os.set_blocking(reader, False)
                readers.append(reader)
                writers.append(writer)
            stdin = 0 if self._attached else far_ends.enter_context(open(os.devnull, "rb")).fileno()
            self._fork_server.start(folder, [stdin, writers[0], writers[-1]])
        return readers

    def _until_ended(self, options: Options) -> int | None:
        began = time.monotonic()
        timeout_at = began + (options.timeout or math.inf)
        while True:
            # The clock is read second, or an order to kill at once would seem to have grace left.
            kill_at, now = self._stop_token.kill_at(options.grace), time.monotonic()
            if now >= self._killed_at + _FORK_SERVER_TIMEOUT:
                return None
            if now >= timeout_at:
                timeout_at = math.inf
                self._stop_token.stop(Cause.TIMEOUT, None)
            if now >= began + SEND_PERIOD:
                self._output.keep_sending()
            if kill_at is not None:
                self._order(protocol.KILL if now >= kill_at else protocol.TERM)

            moments = (began + SEND_PERIOD, timeout_at, kill_at or now, now + _FORK_SERVER_TIMEOUT)
            ready = self._selector.select(min(at for at in moments if at > now) - now)
            for key, _ in ready:
                if key.data is None:
                    return self._fork_server.exit_code()
                key.data()

    def _order(self, order: bytes) -> None:
        if order != self._ordered:
            self._ordered = order
            self._fork_server.order(order)
            if order == protocol.KILL:
                self._killed_at = time.monotonic()

    def _pump(self, stream: int, pipe: int) -> None:
        try:
            data = os.read(pipe, 1 << 20)
        except BlockingIOError:
            return
        if data:
            if self._attached:
                with (
                    contextlib.suppress(OSError),
                    open(1 + stream, "wb", closefd=False) as terminal,
                ):
                    terminal.write(data)
            self._output.output(stream, data)
        elif pipe in self._selector.get_map():
            self._selector.unregister(pipe)
