"""Runs a fork server for functions and for commands."""

import os
import signal
import socket
from typing import NoReturn

from tasks_pkg.model.states import Cause
from tasks_pkg.runtime.fork_server import function, preloading, server
from tasks_pkg.runtime.wire import messages, protocol
from tasks_pkg.runtime.wire.messages import Kind, Message
from tasks_pkg.runtime.wire.protocol import Readiness, Report


def run_from_arguments(arguments: list[str]) -> NoReturn:
    """Do what `boot.py` was asked to."""
    first, *rest = arguments

    def prepare() -> Readiness:
        function.prepare()
        return preloading.preload(rest)

    if first == protocol.ONE_JOB:
        function.prepare()
        [folder] = rest
    else:
        folder = server.serve(int(first), prepare)
    launch = server.read_launch(folder)
    os.chdir(launch.cwd)
    os.environ.update(launch.env)
    if launch.function:
        function.run(folder, launch.function)
    _execute(folder, launch.argv or [])


def _execute(folder: str, argv: list[str]) -> NoReturn:
    """Replace this process with a command, or leave a report of why that failed."""
    for signum in (signal.SIGTERM, signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signum, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not os.path.exists(argv[0]):
            fix = "Install it there, or give its full path."
        elif isinstance(error, FileNotFoundError) and "/" not in argv[0]:
            fix = f"It is not on PATH. Write ./{argv[0]}, or name its interpreter first."
        else:
            fix = "Make it executable with a valid #! line, or name its interpreter first."
        detail = f"Cannot run {argv[0]!r} on {socket.gethostname()}: {error.strerror}. {fix}"
        report = Report(Cause.NOT_STARTED, detail)
        messages.write_file(f"{folder}/{protocol.REPORT}", Message(Kind.REPORT, report))
    os._exit(127)
