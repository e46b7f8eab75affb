"""A worker's tidying, in a thread apart, since a slow disk or file store must not cost a lease."""

import logging
import threading
from collections.abc import Callable

from tasks_pkg.files.store import FileStore
from tasks_pkg.files.uploads import probe
from tasks_pkg.model.errors import PoolFull, PoolUnreachable
from tasks_pkg.model.values.address import redact
from tasks_pkg.project.trimming import trim_caches
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store

logger = logging.getLogger("jobyard.worker")

_PERIOD = 60
_SELDOM = 10


class Housekeeping:
    def __init__(self, settings: Settings, store: Store, others: list[Callable[[], None]]) -> None:
        self._settings = settings
        self._store = store.without_retries()
        self._housekeeping = [*others, self._trim_caches, self._try_file_store, self._empty_trash]
        self._closed = threading.Event()
        self._rounds = 0
        self.files_problem: str | None = None

    def start(self) -> None:
        threading.Thread(target=self._keep_tidying, name="housekeeping", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _keep_tidying(self) -> None:
        while not self._closed.wait(_PERIOD * bool(self._rounds)):
            for step in self._housekeeping:
                try:
                    step()
                except Exception as error:
                    if not isinstance(error, PoolUnreachable | PoolFull):
                        logger.exception("A step failed, and will be tried again.")
            self._rounds += 1

    def _empty_trash(self) -> None:
        self._store.outputs.empty_trash(FileStore(self._store.file_chunks).delete)

    def _trim_caches(self) -> None:
        if self._rounds % _SELDOM == 0:
            trim_caches(self._settings)

    def _try_file_store(self) -> None:
        """So that its operator hears of a wrong one before a long job has ended."""
        if self._settings.files and (self.files_problem or self._rounds % _SELDOM == 0):
            before, self.files_problem = self.files_problem, probe(self._settings.files)
            if self.files_problem not in (None, before):
                logger.warning(
                    "The file store %s fails (%s), so files will stay on this node.",
                    redact(self._settings.files),
                    self.files_problem,
                )
