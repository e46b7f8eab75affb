"""Lets the daemon sleep until it is told to stop, or one of its children ends."""

import contextlib
import os
import select
import signal

_STOP_SIGNALS = frozenset({signal.SIGTERM, signal.SIGINT})


class StopSignals:
    """Collects the process's signals in a pipe, from the moment that it is made.

    `signal.sigtimedwait` would be simpler. But if the process is paused for longer than the
    timeout, that returns uninitialised memory as though it were a signal.
    """

    def __init__(self) -> None:
        self._reader, self._writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        for signum in (*_STOP_SIGNALS, signal.SIGCHLD):
            signal.signal(signum, self._note)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def wait(self, timeout: float = 0.5) -> bool:
        """Wait for SIGTERM or SIGINT, and return whether one came. A child's exit ends it too."""
        poll = select.poll()
        poll.register(self._reader, select.POLLIN)
        poll.poll(1000 * timeout)
        try:
            return not _STOP_SIGNALS.isdisjoint(os.read(self._reader, 4096))
        except BlockingIOError:
            return False

    def _note(self, signum: int, _frame: object) -> None:
        # `signal.set_wakeup_fd` would do this, but from Python 3.12 on asyncio undoes it in a fork.
        with contextlib.suppress(BlockingIOError):
            os.write(self._writer, bytes([signum]))
