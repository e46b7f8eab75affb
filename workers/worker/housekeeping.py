"""Tidies up after a worker, in a thread of its own, so that a slow disk cannot cost a lease."""

import logging
import threading
from collections.abc import Callable, Sequence

from tasks_pkg.files.store import FileStore
from tasks_pkg.project.trimming import trim_caches
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from workers.pool_errors import POOL_ERRORS

logger = logging.getLogger("jobyard.worker")

_PERIOD = 60
_ROUNDS_BETWEEN_COSTLY_STEPS = 10


class Housekeeping:
    """Runs `extra_steps` and its own steps when it starts, and then once a minute."""

    def __init__(
        self, settings: Settings, store: Store, extra_steps: Sequence[Callable[[], None]]
    ) -> None:
        self._settings = settings
        self._store = store.without_retries()
        self._steps = [*extra_steps, self._trim_caches, self._empty_trash]
        self._closed = threading.Event()
        self._round = 0
        self._leftovers_cursor = 0

    def start(self) -> None:
        threading.Thread(target=self._run, name="housekeeping", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.is_set():
            for step in self._steps:
                try:
                    step()
                except Exception as error:
                    if not isinstance(error, POOL_ERRORS):
                        logger.exception("A housekeeping step failed, and will be tried again.")
            self._round += 1
            self._closed.wait(_PERIOD)

    def _costly_steps_are_due(self) -> bool:
        return self._round % _ROUNDS_BETWEEN_COSTLY_STEPS == 0

    def _empty_trash(self) -> None:
        trash, delete = self._store.outputs.trash, FileStore(self._store.file_chunks).delete
        trash.empty(delete)
        self._leftovers_cursor = trash.retry_some(delete, self._leftovers_cursor)

    def _trim_caches(self) -> None:
        if self._costly_steps_are_due():
            trim_caches(self._settings)
