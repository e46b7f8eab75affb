"""Starts and stops the embedded pool."""

import dataclasses
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager

from msgspec import structs

from tasks_pkg.files.locks import is_locked, try_lock
from tasks_pkg.local.control.activity import Activity
from tasks_pkg.local.control.daemon_handle import DaemonHandle
from tasks_pkg.local.diagnosis import describe_failed_start, describe_silence, disk_problem
from tasks_pkg.local.layout import Layout, StartOptions, Trouble
from tasks_pkg.local.listening import (
    Endpoint,
    bind_address,
    parse_endpoint,
)
from tasks_pkg.local.own_files import ensure_password, write_private
from tasks_pkg.local.server.program import find_server
from tasks_pkg.local.server.repair import trim_zeros
from tasks_pkg.local.services import launcher_script, service_env
from tasks_pkg.local.waiting import Wait
from tasks_pkg.model.errors import InvalidInput, PoolUnreachable
from tasks_pkg.settings import Settings

_START_TIMEOUT = 60
"""The time in which the server loads its data does not count, as a new start would repeat it."""
_RESTARTS_TO_GIVE_UP = 3
"""A start has failed once the daemon has had to restart its services this often."""
_NEEDS_RESTART = (
    "The pool may stall or fail jobs, because Jobyard was upgraded while it was up. "
    "Run `jobyard down`, and then `jobyard up`."
)


