"""Runs a fork server, which forks one job at a time and sees that none of its processes survives.

It adopts orphans, so all its descendants are the current job's, whatever sessions they make. Its
socket to the worker is a lifeline: when that closes, it kills them and exits.
"""

import gc
import math
import os
import select
import signal
import socket
import time
from collections.abc import Callable, Sequence

from tasks_pkg.runtime.process_tree import processes
from tasks_pkg.runtime.process_tree.termination import (
    POLL_PERIOD,
    ContainedTermination,
    Termination,
)
from tasks_pkg.runtime.tracing import jobyard_ranks
from tasks_pkg.runtime.wire import messages, protocol
from tasks_pkg.runtime.wire.messages import Kind, Message
from tasks_pkg.runtime.wire.protocol import Exit, Launch, Readiness

_LEFTOVERS_GRACE = 1.0
"""The seconds that a job's other processes get, once its first has ended by itself."""
_BLOCKED_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def serve(descriptor: int, preload: Callable[[], Readiness]) -> str:
    """Serve the worker at the other end of the socket `descriptor`, and exit when that closes.

    This returns only in a job's process, with its standard streams in place, and gives its folder.
    """
    lifeline = socket.socket(fileno=descriptor)
    lifeline.set_inheritable(False)
    processes.adopt_orphans()
    processes.raise_oom_score()
    # A job must not inherit what the worker's shell chose to ignore.
    for signum in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(signum) == signal.SIG_IGN:
            signal.signal(signum, signal.SIG_DFL)
    # The handlers for these are the job's. It unblocks them, so even an early stop is not lost.
    signal.pthread_sigmask(signal.SIG_SETMASK, _BLOCKED_SIGNALS)
    readiness = preload()
    # Python writes to the wakeup pipe only for a signal that has a handler.
    signal.signal(signal.SIGCHLD, lambda *_: None)
    wakeups = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeups[1], warn_on_full_buffer=False)

    try:
        messages.send(lifeline, Message(Kind.READY, readiness))
        while True:
            gc.freeze()  # Otherwise a job's collections would copy every page of ours.
            pid = _start_next_job(lifeline, wakeups)
            messages.send(lifeline, Message(Kind.EXITED, _watch(pid, lifeline, wakeups[0])))
    except _InJob as job:
        return job.folder
    except ConnectionError:
        os._exit(0)


def read_launch(folder: str) -> Launch:
    return Launch.from_body(messages.read_file(f"{folder}/{protocol.LAUNCH}").body)


class _InJob(Exception):
    """Takes a fork out of the server's loop, once it has been given its job."""

    def __init__(self, folder: str) -> None:
        self.folder = folder


def _start_next_job(lifeline: socket.socket, wakeups: tuple[int, int]) -> int:
    """Fork, wait for the worker's next job, hand it to the fork, and return the fork's id."""
    pid, to_fork = _fork_ahead(lifeline, wakeups)
    try:
        start, streams = _await_start(lifeline)
        if os.waitpid(pid, os.WNOHANG)[0]:  # Someone has killed the fork while it waited.
            to_fork.close()
            pid, to_fork = _fork_ahead(lifeline, wakeups, streams)
        messages.send_with_descriptors(to_fork, start, streams)
    except ConnectionError:
        to_fork.close()
        os.wait()
        raise
    for descriptor in (to_fork.detach(), *streams):
        os.close(descriptor)
    return pid


def _await_start(lifeline: socket.socket) -> tuple[Message, list[int]]:
    """Return the next START message, and the job's standard streams."""
    while True:
        message, streams = messages.receive_with_descriptors(lifeline)
        if message is None:
            raise ConnectionError
        if message.kind is Kind.START:  # Any other is an order for a job that had just ended.
            return message, streams


def _fork_ahead(
    lifeline: socket.socket, wakeups: tuple[int, int], others: Sequence[int] = ()
) -> tuple[int, socket.socket]:
    """Make the next job's process while nobody waits for it. Return its id and a socket to it.

    The fork closes our descriptors and `others`, and raises `_InJob` when its job has come.
    """
    near, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    if pid := os.fork():
        far.close()
        return pid, near
    os.setsid()
    processes.end_with_parent(signal.SIGKILL)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for descriptor in (lifeline.detach(), near.detach(), *wakeups, *others):
        os.close(descriptor)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    start, streams = messages.receive_with_descriptors(far)
    if start is None:
        os._exit(0)
    os.close(far.detach())
    for target, stream in enumerate(streams):
        os.dup2(stream, target)
        os.close(stream)
    os.environ[jobyard_ranks.LOG_VARIABLE] = " ".join(map(jobyard_ranks.identify, (1, 2)))
    raise _InJob(start.body)


def _watch(pid: int, lifeline: socket.socket, wakeup: int) -> Exit:
    """Wait until the job's whole tree has ended, and carry out the worker's orders meanwhile."""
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
