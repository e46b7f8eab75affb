"""Finds out what the embedded pool is doing, for those who wait for it to start or to stop."""

from tasks_pkg.local.control.daemon_handle import DaemonHandle
from tasks_pkg.local.diagnosis import other_host
from tasks_pkg.local.layout import Layout
from tasks_pkg.local.server.persistence import read_loading
from tasks_pkg.model.errors import JobyardError, PoolUnreachable
from tasks_pkg.model.values.units import counted
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store


class Activity:
    """Asks the pool's server and looks at its processes. No method waits out an outage."""

    def __init__(self, settings: Settings, layout: Layout, daemon: DaemonHandle) -> None:
        self._settings = settings
        self._layout = layout
        self._daemon = daemon

    @property
    def _store(self) -> Store:
        """It is made for each use, because a start may add or remove the pool's password."""
        return Store.of(self._settings).without_retries()

    def server_answers(self) -> bool:
        try:
            self._store.client.check()
        except PoolUnreachable:
            return False
        return True

    def server_is_loading(self) -> bool:
        return read_loading(self._store) is not None

    def services_are_running(self) -> bool:
        """Return whether the pool has a monitor, and a worker that this daemon started.

        Not any worker counts, because one from before a crash may still be listed.
        """
        try:
            workers, has_monitor = self._store.workers.read()
        except PoolUnreachable:
            return False
        pids = {worker.pid for worker in workers}
        return has_monitor and not pids.isdisjoint(self._daemon.children())

    def describe_server(self) -> str:
        """Say why the server does not answer yet."""
        if loading := read_loading(self._store):
            return f"The pool's Redis is loading its data: {loading}."
        troubles = " ".join(trouble.text for trouble in self._layout.read_troubles())
        hint = troubles or f"Its log is {self._layout.log('redis')}."
        return f"Waiting for the pool's Redis to answer. {hint}"

    def describe_other_command(self) -> str:
        """Say what the holder of the lock on starts and stops may be doing."""
        if self.server_is_loading():
            return self.describe_server()
        where = f", perhaps on {host}," if (host := other_host(self._layout)) else ""
        return (
            f"Waiting for another command{where} that is starting or stopping the pool in "
            f"{self._layout.folder}."
        )

    def describe_stop(self, *, now: bool) -> str:
        """Say what the daemon is waiting for while it stops the pool."""
        children = self._daemon.children()
        try:
            workers = self._store.workers.read().workers
        except JobyardError:
            workers = []
        jobs = [job for worker in workers if worker.pid in children for job in worker.jobs]
        if not jobs:
            pids = ", ".join(map(str, children)) or self._daemon.pid()
            return f"Waiting for the pool's processes to end: {pids}. See {self._layout.folder}."
        named = ", ".join(jobs[:5]) + (", ..." if len(jobs) > 5 else "")
        text = f"Waiting for {counted(len(jobs), 'job')} to stop and have files saved: {named}."
        return text if now else f"{text} Ctrl-C and `jobyard down --now` cut the grace short."
