"""Starts the embedded pool again if it dies while a client waits for it."""

import math
import time
from collections.abc import Callable

from tasks_pkg.local.control.embedded import EmbeddedPool
from tasks_pkg.local.services import service_env
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.settings import Settings

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_BETWEEN_STARTS = 5
_SECONDS_AFTER_FAILURE = 30


class Reviver:
    """Looks after the embedded pool during an outage. Any thread may use it.

    It says the same things again and again, so `say` should drop repeats.
    """

    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        self._pool = EmbeddedPool(settings, say)
        self._home = settings.home
        self._env = service_env(self._pool.settings)
        """It is taken now, because the program may yet change its variables or its folder."""
        self._say = say
        self._look_at = 0.0
        self._revived_at = -math.inf

    def revive_if_dead(self) -> None:
        """Start the pool if it has died, or say what keeps it down. Call this while it is away."""
        if time.monotonic() < self._look_at:
            return
        self._look_at = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        try:
            is_recent = time.monotonic() < self._revived_at + 2 * _SECONDS_BETWEEN_STARTS
            if is_recent and self._pool.is_wanted() and not self._pool.is_up():
                self._say(self._pool.describe_failure())
                self._revived_at = -math.inf
                self._look_at = time.monotonic() + _SECONDS_AFTER_FAILURE
            elif self._pool.revive(self._env):
                self._revived_at = time.monotonic()
                self._look_at = time.monotonic() + _SECONDS_BETWEEN_STARTS
                self._say(
                    f"The pool on this machine has died; starting it again. Its logs are in "
                    f"{self._home / 'pool'}."
                )
            elif not (self._pool.is_wanted() or self._pool.is_up()):
                self._say("The pool on this machine was stopped; waiting for `jobyard up`.")
            else:
                self._pool.require_usable()
        except (JobyardError, OSError) as error:
            self._look_at = time.monotonic() + _SECONDS_BETWEEN_STARTS
            self._say(str(error))
