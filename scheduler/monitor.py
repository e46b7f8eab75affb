"""The monitor's loop: a round of duties in every period, through any outage."""

import logging
import time

from scheduler import deadlines, flower, holds, leases, shards, signals, tickets
from scheduler.round import Round
from tasks_pkg.model.errors import PoolFull, PoolUnreachable
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store

logger = logging.getLogger("jobyard.monitor")

# Signals come first, so that a job which someone has stopped is not rescued.
DUTIES = (
    signals.obey,
    leases.reap,
    deadlines.enforce,
    shards.take_back,
    holds.release,
    tickets.resend,
    flower.correct,
)


class Monitor:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store.with_retries(lambda _: False)
        self._control = self._store.maintenance.listen()
        self._checked = False
        self._lost_touch = False

    def tick(self) -> None:
        """Run a round, and listen for revokes until the next is due."""
        period = self._settings.monitor_period
        next_at = time.monotonic() + period
        try:
            if not self._checked:
                self._store.client.check()
                self._checked = True
            self._hear_revokes(0)
            self.run_round()
            while (left := next_at - time.monotonic()) > 0:
                self._hear_revokes(left)
        except (PoolUnreachable, PoolFull) as error:
            if not self._lost_touch:
                logger.warning("%s", error)
            self._lost_touch = True
            time.sleep(min(period, 0.5))

    def run_round(self) -> None:
        """Do every duty once, unless another monitor has just done so."""
        number = self._store.maintenance.begin(
            self._settings.monitor_period, lost_touch=self._lost_touch
        )
        if self._lost_touch:
            logger.warning("The pool is back.")
        self._lost_touch = False
        if number is None:
            return
        for duty in DUTIES:
            try:
                duty(Round(number, self._settings, self._store, logger))
            except (PoolUnreachable, PoolFull):
                raise
            except Exception:
                logger.exception("The duty %s failed; the others go on.", duty.__module__)

    def _hear_revokes(self, timeout: float) -> None:
        """Workers hear them too, but there may be none."""
        self._store.jobs.obey_revokes(self._control.wait(timeout))
