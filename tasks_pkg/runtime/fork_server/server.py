"""Runs a fork server, which starts one job at a time and sees that none of its processes survives.

It adopts orphans, so all its descendants are the current job's, whatever sessions they make. Its
socket to the worker is a lifeline: when that closes, it kills them and exits.
"""

import math
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from typing import NoReturn

from tasks_pkg.runtime.process_tree import processes
from tasks_pkg.runtime.process_tree.termination import (
    POLL_PERIOD,
    ContainedTermination,
    Termination,
)
from tasks_pkg.runtime.wire import messages, protocol
from tasks_pkg.runtime.wire.messages import Kind, Message
from tasks_pkg.runtime.wire.protocol import Exit, Launch, Readiness

_LEFTOVERS_GRACE = 1.0
"""The seconds that a job's other processes get, once its first has ended by itself."""
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Server:
    """Holds this process's end of the lifeline. Making one prepares the process for its jobs."""

    def __init__(self, descriptor: int, preload: Callable[[], Readiness]) -> None:
        self.lifeline = socket.socket(fileno=descriptor)
        self.lifeline.set_inheritable(False)
        processes.adopt_orphans()
        processes.raise_oom_score()
        # A job must not inherit what the worker's shell chose to ignore.
        for signum in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
            if signal.getsignal(signum) == signal.SIG_IGN:
                signal.signal(signum, signal.SIG_DFL)
        # These are for the job. It unblocks them, so even an early stop is not lost.
        signal.pthread_sigmask(signal.SIG_SETMASK, STOP_SIGNALS)
        self._readiness = preload()
        # Python writes to the wakeup pipe only for a signal that has a handler.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.wakeups = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self.wakeups[1], warn_on_full_buffer=False)

    def serve(self, run_next_job: Callable[[], Exit]) -> NoReturn:
        """Tell the worker how each job has ended, and exit when the lifeline closes."""
        try:
            messages.send(self.lifeline, Message(Kind.READY, self._readiness))
            while True:
                messages.send(self.lifeline, Message(Kind.EXITED, run_next_job()))
        except ConnectionError:
            os._exit(0)

    def await_start(self) -> tuple[Message, list[int]]:
        """Return the next START message, and the job's standard streams."""
        while True:
            message, streams = messages.receive_with_descriptors(self.lifeline)
            if message is None:
                raise ConnectionError
            if message.kind is Kind.START:  # Any other is an order for a job that had just ended.
                return message, streams

    def watch(self, pid: int) -> Exit:
        """Wait until the job's whole tree has ended, and obey the worker's orders meanwhile."""
        lifeline, wakeup = self.lifeline, self.wakeups[0]
        code, peak, ending = None, 0, _Ending(pid)
        poll = select.poll()
        poll.register(lifeline, select.POLLIN)
        poll.register(wakeup, select.POLLIN)
        while True:
            try:
                while (reaped := os.wait4(-1, os.WNOHANG))[0]:
                    child, status, usage = reaped
                    peak = max(peak, 1024 * usage.ru_maxrss)
                    if child == pid:
                        code = os.waitstatus_to_exitcode(status)
            except ChildProcessError:
                assert code is not None
                return Exit(code, peak)

            timeout = ending.advance(has_main_ended=code is not None)
            ready = dict(poll.poll(None if timeout is None else 1000 * timeout))
            if wakeup in ready:
                os.read(wakeup, 4096)
            if lifeline.fileno() in ready:
                order = _receive_order(lifeline)
                if order is None:  # The worker has gone.
                    poll.unregister(lifeline)
                ending.obey(order or Kind.KILL)


def read_launch(folder: str) -> Launch:
    return Launch.from_body(messages.read_file(f"{folder}/{protocol.LAUNCH}").body)


class _Ending:
    """Signals a job's processes, when the worker orders that or the job's main process ends."""

    def __init__(self, main_pid: int) -> None:
        self._main_pid = main_pid
        self._termination: Termination | None = None
        self._kill_at = math.inf

    def obey(self, order: Kind) -> None:
        if order is Kind.KILL:
            self._kill_at = time.monotonic()
        elif order is Kind.TERMINATE and self._kill_at == math.inf:
            self._termination = Termination(os.getpid(), [self._main_pid], whole_family=True)
        elif order is Kind.TERMINATE_CONTAINED and self._kill_at == math.inf:
            self._termination = ContainedTermination(os.getpid(), [], whole_family=True)
        elif order is Kind.TERMINATE_HELPERS and self._termination:
            self._termination.tell_helpers()

    def advance(self, *, has_main_ended: bool) -> float | None:
        """Send the signals that are due. Return the seconds until more may be, or None."""
        if self._kill_at == math.inf:
            # In a stop the others keep their whole grace: a shell may die while its child saves.
            if self._termination:
                self._termination.advance()
                return POLL_PERIOD
            if not has_main_ended:
                return None
            self._kill_at = time.monotonic() + _LEFTOVERS_GRACE
            leftovers = processes.descendants(os.getpid())
            processes.send(leftovers, signal.SIGTERM)
            processes.send(leftovers, signal.SIGCONT)
        if (grace_left := self._kill_at - time.monotonic()) > 0:
            return grace_left
        processes.send(processes.descendants(os.getpid()), signal.SIGKILL)
        return POLL_PERIOD


def _receive_order(lifeline: socket.socket) -> Kind | None:
    try:
        message = messages.receive(lifeline)
    except ConnectionError:
        return None
    return message.kind if message else None
