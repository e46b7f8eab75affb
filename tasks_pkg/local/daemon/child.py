"""Starts, restarts and stops one of the daemon's child processes."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence

from tasks_pkg.local.diagnosis import disk_problem
from tasks_pkg.local.layout import Layout, Trouble
from tasks_pkg.local.own_files import rotate_log
from tasks_pkg.local.stop_signals import StopSignals
from tasks_pkg.runtime.process_tree.processes import end_with_parent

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
        self.trouble: Trouble | None = None
        """Why its program could not be run at the last try, if it could not."""

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int | None:
        """The id of its process, while that runs."""
        return self._process.pid if self._process and self.alive else None

    def terminate(self) -> None:
        """Tell the process to end. `ensure_running` would then start another."""
        if self._process:
            self._process.terminate()

    def ensure_running(self) -> None:
        """Start the process unless it is running.

        A process that keeps dying soon after its start waits longer each time. None is started
        on a full disk, where the server would load all its data only to exit at its first write.
        """
        age = time.monotonic() - self._started_at
        if self.alive or age < self._backoff or disk_problem(self._layout):
            return
        if self._process is not None:
            write_to_log(f"{self._name} has ended with code {self._process.returncode}")
        if self._process is not None or self.trouble:
            with contextlib.suppress(OSError):  # A full disk must not prevent the restart.
                self._layout.count_restart()
        if age < _STABLE_SECONDS:
            self._backoff = min(2 * self._backoff + 0.25, _MAX_BACKOFF_SECONDS)
        else:
            self._backoff = 0
        try:
            self._start()
        except OSError as error:
            self._process = None
            self.trouble = Trouble(
                f"The pool cannot start its {self._name}: {error}. Put that right, or run "
                "`jobyard down` and then `jobyard up`."
            )
        else:
            self.trouble = None

    def rotate_log(self) -> None:
        rotate_log(self._log)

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


def stop_together(services: Sequence[Service], signals: StopSignals) -> None:
    """Send some services SIGTERM, and wait until they have ended.

    Each further stop signal that the daemon gets is passed on, to hurry the workers.
    """
    should_signal = True
    while any(service.alive for service in services):
        if should_signal:
            for service in services:
                service.terminate()
        should_signal = signals.wait()


def write_to_log(line: str) -> None:
    """Add a line to the daemon's own log, unless its disk is full."""
    with contextlib.suppress(OSError):
        os.write(sys.stdout.fileno(), os.fsencode(f"{line}\n"))


def _prepare_child() -> None:
    """Make a new service's process end when the daemon does."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    end_with_parent(signal.SIGTERM)
