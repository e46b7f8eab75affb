"""Starts each job as a fork of the server, so that it has whatever the server has imported."""

import gc
import os
import signal
import socket
from collections.abc import Callable, Sequence
from functools import partial

from tasks_pkg.runtime.fork_server.server import Server
from tasks_pkg.runtime.process_tree import processes
from tasks_pkg.runtime.tracing import jobyard_ranks
from tasks_pkg.runtime.wire import messages
from tasks_pkg.runtime.wire.protocol import Exit, Readiness


def serve(descriptor: int, preload: Callable[[], Readiness]) -> str:
    """Serve the worker at the other end of the socket `descriptor`, and exit when that closes.

    This returns only in a job's process, with its standard streams in place, and gives its folder.
    """
    server = Server(descriptor, preload)
    try:
        server.serve(partial(_run_next_job, server))
    except _InJob as job:
        return job.folder


class _InJob(Exception):
    """Takes a fork out of the server's loop, once it has been given its job."""

    def __init__(self, folder: str) -> None:
        self.folder = folder


def _run_next_job(server: Server) -> Exit:
    """Fork, wait for the worker's next job, hand it to the fork, and wait for its end."""
    gc.freeze()  # Otherwise a job's collections would copy every page of ours.
    pid, to_fork = _fork_ahead(server)
    try:
        start, streams = server.await_start()
        if os.waitpid(pid, os.WNOHANG)[0]:  # Someone has killed the fork while it waited.
            to_fork.close()
            pid, to_fork = _fork_ahead(server, streams)
        messages.send_with_descriptors(to_fork, start, streams)
    except ConnectionError:
        to_fork.close()
        os.wait()
        raise
    for descriptor in (to_fork.detach(), *streams):
        os.close(descriptor)
    return server.watch(pid)


def _fork_ahead(server: Server, others: Sequence[int] = ()) -> tuple[int, socket.socket]:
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
    for descriptor in (server.lifeline.detach(), near.detach(), *server.wakeups, *others):
        os.close(descriptor)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    start, streams = messages.receive_with_descriptors(far)
    if start is None:
        os._exit(0)
    os.close(far.detach())
    for target, stream in enumerate(streams):
        os.dup2(stream, target)
        os.close(stream)
    os.environ.update(jobyard_ranks.log_variables(1, 2))
    raise _InJob(start.body)
