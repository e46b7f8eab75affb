"""The fork server: a clean process that forks one job at a time, and sees that none of it survives.

It adopts orphans, so all its descendants are the current job's, whatever sessions they make. Its
socket to the worker is a lifeline: at the end of that, it kills them and exits.
"""

import _signal  # type: ignore[import-not-found]
import contextlib
import gc
import json
import os
import select
import signal
import socket
import struct
import time
from collections.abc import Sequence
from typing import NoReturn

from tasks_pkg.model.states import Cause
from tasks_pkg.runtime import function, processes, protocol
from tasks_pkg.runtime.fork_server import preloading
from tasks_pkg.runtime.protocol import FunctionLaunch, Launch, Report

_LEFTOVERS_GRACE = 1.0
_LONGEST_PATH = 4096
_STREAMS = struct.Struct("3i")
_SHRUGGED_OFF = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def main(descriptor: int, preloads: list[str]) -> None:
    lifeline = socket.socket(fileno=descriptor)
    lifeline.set_inheritable(False)
    processes.adopt_orphans()
    processes.raise_oom_score()
    # A job must not inherit what the worker's shell chose to ignore.
    for signum in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(signum) == signal.SIG_IGN:
            signal.signal(signum, signal.SIG_DFL)
    # The handlers are the job's, which unblocks these, so that even an early stop is not lost.
    signal.pthread_sigmask(signal.SIG_SETMASK, _SHRUGGED_OFF)
    function.prepare()
    readiness = preloading.preload(preloads)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    wakeups = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeups[1], warn_on_full_buffer=False)

    with contextlib.suppress(ConnectionError):
        lifeline.send(json.dumps(readiness).encode())
        while True:
            gc.freeze()  # Otherwise a job's collections would copy every page of ours.
            pid, to_fork = _fork_ahead(lifeline, wakeups)
            try:
                message, streams = _next_job(lifeline)
                if os.waitpid(pid, os.WNOHANG)[0]:  # Someone has killed it while it waited.
                    to_fork.close()
                    pid, to_fork = _fork_ahead(lifeline, wakeups, streams)
                socket.send_fds(to_fork, [message], streams)
            except ConnectionError:
                to_fork.close()
                os.wait()
                raise
            for descriptor in (to_fork.detach(), *streams):
                os.close(descriptor)
            lifeline.send(b"%d %d" % _watch(pid, lifeline, wakeups[0]))


def _next_job(lifeline: socket.socket) -> tuple[bytes, list[int]]:
    """Its folder and its streams."""
    while True:
        message, streams, _, _ = socket.recv_fds(lifeline, _LONGEST_PATH, 3)
        if not message:
            raise ConnectionError
        if streams:  # Otherwise it is an order for a job that had just ended.
            return message, streams


def _fork_ahead(
    lifeline: socket.socket, wakeups: tuple[int, int], others: Sequence[int] = ()
) -> tuple[int, socket.socket]:
    """The next job's process, made while nobody waits for it, and the socket to start it by."""
    near, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    if pid := os.fork():
        far.close()
        return pid, near
    os.setsid()
    processes.end_with_parent(signal.SIGKILL)
    # Past the wrappers of `signal`, whose enums would cost a tenth of a short job.
    _signal.set_wakeup_fd(-1)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    for descriptor in (lifeline.detach(), near.detach(), *wakeups, *others):
        os.close(descriptor)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
    folder, ancillary, _, _ = far.recvmsg(_LONGEST_PATH, socket.CMSG_LEN(_STREAMS.size))
    if not folder:
        os._exit(0)
    os.close(far.detach())
    for target, stream in enumerate(_STREAMS.unpack(ancillary[0][2])):
        os.dup2(stream, target)
        os.close(stream)
    del near, far  # See fast_exit.py, for which a socket is something to finalize.
    return _become_job(os.fsdecode(folder))


def _watch(pid: int, lifeline: socket.socket, wakeup: int) -> tuple[int, int]:
    """Wait for the whole tree. Returns the exit code, and the peak of its largest process."""
    code, peak, stopping, kill_at = None, 0, False, None
    poll = select.poll()
    poll.register(lifeline, select.POLLIN)
    poll.register(wakeup, select.POLLIN)
    while True:
        try:
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                peak = max(peak, 1024 * ended[2].ru_maxrss)
                if ended[0] == pid:
                    code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            assert code is not None
            return code, peak

        # In a stop the rest keep their grace: a shell dies at once, while its child saves.
        if code is not None and not stopping:
            stopping, kill_at = (
                True,
                min(kill_at or float("inf"), time.monotonic() + _LEFTOVERS_GRACE),
            )
            _terminate()
        wait = None if kill_at is None else kill_at - time.monotonic()
        if wait is not None and wait <= 0:
            processes.send(processes.descendants(os.getpid()), signal.SIGKILL)
            wait = 0.05

        ready = dict(poll.poll(None if wait is None else 1000 * wait))
        if wakeup in ready:
            os.read(wakeup, 4096)
        if lifeline.fileno() in ready:
            order = b""
            with contextlib.suppress(ConnectionError):
                order = lifeline.recv(16)
            if order != protocol.TERM:
                stopping, kill_at = True, time.monotonic()
                if not order:
                    poll.unregister(lifeline)
            elif not stopping:
                stopping = True
                _terminate()


def _terminate() -> None:
    tree = processes.descendants(os.getpid())
    processes.send(tree, signal.SIGTERM)
    processes.send(tree, signal.SIGCONT)


def _become_job(folder: str) -> NoReturn:
    launch = Launch(*protocol.read(folder, protocol.LAUNCH))
    os.chdir(launch.cwd)
    for name, value in launch.env.items():
        os.environ[name] = value
    if launch.function:
        function.run(folder, FunctionLaunch(*launch.function))
    _execute(folder, launch.argv or [])


def _execute(folder: str, argv: list[str]) -> NoReturn:
    for signum in (*_SHRUGGED_OFF, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signum, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not os.path.exists(argv[0]):
            fix = "Install it there, or give its full path."
        else:
            fix = "Make it executable with a valid #! line, or name its interpreter first."
        detail = f"Cannot run {argv[0]!r} on {socket.gethostname()}: {error.strerror}. {fix}"
        with open(f"{folder}/{protocol.REPORT}", "wb") as file:
            protocol.write_report(file, Report(Cause.NOT_STARTED, detail))
    os._exit(127)
