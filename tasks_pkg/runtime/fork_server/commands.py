"""Runs a fork server for commands.

It starts them with `subprocess`, which shares this process's memory until the program replaces it.
That costs a third as much as a fork, in which each page that Python touches must be copied.
"""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
from collections.abc import Sequence
from typing import NoReturn

from tasks_pkg.model.states import Cause
from tasks_pkg.runtime.fork_server.server import STOP_SIGNALS, Server, read_launch
from tasks_pkg.runtime.tracing import jobyard_ranks
from tasks_pkg.runtime.wire import messages, protocol
from tasks_pkg.runtime.wire.messages import Kind, Message
from tasks_pkg.runtime.wire.protocol import Exit, Launch, Readiness, Report

_NOT_STARTED = Exit(127, 0)


def serve(descriptor: str) -> NoReturn:
    """Serve the worker at the other end of the socket `descriptor`, and exit when that closes."""
    server = Server(int(descriptor), Readiness)
    # A command would inherit a blocked signal, but not a handler.
    for signum in STOP_SIGNALS:
        signal.signal(signum, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    server.serve(_Commands(server).run_next)


class _Commands:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._variables = dict(os.environ)
        self._switch = _DeadMansSwitch()

    def run_next(self) -> Exit:
        """Wait for the worker's next command, and run it. If it cannot start, leave a report."""
        start, streams = self._server.await_start()
        launch = read_launch(start.body)
        try:
            process = self._start(launch, streams)
        except (OSError, ValueError) as error:
            report = Message(Kind.REPORT, Report(Cause.NOT_STARTED, _explain(launch, error)))
            with contextlib.suppress(OSError):
                messages.write_file(f"{start.body}/{protocol.REPORT}", report)
            return _NOT_STARTED
        finally:
            for stream in streams:
                os.close(stream)
        ended = self._server.watch(process.pid)
        process.returncode = ended.code  # The server has reaped it, so `subprocess` must not.
        return ended

    def _start(self, launch: Launch, streams: Sequence[int]) -> subprocess.Popen[bytes]:
        stdin, stdout, stderr = streams
        process = subprocess.Popen(
            launch.argv or [],
            cwd=launch.cwd,
            env=self._variables | jobyard_ranks.log_variables(stdout, stderr) | launch.env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        self._switch.aim_at_group(process.pid)
        return process


class _DeadMansSwitch:
    """Has the kernel kill a process group if this process dies, even by SIGKILL.

    A parent-death signal could only be asked for by the child, which runs none of our code. So both
    ends of a pipe ask for SIGKILL in place of SIGIO, and whichever closes first sets off the other.
    """

    def __init__(self) -> None:
        self._ends = os.pipe()
        for end in self._ends:
            fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)

    def aim_at_group(self, leader: int) -> None:
        for end in self._ends:
            fcntl.fcntl(end, fcntl.F_SETOWN, -leader)


def _explain(launch: Launch, error: OSError | ValueError) -> str:
    """Say why a command could not be started, and how to fix that."""
    program = (launch.argv or [""])[0]
    opening = f"Cannot run {program!r} on {socket.gethostname()}"
    if not isinstance(error, OSError) or error.filename != program:
        return f"{opening}: {error}"
    if isinstance(error, FileNotFoundError) and not os.path.exists(
        os.path.join(launch.cwd, program)
    ):
        fix = "Install it there, or give its full path."
    elif isinstance(error, FileNotFoundError) and "/" not in program:
        fix = f"It is not on PATH. Write ./{program}, or name its interpreter first."
    else:
        fix = "Make it executable with a valid #! line, or name its interpreter first."
    return f"{opening}: {error.strerror}. {fix}"
