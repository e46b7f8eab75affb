"""Restarts the pool's services when the installation that they run from is replaced."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence

import tasks_pkg
from tasks_pkg.local.daemon.child import Service
from tasks_pkg.local.layout import Trouble
from tasks_pkg.local.services import trial_command
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.text import last_line, one_line
from tasks_pkg.store import Store

_TRIAL_TIMEOUT = 30
_MOST_SECONDS_BETWEEN_TRIALS = 15


class _Installation:
    """Notices when the folder of this Python, or that of Jobyard, is deleted or replaced.

    Installing another package does not count, and neither does editing Jobyard's source.
    """

    def __init__(self) -> None:
        self._folders = [os.path.dirname(path) for path in (sys.executable, tasks_pkg.__file__)]
        self._open_folders: list[int] = []
        """While a folder is open, a new one cannot get its inode number."""
        self._inodes: list[int | None] = []
        self.has_changed()

    def has_changed(self) -> bool:
        """Return whether either folder has changed since the last call."""
        last_open, last_inodes = self._open_folders, self._inodes
        self._open_folders, self._inodes = [], []
        for folder in self._folders:
            try:
                self._open_folders.append(descriptor := os.open(folder, os.O_PATH))
                self._inodes.append(os.fstat(descriptor).st_ino)
            except OSError:
                self._inodes.append(None)
        for descriptor in last_open:
            os.close(descriptor)
        return self._inodes != last_inodes


class Refresher:
    """Moves the services to a new installation, once that works and no job would be interrupted.

    A worker starts its jobs from Jobyard's files, which must be of its own version.
    """

    def __init__(self, store: Store, worker: Service, others: Sequence[Service]) -> None:
        """`others` are the services that can be restarted at any time."""
        self._store = store
        self._worker = worker
        self._others = others
        self._installation = _Installation()
        self._outdated: dict[Service, int] = {}
        """The services that were running when the installation changed, with their process ids."""
        self._fault: str | None = None
        """Why the installation cannot be used, until a trial shows that it can."""
        self._trial_at = 0.0
        self._seconds_between_trials = 0.0
        self._drained_pid: int | None = None

    @property
    def trouble(self) -> Trouble | None:
        if self._fault:
            return Trouble(
                f"The pool was started from {sys.prefix}, which has been deleted or changed "
                f"({self._fault}). Running jobs go on. Install Jobyard there again, or run "
                "`jobyard down` and then `jobyard up` from another environment."
            )
        if self._worker in self._outdated:
            return Trouble(
                f"The installation in {sys.prefix} has been replaced. The worker finishes its "
                "jobs and then restarts. `jobyard down` and `jobyard up` do not wait for them.",
                needs_user=False,
            )
        return None

    def step(self) -> None:
        """Look at the installation, and do whatever a change of it allows now."""
        if self._installation.has_changed():
            services = (self._worker, *self._others)
            self._outdated = {service: pid for service in services if (pid := service.pid)}
            self._seconds_between_trials = 0
            self._try_installation()
        elif self._fault and time.monotonic() > self._trial_at:
            self._try_installation()
        self._outdated = {
            service: pid for service, pid in self._outdated.items() if service.pid == pid
        }
        if self._fault:
            return
        if self._worker in self._outdated and self._drain_worker():
            self._restart(self._worker)
        for service in self._outdated.keys() & self._others:
            self._restart(service)

    def _try_installation(self) -> None:
        self._fault = _find_fault()
        self._seconds_between_trials = min(
            self._seconds_between_trials + 1, _MOST_SECONDS_BETWEEN_TRIALS
        )
        self._trial_at = time.monotonic() + self._seconds_between_trials

    def _drain_worker(self) -> bool:
        """Drain the worker, and return whether it has no job left.

        It is told only once, so that `jobyard drain --undo` has the last word.
        """
        with contextlib.suppress(JobyardError):
            for listed in self._store.workers.read().workers:
                if listed.pid != self._worker.pid or listed.host != socket.gethostname():
                    continue
                if self._drained_pid == listed.pid:
                    return not listed.jobs
                self._store.workers.drain(listed.id, True)
                self._drained_pid = listed.pid
        return False

    def _restart(self, service: Service) -> None:
        del self._outdated[service]
        service.terminate()


def _find_fault() -> str | None:
    """Return why the services could not start from the installation as it is now, or None."""
    try:
        subprocess.run(trial_command(), capture_output=True, timeout=_TRIAL_TIMEOUT, check=True)
    except subprocess.CalledProcessError as error:
        return one_line(last_line(error.stderr), 300) or f"its Python exits with {error.returncode}"
    except subprocess.TimeoutExpired:
        return "its Python does not finish importing Jobyard"
    except OSError as error:
        return f"{sys.executable}: {error.strerror}"
    return None
