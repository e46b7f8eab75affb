"""The thread that keeps a worker in touch with the store.

It is our own because Celery's timers stop in an outage, and its control channel in a shutdown.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Callable

from tasks_pkg.model.errors import PoolFull, PoolUnreachable
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store

logger = logging.getLogger("jobyard.worker")


class Heartbeat:
    """Calls `beat` on a timer, and at once when the store pushes a notice."""

    def __init__(
        self, settings: Settings, store: Store, worker: str, beat: Callable[[Store], None]
    ) -> None:
        self._period = min(settings.lease / 4, 1.0)
        self._store = store.without_retries()
        self._worker = worker
        self._beat = beat
        self._closed = threading.Event()
        self._closing = threading.Lock()
        self.pushes = 0

    def start(self) -> None:
        threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True).start()

    def beat_now(self) -> None:
        with contextlib.suppress(PoolUnreachable, PoolFull):
            self._beat(self._store)

    def close(self) -> None:
        with self._closing, contextlib.suppress(PoolUnreachable, PoolFull):
            self._closed.set()
            self._store.workers.leave(self._worker)

    def _keep_beating(self) -> None:
        in_touch = True
        with self._store.workers.listen(self._worker) as subscription:
            while not self._closed.is_set():
                try:
                    messages = subscription.wait(self._period)
                    self.pushes += len(messages)
                    self._store.jobs.obey_revokes(messages)
                    with self._closing:
                        if not self._closed.is_set():
                            self._beat(self._store)
                except Exception as error:
                    if in_touch:
                        expected = isinstance(error, PoolUnreachable | PoolFull)
                        logger.warning("Running jobs go on. %s", error, exc_info=not expected)
                    in_touch = False
                    subscription.close()
                    time.sleep(min(self._period / 2, 0.2))
                else:
                    if not in_touch:
                        logger.warning("The pool is back.")
                    in_touch = True
