"""Starts and stops the embedded pool."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import BinaryIO

from msgspec import structs

from tasks_pkg.local.layout import DIED, Layout
from tasks_pkg.local.listening import (
    Endpoint,
    bind_address,
    ensure_password,
    parse_endpoint,
    write_private,
)
from tasks_pkg.local.locks import locked, try_lock
from tasks_pkg.local.server import find_server
from tasks_pkg.local.services import NEUTRAL_FOLDER, service_env
from tasks_pkg.model.errors import InvalidInput, PoolUnreachable
from tasks_pkg.model.values.text import printable
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store

_DAEMON = "tasks_pkg.local.daemon"
_RELEASED_DAEMON = "tasks_pkg.local.steward"
"""The daemon's module in Jobyard 0.1, whose pool may still be running."""
_START_TIMEOUT = 60


class EmbeddedPool:
    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        self._settings = dataclasses.replace(settings, url=None)
        self._layout = Layout(settings)
        self._say = say

    @property
    def listens(self) -> Endpoint | None:
        return self._layout.read_options().listen

    @property
    def settings(self) -> Settings:
        """Other machines could not reach its folder of files, so an open pool uses Redis."""
        if self._settings.files or self.listens:
            return self._settings
        return dataclasses.replace(self._settings, files=str(self._settings.home / "files"))

    @property
    def _store(self) -> Store:
        return Store.of(self._settings).without_retries()

    def start(
        self, queues: Sequence[str] = (), slots: int | None = None, listen: str | None = None
    ) -> bool:
        """Make sure that it is up, and say whether this call started it.

        Queues, slots and where it listens are remembered for later starts.
        """
        layout = self._layout
        layout.create()
        with locked(layout.start_stop_lock):
            last = layout.read_options()
            plan = structs.replace(
                last,
                queues=tuple(queues) or last.queues,
                slots=slots or last.slots,
                listen=last.listen if listen is None else parse_endpoint(listen),
            )
            lock = self._lock_unless_up()
            if lock is None:
                if plan != last:
                    raise InvalidInput(
                        "The pool is up with other settings. Run `jobyard down` first. "
                        "For more queues or slots alone, `jobyard worker` will do."
                    )
                return False
            with lock:
                if not (plan.server and os.access(plan.server, os.X_OK)):
                    server = find_server(self.settings.home / "server", self._say)
                    plan = structs.replace(plan, server=str(server))
                self._configure_listening(plan.listen)
                layout.write_options(plan)
                self._spawn(lock)
            self._await_services()
            return True

    def stop(self, *, now: bool = False) -> bool:
        """Stop it once its jobs are handed back, and say whether it was up."""
        if not self._layout.alive_lock.exists():
            return False
        with locked(self._layout.start_stop_lock):
            if not self._is_locked():
                return False
            self._signal_daemon()
            while self._is_locked():
                time.sleep(0.5 if now else 0.02)
                if now:
                    self._signal_daemon()
            return True

    def is_up(self) -> bool:
        return self._layout.alive_lock.exists() and self._is_locked()

    def _configure_listening(self, endpoint: Endpoint | None) -> None:
        if endpoint is None:
            for path in (self._settings.password_file, self._layout.listen_config):
                path.unlink(missing_ok=True)
            return
        address = bind_address(endpoint)
        password = json.dumps(ensure_password(self._settings.password_file))
        write_private(
            self._layout.listen_config, f"bind {address}\nport {endpoint[1]}\nrequirepass {password}\n"
        )

    def _lock_unless_up(self) -> BinaryIO | None:
        """A pool that is locked but silent is restarting, or on its way down."""
        deadline = time.monotonic() + _START_TIMEOUT
        while (lock := try_lock(self._layout.alive_lock)) is None:
            with contextlib.suppress(PoolUnreachable):
                if self._daemon_pid():
                    self._store.client.check()
                    return None
            if time.monotonic() > deadline:
                raise PoolUnreachable(
                    f"The pool in {self._layout.folder} is in use but does not answer. If another "
                    "machine shares this folder, give each its own JOBYARD_HOME."
                    + self._log_tails()
                )
            time.sleep(0.05)
        return lock

    def _spawn(self, lock: BinaryIO) -> None:
        with open(self._layout.log("steward"), "wb") as log:
            subprocess.run(
                [sys.executable, "-P", "-m", _DAEMON, str(lock.fileno())],
                env=service_env(self.settings),
                cwd=NEUTRAL_FOLDER,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                check=False,
            )

    def _await_services(self) -> None:
        import psutil

        deadline, store = time.monotonic() + _START_TIMEOUT, self._store
        while time.monotonic() < deadline and self._is_locked():
            with contextlib.suppress(PoolUnreachable, psutil.Error):
                workers, monitored = store.workers.read()
                # A worker from before a crash may still be listed.
                ours = {child.pid for child in psutil.Process(self._daemon_pid()).children()}
                if monitored and any(worker.pid in ours for worker in workers):
                    return
            if self._layout.log("steward").read_text(errors="replace").count(DIED) >= 3:
                break
            time.sleep(0.02)
        self._signal_daemon()
        raise PoolUnreachable(
            f"The pool in {self._layout.folder} did not start.{self._log_tails()}"
        )

    def _is_locked(self) -> bool:
        if lock := try_lock(self._layout.alive_lock):
            lock.close()
        return lock is None

    def _daemon_pid(self) -> int | None:
        """Only if that id is still our steward's: the one that has our lock open."""
        with contextlib.suppress(OSError, ValueError):
            pid = int(self._layout.pid_file.read_text())
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                *_, module, descriptor = os.fsdecode(file.read()).rstrip("\0").split("\0")
            if module in (_DAEMON, _RELEASED_DAEMON) and self._layout.alive_lock.samefile(
                f"/proc/{pid}/fd/{descriptor}"
            ):
                return pid
        return None

    def _signal_daemon(self) -> None:
        if pid := self._daemon_pid():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)

    def _log_tails(self) -> str:
        said = ""
        for service in ("steward", "redis", "worker", "monitor"):
            log = self._layout.log(service)
            if log.exists() and (lines := log.read_text(errors="replace").splitlines()[-4:]):
                said += f"\n{log} ends:\n  " + "\n  ".join(lines)
        return printable(said)
