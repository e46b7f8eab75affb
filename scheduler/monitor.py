"""Keeps the monitor's checks going through outages and through each other's failures."""

import contextlib
import logging
import time
from collections.abc import Iterator

from scheduler.checks import CHECKS
from tasks_pkg.model.errors import NewerFormat, PoolFull, PoolUnreachable
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store

logger = logging.getLogger("jobyard.monitor")

BEGIN_ROUND = "begin_round"
ENTRIES = (BEGIN_ROUND, *CHECKS)
"""What beat runs in every period."""


class Monitor:
    """Runs the checks in one monitor process. Several monitors may serve a pool at once."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store.without_retries()
        self._control_commands = self._store.maintenance.listen()
        self._has_connected = False
        self._in_outage = False

    def run(self, entry: str) -> None:
        """Run one of `ENTRIES`. Checks are skipped until a round has shown that Redis is there."""
        with self._noting_outages():
            if entry == BEGIN_ROUND:
                self._begin_round()
            elif self._has_connected and not self._in_outage:
                self._check(entry)

    def run_round(self) -> None:
        """Run every entry once, as beat does in each period."""
        for entry in ENTRIES:
            self.run(entry)

    def listen(self, seconds: float) -> None:
        """Obey Celery's revokes for a while. Workers hear them too, but there may be none."""
        if self._in_outage or not self._has_connected:
            time.sleep(seconds)
            return
        with self._noting_outages():
            self._store.jobs.obey_revokes(self._control_commands.wait(seconds))

    def _begin_round(self) -> None:
        if not self._has_connected:
            self._store.connect()
            self._has_connected = True
        # It subscribes before the round shows it as alive, so that no revoke is missed after that.
        self._store.jobs.obey_revokes(self._control_commands.wait(0))
        period = self._settings.monitor_period
        self._store.maintenance.begin_round(period, after_outage=self._in_outage)
        if self._in_outage:
            logger.warning("The pool is back.")
        self._in_outage = False

    def _check(self, name: str) -> None:
        try:
            CHECKS[name](self._store, self._settings)
        except (PoolUnreachable, PoolFull, NewerFormat):
            raise
        except Exception:
            logger.exception("The check %s failed. The others go on.", name)

    @contextlib.contextmanager
    def _noting_outages(self) -> Iterator[None]:
        try:
            yield
        except (PoolUnreachable, PoolFull) as error:
            if not self._in_outage:
                logger.warning("%s", error)
            self._in_outage = True
