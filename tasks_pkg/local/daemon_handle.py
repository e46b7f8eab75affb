"""Starts, finds and signals the embedded pool's daemon, from another process."""

import contextlib
import os
import signal
import subprocess
import sys

from tasks_pkg.local.layout import Layout
from tasks_pkg.local.services import NEUTRAL_FOLDER, service_env
from tasks_pkg.runtime import processes
from tasks_pkg.settings import Settings

_DAEMON = "tasks_pkg.local.daemon"
_RELEASED_DAEMON = "tasks_pkg.local.steward"
"""The daemon's module in Jobyard 0.1, whose pool may still be running."""


class DaemonHandle:
    """The daemon of the pool in a folder, whether or not it runs."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def spawn(self, settings: Settings, alive_lock: int) -> None:
        """Start the daemon, which inherits the lock, and wait until it is in the background."""
        self._layout.reset_restart_count()
        with open(self._layout.daemon_log, "wb") as log:
            subprocess.run(
                [sys.executable, "-P", "-m", _DAEMON, str(alive_lock)],
                env=service_env(settings),
                cwd=NEUTRAL_FOLDER,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[alive_lock],
                start_new_session=True,
                check=False,
            )

    def pid(self) -> int | None:
        """Return the daemon's process id, or None if it does not run.

        The recorded id may have been reused. It counts only if that process runs the daemon's
        module and has this pool's alive lock open.
        """
        with contextlib.suppress(OSError, ValueError):
            pid = int(self._layout.pid_file.read_text())
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                argv = os.fsdecode(file.read()).rstrip("\0").split("\0")
            *_, module, lock_fd = argv
            is_daemon = module in (_DAEMON, _RELEASED_DAEMON)
            if is_daemon and self._layout.alive_lock.samefile(f"/proc/{pid}/fd/{lock_fd}"):
                return pid
        return None

    def terminate(self) -> None:
        """Tell the daemon to stop the pool. Any paused process is woken, so that it can obey."""
        if pid := self.pid():
            processes.send([pid], signal.SIGTERM)
            processes.send([pid, *processes.descendants(pid)], signal.SIGCONT)
