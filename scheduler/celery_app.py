"""Runs the monitor's checks as entries of beat's schedule. Only this uses beat's internals."""

import os
import sys
import time
from datetime import UTC, datetime
from functools import cache
from typing import Any

from celery import Celery
from celery.beat import ScheduleEntry, Scheduler
from celery.schedules import schedule

from scheduler.monitor import ENTRIES, Monitor
from tasks_pkg.celery_bridge.app import make_app, service_settings
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.store import Store
from tasks_pkg.store.scripting.bundle import read_all_lua

CHECK_TASK = "jobyard.check"


class InProcessScheduler(Scheduler):  # type: ignore[misc]
    """Runs each entry in beat's own process, and keeps no schedule file.

    Sent to a worker, a check would wait for a free slot, and pile up until it had one.
    """

    producer = None
    """Nothing is published. Making a producer would block for as long as Redis is down."""

    def tick(self, *args: Any, **kwargs: Any) -> float:
        """Run an entry if one is due, and listen for revokes until the next is."""
        try:
            self.app.monitor.listen(super().tick(*args, **kwargs))
        except JobyardError as error:
            # Beat would turn a SystemExit into a success.
            print(f"jobyard: {error}", file=sys.__stderr__, flush=True)
            os._exit(1)
        return 0

    def apply_entry(self, entry: ScheduleEntry, producer: object = None) -> None:
        self.app.tasks[entry.task](*entry.args, **entry.kwargs)

    def adjust(self, n: float, drift: float = 0) -> float:
        """Wait the whole time. Beat would wake 10 ms early, and spin until the entry is due."""
        return n


@cache
def get_app() -> Celery:
    """Return the app, with a schedule entry for each check."""
    settings = service_settings()
    read_all_lua()
    app = make_app(settings)
    app.monitor = Monitor(settings, Store.of(settings))
    app.conf.beat_scheduler = f"{__name__}:{InProcessScheduler.__name__}"

    def run_entry(name: str) -> None:
        app.monitor.run(name)

    app.task(run_entry, name=CHECK_TASK, shared=False)
    app.conf.beat_schedule = {}
    for name in ENTRIES:
        app.conf.beat_schedule[name] = {
            "task": CHECK_TASK,
            "args": [name],
            "schedule": schedule(settings.monitor_period, nowfun=_steady_now),
            "last_run_at": datetime(1900, 1, 1, tzinfo=UTC),  # So it is due at once.
        }
    return app


def _steady_now() -> datetime:
    """Read a clock that cannot be set back, which would stop the checks for that long."""
    return datetime.fromtimestamp(time.monotonic(), UTC)
