"""Fits the monitor into Celery's beat. Every use of beat's internals is here."""

import os
import sys
from functools import cached_property
from typing import Any

from celery.beat import Scheduler

from scheduler.monitor import Monitor
from tasks_pkg.celery_bridge.app import make_app, service_settings
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.store import Store

settings = service_settings()


class RoundScheduler(Scheduler):  # type: ignore[misc]
    """Runs the rounds in beat's own process, and keeps no file.

    As a periodic task, a round would wait for a free slot, and pile up until it had one.
    """

    @cached_property
    def monitor(self) -> Monitor:
        return Monitor(settings, Store.of(settings))

    def setup_schedule(self) -> None:
        pass

    def tick(self, *_: Any, **__: Any) -> float:
        try:
            self.monitor.tick()
        except JobyardError as error:
            # Beat would turn a SystemExit into a success.
            print(f"jobyard: {error}", file=sys.__stderr__, flush=True)
            os._exit(1)
        return 0


app = make_app(settings)
app.conf.beat_scheduler = f"{__name__}:{RoundScheduler.__name__}"
