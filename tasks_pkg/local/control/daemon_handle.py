"""Starts, finds and signals the embedded pool's daemon, from another process."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping

from tasks_pkg.files.locks import is_locked
from tasks_pkg.local.control.scope import own_scope_prefix
from tasks_pkg.local.diagnosis import describe_absent_daemon, other_host
from tasks_pkg.local.layout import Layout
from tasks_pkg.local.services import NEUTRAL_FOLDER
from tasks_pkg.local.waiting import Wait
from tasks_pkg.model.errors import PoolUnreachable
from tasks_pkg.runtime.process_tree import processes

_DAEMON = "tasks_pkg.local.daemon"
_RELEASED_DAEMON = "tasks_pkg.local.steward"
"""The daemon's module in Jobyard 0.1, whose pool may still be running."""
_SECONDS_TO_BLAME_OTHER_HOST = 1
"""Whoever only tests the lock holds it for an instant too."""
_SECONDS_TO_BLAME_UNKNOWN_HOST = 5
_SECONDS_FOR_SERVER_TO_EXIT = 60


class DaemonHandle:
    """The daemon of the pool in a folder, whether or not it runs."""

    def __init__(self, layout: Layout, say: Callable[[str], None]) -> None:
        self._layout = layout
        self._say = say

    def spawn(self, env: Mapping[str, str], alive_lock: int) -> None:
        """Start the daemon, which inherits the lock, and wait until it is in the background."""
        self._layout.forget_last_daemon()
        with open(self._layout.daemon_log, "wb") as log:
            process = subprocess.Popen(
                [
                    *own_scope_prefix(alive_lock),
                    sys.executable,
                    "-P",
                    "-m",
                    _DAEMON,
                    str(alive_lock),
                ],
                env=env,
                cwd=NEUTRAL_FOLDER,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[alive_lock],
                start_new_session=True,
            )
        wait = Wait(self._say)
        while process.poll() is None:
            wait.pause(lambda: f"Waiting for {sys.executable} to start the pool's daemon.")

    def runs_here(self) -> bool:
        """Return whether the pool is up on this machine. Raise if it is up somewhere else.

        The server of a daemon that was killed holds the lock until it has exited, so this may wait.
        """
        wait = Wait(self._say)
        while is_locked(self._layout.alive_lock):
            if self.pid() is not None:
                return True
            if wait.seconds > self._patience_without_daemon():
                raise PoolUnreachable(describe_absent_daemon(self._layout))
            wait.pause(lambda: f"Waiting for whatever holds {self._layout.alive_lock} to end.")
        return False

    def children(self) -> list[int]:
        """Return the process ids of the services that the daemon runs."""
        pid = self.pid()
        return processes.children_by_parent().get(pid, []) if pid else []

    def pid(self) -> int | None:
        """Return the daemon's process id, or None if it does not run.

        The recorded id may have been reused. It counts only if that process runs the daemon's
        module and has this pool's alive lock open.
        """
        with contextlib.suppress(OSError, ValueError):
            pid = int(self._layout.pid_file.read_text())
            *_, module, lock_fd = _command_line(pid)
            is_daemon = module in (_DAEMON, _RELEASED_DAEMON)
            if is_daemon and self._layout.alive_lock.samefile(f"/proc/{pid}/fd/{lock_fd}"):
                return pid
        return None

    def has_lost_its_files(self) -> bool:
        """Return whether it is of Jobyard 0.1, and its files have been replaced with ours."""
        with contextlib.suppress(OSError, ValueError):
            if pid := self.pid():
                python, *_, module, _ = _command_line(pid)
                is_our_python = os.path.dirname(python) == os.path.dirname(sys.executable)
                return module == _RELEASED_DAEMON and is_our_python
        return False

    def terminate(self) -> None:
        """Tell the daemon to stop the pool. Any paused process is woken, so that it can obey."""
        if pid := self.pid():
            processes.send([pid], signal.SIGTERM)
            processes.send([pid, *processes.descendants(pid)], signal.SIGCONT)

    def _patience_without_daemon(self) -> float:
        if other_host(self._layout):
            return _SECONDS_TO_BLAME_OTHER_HOST
        if self._layout.read_host() is None:
            return _SECONDS_TO_BLAME_UNKNOWN_HOST
        return _SECONDS_FOR_SERVER_TO_EXIT


def _command_line(pid: int) -> list[str]:
    with open(f"/proc/{pid}/cmdline", "rb") as file:
        return os.fsdecode(file.read()).rstrip("\0").split("\0")
