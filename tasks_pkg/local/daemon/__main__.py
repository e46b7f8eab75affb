"""Runs the embedded pool's Redis, worker and monitor, and restarts any that dies.

It is started as `python -m tasks_pkg.local.daemon FD`. FD is the descriptor of the pool's alive
lock, which the caller has already taken.
"""

import contextlib
import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from tasks_pkg.local.daemon.child import Service, write_to_log
from tasks_pkg.local.daemon.refreshing import Refresher
from tasks_pkg.local.layout import Layout, Trouble
from tasks_pkg.local.server.persistence import Compactor
from tasks_pkg.local.server.program import server_command
from tasks_pkg.local.services import monitor_command, worker_command
from tasks_pkg.local.stop_signals import StopSignals
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.scripting.bundle import read_all_lua

WORKER_NAME = "local@%h"


def main(lock_fd: int) -> None:
    """Run the pool's services in the background until the daemon is told to stop."""
    settings = Settings.load()
    layout = Layout(settings)
    options = layout.read_options()
    signals = StopSignals()
    _fork_into_background(layout.pid_file)

    config = layout.listen_config if options.listen else None
    command = server_command(Path(options.server or ""), layout.folder, layout.socket, config)
    server = Service("redis", command, layout, pass_fds=(lock_fd,))
    worker = Service("worker", worker_command(options.queues, options.slots, WORKER_NAME), layout)
    monitor = Service("monitor", monitor_command(), layout)
    store = Store.of(settings).without_retries()
    compactor = Compactor(store, layout.folder)
    refresher = Refresher(store, worker, monitor)
    read_all_lua()
    try:
        if _start_server(server, settings, signals):
            _keep_running((server, worker, monitor), compactor, refresher, layout, signals)
        else:
            _report(layout, [server.trouble])
    finally:
        # The server stops last, because the worker needs it to return its jobs to their queues.
        for service in (worker, monitor, server):
            service.stop(signals)


def _fork_into_background(pid_file: Path) -> None:
    """Continue in a child, so that the pool is no child of the program that started it."""
    if pid := os.fork():
        pid_file.write_text(str(pid))
        os._exit(0)


def _start_server(server: Service, settings: Settings, signals: StopSignals) -> bool:
    """Start the server, and return whether it became ready before it died or was told to stop."""
    server.rotate_log()
    server.ensure_running()
    while not _server_is_ready(settings.socket, settings.password_file):
        if not server.alive or signals.wait(0.01):
            return False
    return True


def _keep_running(
    services: Sequence[Service],
    compactor: Compactor,
    refresher: Refresher,
    layout: Layout,
    signals: StopSignals,
) -> None:
    """Restart the services that die, until a stop signal comes or the pool's folder is deleted."""
    while layout.alive_lock.exists():
        for service in services:
            service.rotate_log()
            service.ensure_running()
        compactor.step()
        refresher.step()
        _report(layout, [refresher.trouble, *(service.trouble for service in services)])
        if signals.wait():
            return


def _report(layout: Layout, found: Sequence[Trouble | None]) -> None:
    """Leave the troubles where commands read them, and add the new ones to the daemon's log."""
    troubles = [trouble for trouble in found if trouble]
    with contextlib.suppress(OSError):  # The disk may be full. The next turn tries again.
        if troubles != (known := layout.read_troubles()):
            layout.write_troubles(troubles)
            for trouble in troubles:
                if trouble not in known:
                    write_to_log(trouble.text)


def _server_is_ready(socket_path: Path, password_file: Path) -> bool:
    """Return whether the server answers a PING.

    A connection is not enough: the server listens before it has loaded its data, which may fail.
    """
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
        probe.settimeout(1)
        probe.connect(str(socket_path))
        if password_file.exists():
            probe.sendall(b"AUTH %b\r\n" % password_file.read_bytes().strip())
            probe.recv(64)
        probe.sendall(b"PING\r\n")
        return probe.recv(64).startswith(b"+PONG")
    return False


if __name__ == "__main__":
    main(int(sys.argv[1]))
