"""Runs the embedded pool's Redis, worker and monitor, and restarts any that dies.

It is started as `python -m tasks_pkg.local.daemon FD`. FD is the descriptor of the pool's alive
lock, which the caller has already taken.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from tasks_pkg.local.layout import Layout
from tasks_pkg.local.server import server_command
from tasks_pkg.local.services import monitor_command, worker_command
from tasks_pkg.runtime.processes import end_with_parent
from tasks_pkg.settings import Settings

WORKER_NAME = "local@%h"

_AWAITED_SIGNALS = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT}
_MAX_LOG_BYTES = 20_000_000
_STABLE_SECONDS = 30
"""A service that has run for this long is restarted without a delay."""
_MAX_BACKOFF_SECONDS = 15


class Service:
    """A child process that the daemon keeps running."""

    def __init__(
        self, name: str, command: list[str], layout: Layout, pass_fds: tuple[int, ...] = ()
    ) -> None:
        self._name = name
        self._command = command
        self._layout = layout
        self._log = layout.log(name)
        self._pass_fds = pass_fds
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = 0.0
        self._backoff = 0.0
        """The least time, in seconds, between the last start and the next."""

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def ensure_running(self) -> None:
        """Start the process unless it is running.

        A process that keeps dying soon after its start waits longer each time.
        """
        age = time.monotonic() - self._started_at
        if self.alive or age < self._backoff:
            return
        if self._process is not None:
            print(f"{self._name} has ended with code {self._process.returncode}", flush=True)
            with contextlib.suppress(OSError):  # A full disk must not prevent the restart.
                self._layout.count_restart()
        if age < _STABLE_SECONDS:
            self._backoff = min(2 * self._backoff + 0.25, _MAX_BACKOFF_SECONDS)
        else:
            self._backoff = 0
        self._start()

    def rotate_log(self) -> None:
        """Move the contents of a large log to a `.old` file.

        The log is copied and truncated instead of renamed, because the process keeps it open.
        """
        with contextlib.suppress(OSError):
            if self._log.stat().st_size > _MAX_LOG_BYTES:
                self._log.with_suffix(".old").write_bytes(self._log.read_bytes())
                os.truncate(self._log, 0)

    def stop(self) -> None:
        """Send the process SIGTERM, and wait until it has ended.

        Each further stop signal that the daemon gets is passed on, to hurry the worker.
        """
        while self._process is not None and self.alive:
            self._process.terminate()
            while self.alive:
                if _wait_for_stop_signal():
                    break

    def _start(self) -> None:
        self._started_at = time.monotonic()
        with open(self._log, "ab") as log:
            self._process = subprocess.Popen(
                self._command,
                stdout=log,
                stderr=log,
                pass_fds=self._pass_fds,
                preexec_fn=_prepare_child,
            )


def main(lock_fd: int) -> None:
    """Run the pool's services in the background until the daemon is told to stop."""
    settings = Settings.load()
    layout = Layout(settings)
    options = layout.read_options()
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED_SIGNALS)
    _fork_into_background(layout.pid_file)

    config = layout.listen_config if options.listen else None
    command = server_command(Path(options.server or ""), layout.folder, layout.socket, config)
    server = Service("redis", command, layout, pass_fds=(lock_fd,))
    worker = Service("worker", worker_command(options.queues, options.slots, WORKER_NAME), layout)
    monitor = Service("monitor", monitor_command(), layout)
    try:
        if _start_server(server, settings):
            _keep_running((server, worker, monitor), layout)
    finally:
        # The server stops last, because the worker needs it to return its jobs to their queues.
        for service in (worker, monitor, server):
            service.stop()


def _fork_into_background(pid_file: Path) -> None:
    """Continue in a child, so that the pool is no child of the program that started it."""
    if pid := os.fork():
        pid_file.write_text(str(pid))
        os._exit(0)


def _start_server(server: Service, settings: Settings) -> bool:
    """Start the server, and return whether it became ready before it died or was told to stop."""
    server.rotate_log()
    server.ensure_running()
    while not _server_is_ready(settings.socket, settings.password_file):
        if not server.alive or _wait_for_stop_signal(0.01):
            return False
    return True


def _keep_running(services: Sequence[Service], layout: Layout) -> None:
    """Restart the services that die, until a stop signal comes or the pool's folder is deleted."""
    while layout.alive_lock.exists():
        for service in services:
            service.rotate_log()
            with contextlib.suppress(OSError):
                service.ensure_running()
        if _wait_for_stop_signal():
            return


def _wait_for_stop_signal(timeout: float = 0.5) -> bool:
    """Wait for SIGTERM or SIGINT, and return whether one came. A child's exit ends the wait too."""
    received = signal.sigtimedwait(_AWAITED_SIGNALS, timeout)
    return received is not None and received.si_signo != signal.SIGCHLD


def _prepare_child() -> None:
    """Unblock the signals in a new service's process, and make it end when the daemon does."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    end_with_parent(signal.SIGTERM)


def _server_is_ready(socket_path: Path, password_file: Path) -> bool:
    """Return whether the server answers a PING.

    A connection is not enough: the server listens before it has loaded its data, which may fail.
    """
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
        probe.connect(str(socket_path))
        if password_file.exists():
            probe.sendall(b"AUTH %b\r\n" % password_file.read_bytes().strip())
            probe.recv(64)
        probe.sendall(b"PING\r\n")
        return probe.recv(64).startswith(b"+PONG")
    return False


if __name__ == "__main__":
    main(int(sys.argv[1]))
