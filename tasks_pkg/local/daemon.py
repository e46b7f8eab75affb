"""The steward: runs the embedded pool's processes, and restarts any that dies.

`python -m tasks_pkg.local.daemon FD` is given the descriptor of the pool's lock, already taken.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from tasks_pkg.local.layout import DIED, Layout
from tasks_pkg.local.server import server_command
from tasks_pkg.local.services import monitor_command, worker_command
from tasks_pkg.runtime.processes import end_with_parent
from tasks_pkg.settings import Settings

WORKER_NAME = "local@%h"

_AWAITED_SIGNALS = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT}
_MAX_LOG_BYTES = 20_000_000


class Service:
    def __init__(self, command: list[str], log: Path, keep_open: tuple[int, ...] = ()) -> None:
        self._command = command
        self._log = log
        self._keep_open = keep_open
        self._process: subprocess.Popen[bytes] | None = None
        self._started = self._pause = 0.0

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def ensure_running(self) -> None:
        """Start it unless it runs. One that keeps dying young waits longer each time."""
        with contextlib.suppress(OSError):
            if self._log.stat().st_size > _MAX_LOG_BYTES:
                self._log.with_suffix(".old").write_bytes(self._log.read_bytes())
                os.truncate(self._log, 0)
        age = time.monotonic() - self._started
        if self.alive or age < self._pause:
            return
        if self._process:
            print(f"{self._log.stem} {DIED} with code {self._process.returncode}", flush=True)
        self._pause = min(2 * self._pause + 0.25, 15) if age < 30 else 0
        self._started = time.monotonic()
        with open(self._log, "ab") as log:
            self._process = subprocess.Popen(
                self._command, stdout=log, stderr=log, pass_fds=self._keep_open, preexec_fn=_prepare_child
            )

    def stop(self) -> None:
        """Each further SIGTERM to the steward is passed on, to hurry the worker."""
        while self._process and self.alive:
            self._process.terminate()
            while self.alive and not _wait_for_stop_signal():
                pass


def main(lock: int) -> None:
    layout = Layout(settings := Settings.load())
    plan = layout.read_options()
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED_SIGNALS)
    # Forked once more, so that the pool is no child of the program that happened to start it.
    if pid := os.fork():
        layout.pid_file.write_text(str(pid))
        os._exit(0)

    config = layout.listen_config if plan.listen else None
    command = server_command(Path(plan.server or ""), layout.folder, layout.socket, config)
    server = Service(command, layout.log("redis"), (lock,))
    worker = Service(worker_command(plan.queues, plan.slots, WORKER_NAME), layout.log("worker"))
    monitor = Service(monitor_command(), layout.log("monitor"))
    try:
        server.ensure_running()
        while not _server_is_ready(layout.socket, settings.password_file):
            if not server.alive or _wait_for_stop_signal(0.01):
                return
        while layout.alive_lock.exists():  # A pool whose home was deleted has nothing left to serve.
            for service in (server, worker, monitor):
                with contextlib.suppress(OSError):
                    service.ensure_running()
            if _wait_for_stop_signal():
                return
    finally:
        # The worker needs the server to hand its jobs back.
        for service in (worker, monitor, server):
            service.stop()


def _wait_for_stop_signal(timeout: float = 0.5) -> bool:
    received = signal.sigtimedwait(_AWAITED_SIGNALS, timeout)
    return received is not None and received.si_signo != signal.SIGCHLD


def _prepare_child() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    end_with_parent(signal.SIGTERM)


def _server_is_ready(path: Path, password_file: Path) -> bool:
    """A server listens before it has loaded its data, which may yet fail."""
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
        probe.connect(str(path))
        if password_file.exists():
            probe.sendall(b"AUTH %b\r\n" % password_file.read_bytes().strip())
            probe.recv(64)
        probe.sendall(b"PING\r\n")
        return probe.recv(64).startswith(b"+PONG")
    return False


if __name__ == "__main__":
    main(int(sys.argv[1]))
