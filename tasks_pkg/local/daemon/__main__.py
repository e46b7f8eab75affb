"""Runs the embedded pool's Redis, worker, monitor and HTTP server, and restarts any that dies.

It is started as `python -m tasks_pkg.local.daemon FD`. FD is the descriptor of the pool's alive
lock, which the caller has already taken.
"""

import contextlib
import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from tasks_pkg.local.daemon.child import Service, stop_together, write_to_log
from tasks_pkg.local.daemon.http_sockets import HttpSockets
from tasks_pkg.local.daemon.refreshing import Refresher
from tasks_pkg.local.layout import Layout, Trouble
from tasks_pkg.local.nodes.records import NodeRecords
from tasks_pkg.local.server.persistence import Compactor
from tasks_pkg.local.server.program import server_command
from tasks_pkg.local.services import http_command, links_command, monitor_command, worker_command
from tasks_pkg.local.stop_signals import StopSignals
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.scripting.bundle import read_all_lua

WORKER_NAME = "local@%h"


class Daemon:
    """The pool's services, and the chores that go with them."""

    def __init__(self, settings: Settings, lock_fd: int, signals: StopSignals) -> None:
        self._settings = settings
        self._signals = signals
        self._layout = layout = Layout(settings)
        options = layout.read_options()
        config = layout.listen_config if options.listen else None
        command = server_command(Path(options.server or ""), layout.folder, layout.socket, config)
        self._server = Service("redis", command, layout, pass_fds=(lock_fd,))
        command = worker_command(options.queues, options.slots, WORKER_NAME)
        self._worker = Service("worker", command, layout)
        self._monitor = Service("monitor", monitor_command(), layout)
        self._sockets = HttpSockets(settings, options.listen)
        descriptors = self._sockets.descriptors
        self._http = Service("http", http_command(descriptors), layout, pass_fds=descriptors)
        self._links = Service("links", links_command(), layout)
        self._nodes = NodeRecords(layout)
        self._store = Store.of(settings).without_retries()
        self._compactor = Compactor(self._store, layout.folder)
        self._refresher = Refresher(
            self._store, self._worker, [self._monitor, self._http, self._links]
        )

    def run(self) -> None:
        """Run the services until a stop signal comes or the pool's folder is deleted."""
        try:
            if not _start_server(self._server, self._settings, self._signals):
                _report(self._layout, [self._server.trouble])
                return
            while self._layout.alive_lock.exists():
                self._step()
                if self._signals.wait():
                    return
        finally:
            # The servers stop last, because workers need them to return their jobs to the queues.
            stop_together([self._worker, self._links], self._signals)
            stop_together([self._monitor, self._http], self._signals)
            stop_together([self._server], self._signals)

    def _step(self) -> None:
        self._sockets.announce(self._store)
        services = [self._server, self._worker, self._monitor]
        if self._sockets.is_announced:
            services.append(self._http)
        if self._nodes.exist():
            services.append(self._links)
        for service in services:
            service.rotate_log()
            service.ensure_running()
        self._compactor.step()
        self._refresher.step()
        troubles = [self._refresher.trouble, self._sockets.trouble]
        _report(self._layout, troubles + [service.trouble for service in services])


def main(lock_fd: int) -> None:
    """Run the pool's services in the background until the daemon is told to stop."""
    settings = Settings.load()
    signals = StopSignals()
    _fork_into_background(Layout(settings).pid_file)
    read_all_lua()
    Daemon(settings, lock_fd, signals).run()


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