class EmbeddedPool:
    """The pool that runs on this machine, seen from a process that starts or stops it."""

    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        self._settings = dataclasses.replace(settings, url=None)
        self._layout = Layout(settings)
        self._daemon = DaemonHandle(self._layout, say)
        self._activity = Activity(self._settings, self._layout, self._daemon)
        self._say = say

    @property
    def endpoint(self) -> Endpoint | None:
        """The address at which other machines can reach the pool, if it is open to them."""
        return self._layout.read_options().listen

    @property
    def settings(self) -> Settings:
        """The settings with which to use this pool.

        Unless a file store is set, job files go to a folder in the home, which the pool serves.
        """
        if self._settings.files:
            return self._settings
        return dataclasses.replace(self._settings, files=str(self._settings.home / "files"))

    def start(
        self, queues: Sequence[str] = (), slots: int | None = None, listen: str | None = None
    ) -> bool:
        """Start the pool unless it is up, and return whether this call started it.

        `queues`, `slots` and `listen` are remembered for later starts.
        """
        self._layout.create()
        with self._take_turn():
            last = self._layout.read_options()
            options = structs.replace(
                last,
                queues=tuple(queues) or last.queues,
                slots=slots or last.slots,
                listen=last.listen if listen is None else parse_endpoint(listen),
            )
            alive_lock = self._lock_unless_up()
            if alive_lock is None:
                if options != last:
                    raise InvalidInput(
                        "The pool is up with other settings. Run `jobyard down` first. "
                        "If you only need more queues or slots, run `jobyard worker` instead."
                    )
                if self._daemon.has_lost_its_files():
                    self._say(_NEEDS_RESTART)
                return False
            self._launch(options, alive_lock, None)
            self._await_services()
            return True

    def revive(self, env: Mapping[str, str]) -> bool:
        """Start the pool with these variables if it has died, and return whether this call did.

        It waits neither for another command nor for the pool's services.
        """
        if not self.is_wanted() or (turn := try_lock(self._layout.start_stop_lock)) is None:
            return False
        try:
            self._layout.create()
            options = self._layout.read_options()
            if not self.is_wanted() or (alive_lock := try_lock(self._layout.alive_lock)) is None:
                return False
            self._launch(options, alive_lock, env)
            return True
        finally:
            os.close(turn)

    def stop(self, *, now: bool = False) -> bool:
        """Stop the pool, and return whether it was up.

        This waits until the running jobs are back in their queues. With `now`, the stop signal is
        repeated, which cuts their grace periods short.
        """
        if not self._layout.alive_lock.exists():
            return False
        was_up = self.is_up()
        signalled = None
        if was_up and self._activity.server_is_loading():
            signalled = self._daemon.pid()
            self._layout.wanted.unlink(missing_ok=True)
            self._daemon.terminate()  # The command that started it keeps its turn until then.
        with self._take_turn():
            was_up |= self._daemon.runs_here()
            self._layout.wanted.unlink(missing_ok=True)
            while self._daemon.runs_here():
                self._stop_daemon(signalled, now=now)
            return was_up

    def describe_failure(self) -> str:
        """Say why the pool's last start failed."""
        return describe_failed_start(self._layout)

    def is_up(self) -> bool:
        return self._layout.alive_lock.exists() and is_locked(self._layout.alive_lock)

    def is_wanted(self) -> bool:
        """Return whether the pool has been started, and not been stopped by `stop` since."""
        return self._layout.wanted.exists()

    def troubles(self) -> list[Trouble]:
        """Return what is wrong with the daemon or its services, if the pool is up."""
        if self._daemon.has_lost_its_files():
            return [Trouble(_NEEDS_RESTART)]
        return self._layout.read_troubles() if self.is_up() else []

    def require_usable(self) -> None:
        """Raise if the pool is up on another machine that shares its folder, or has a full disk."""
        if self.is_up():
            self._daemon.runs_here()
        self._require_room()

    def _launch(
        self, options: StartOptions, alive_lock: int, env: Mapping[str, str] | None
    ) -> None:
        """Prepare the pool's folder, and hand the lock to a new daemon."""
        try:
            self._require_room()
            self._layout.write_host()
            options = self._with_server(options)
            self._configure_listening(options.listen)
            self._layout.write_options(options)
            trim_zeros(self._layout.folder, self._say)
            self._layout.wanted.touch()
            env = env or service_env(self.settings)
            self._layout.write_launcher(launcher_script(env))
            self._daemon.spawn(env, alive_lock)
        finally:
            os.close(alive_lock)

    def _with_server(self, options: StartOptions) -> StartOptions:
        """Return the options with a server program: the last one if it is still there."""
        if options.server and os.access(options.server, os.X_OK):
            return options
        server = find_server(self._settings.home / "server", self._say)
        return structs.replace(options, server=str(server))

    def _configure_listening(self, endpoint: Endpoint | None) -> None:
        """Write the files that open the pool to other machines, or delete them for no endpoint."""
        password_file, config = self._settings.password_file, self._layout.listen_config
        if endpoint is None:
            password_file.unlink(missing_ok=True)
            config.unlink(missing_ok=True)
            return
        address, port = bind_address(endpoint), endpoint[1]
        quoted_password = json.dumps(ensure_password(password_file))
        write_private(config, f"bind {address}\nport {port}\nrequirepass {quoted_password}\n")

    def _require_room(self) -> None:
        if problem := disk_problem(self._layout):
            raise PoolUnreachable(problem)

    def _take_turn(self) -> AbstractContextManager[None]:
        """Wait until no other command is starting or stopping the pool, and keep the others out."""
        lock = self._layout.start_stop_lock
        return Wait(self._say).for_lock(lock, self._activity.describe_other_command)

    def _lock_unless_up(self) -> int | None:
        """Take the alive lock and return it, or return None if the pool is up.

        A pool that holds the lock but does not answer is restarting its server or shutting down,
        so this waits until it does answer or frees the lock.
        """
        wait = Wait(self._say)
        deadline = time.monotonic() + _START_TIMEOUT
        while (lock := try_lock(self._layout.alive_lock)) is None:
            if not self._daemon.runs_here():
                continue
            if self._activity.server_answers():
                return None
            self._require_room()
            if self._activity.server_is_loading():
                deadline = time.monotonic() + _START_TIMEOUT
            elif time.monotonic() > deadline:
                raise PoolUnreachable(describe_silence(self._layout))
            wait.pause(self._activity.describe_server, 0.1)
        return lock

    def _await_services(self) -> None:
        """Wait until the worker and the monitor run. If they do not, stop the daemon and raise."""
        wait = Wait(self._say)
        deadline = time.monotonic() + _START_TIMEOUT
        was_loading = False
        while self._may_yet_start():
            answers = self._activity.server_answers()
            if answers and self._activity.services_are_running():
                return
            is_loading = not answers and self._activity.server_is_loading()
            if is_loading or was_loading:
                deadline = time.monotonic() + _START_TIMEOUT
            elif time.monotonic() > deadline:
                break
            was_loading = is_loading
            if answers:
                time.sleep(0.02)
            else:
                self._require_room()
                wait.pause(self._activity.describe_server)
        self._daemon.terminate()
        raise PoolUnreachable(describe_failed_start(self._layout))

    def _may_yet_start(self) -> bool:
        return self.is_up() and self._layout.read_restart_count() < _RESTARTS_TO_GIVE_UP

    def _stop_daemon(self, signalled: int | None, *, now: bool) -> None:
        wait = Wait(self._say)
        if self._daemon.pid() != signalled:  # A second signal would end the jobs' grace.
            self._daemon.terminate()
        while self._daemon.pid() is not None:
            wait.pause(lambda: self._activity.describe_stop(now=now), 0.5 if now else 0.02)
            if now:
                self._daemon.terminate()
