"""Tidies up after a worker, in a thread of its own, so that a slow disk cannot cost a lease."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial

from tasks_pkg.project.trimming import trim_caches
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from workers.pool_errors import POOL_ERRORS
from workers.worker.curve_mover import CurveMover

logger = logging.getLogger("jobyard.worker")

MINUTE = 60
_CURVES_PERIOD = 2

Steps = Mapping[Callable[[], object], float]
"""Functions to call, each with the seconds between its calls."""


class Housekeeping:
    """Runs `extra_steps` and its own steps when it starts, and then each on its period."""

    def __init__(
        self, settings: Settings, store: Store, worker_name: str, extra_steps: Steps
    ) -> None:
        self._store = store.without_retries()
        self._steps: Steps = {
            **extra_steps,
            partial(trim_caches, settings): 10 * MINUTE,
            self._empty_trash: MINUTE,
            CurveMover(settings, self._store, worker_name).move_some: _CURVES_PERIOD,
        }
        self._closed = threading.Event()
        self._leftovers_cursor = 0

    def start(self) -> None:
        threading.Thread(target=self._run, name="housekeeping", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        due = dict.fromkeys(self._steps, 0.0)
        while not self._closed.wait(min(due.values()) - time.monotonic()):
            step = min(due, key=due.__getitem__)
            try:
                step()
            except Exception as error:
                if not isinstance(error, POOL_ERRORS):
                    logger.exception("A housekeeping step failed, and will be tried again.")
            due[step] = time.monotonic() + self._steps[step]

    def _empty_trash(self) -> None:
        trash, delete = self._store.outputs.trash, self._store.file_store().delete
        trash.empty(delete)
        self._leftovers_cursor = trash.retry_some(delete, self._leftovers_cursor)
