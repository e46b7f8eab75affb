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
from workers.attempt.stop_token import Reins
from workers.launchers.fork_servers import Keeper
from workers.output.buffer import SEND_PERIOD, Journal
from workers.rpc.server import Channel

_KEEPER_PATIENCE = 5.0


class Watch:
    def __init__(
        self, keeper: Keeper, journal: Journal, channel: Channel, reins: Reins, *, attached: bool
    ) -> None:
        self._attached = attached
        self._keeper = keeper
        self._journal = journal
        self._channel = channel
        self._reins = reins
        self._selector = selectors.PollSelector()
        self._ordered: bytes | None = None
        self._killed_at = math.inf

    def run(self, folder: Path, options: Options, *, one_stream: bool) -> int | None:
        """The exit code, or None if the keeper died or hung.

        One stream keeps the exact order of output; two tell the last line on stdout.
        """
        with contextlib.ExitStack() as stack:
            pipes = self._start(folder, 1 if one_stream else 2, stack)
            for stream, pipe in enumerate(pipes):
                self._selector.register(
                    pipe, selectors.EVENT_READ, partial(self._pump, stream, pipe)
                )
            self._selector.register(self._reins, selectors.EVENT_READ, self._reins.acknowledge)
            self._selector.register(self._keeper, selectors.EVENT_READ)
            self._channel.register(self._selector)

            self._reins.alive = True
            try:
                code = self._until_ended(options)
            finally:
                self._reins.alive = False
            # If the keeper died, orphans may still be writing, and are not waited for.
            for stream, pipe in enumerate(pipes):
                self._pump(stream, pipe)
            if code is not None:
                self._channel.drain()
        self._journal.end_output()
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
            self._keeper.start(folder, [stdin, writers[0], writers[-1]])
        return readers

    def _until_ended(self, options: Options) -> int | None:
        began = time.monotonic()
        timeout_at = began + (options.timeout or math.inf)
        while True:
            # The clock is read second, or an order to kill at once would seem to have grace left.
            kill_at, now = self._reins.kill_at(options.grace), time.monotonic()
            if now >= self._killed_at + _KEEPER_PATIENCE:
                return None
            if now >= timeout_at:
                timeout_at = math.inf
                self._reins.stop(Cause.TIMEOUT, None)
            if now >= began + SEND_PERIOD:
                self._journal.keep_sending()
            if kill_at is not None:
                self._order(protocol.KILL if now >= kill_at else protocol.TERM)

            moments = (began + SEND_PERIOD, timeout_at, kill_at or now, now + _KEEPER_PATIENCE)
            ready = self._selector.select(min(at for at in moments if at > now) - now)
            for key, _ in ready:
                if key.data is None:
                    return self._keeper.exit_code()
                key.data()

    def _order(self, order: bytes) -> None:
        if order != self._ordered:
            self._ordered = order
            self._keeper.order(order)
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
            self._journal.output(stream, data)
        elif pipe in self._selector.get_map():
            self._selector.unregister(pipe)
