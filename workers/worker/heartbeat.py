"""Keeps a worker in touch with the store, from a thread of its own.

Celery cannot do this: its timers stop in an outage, and its control channel stops in a shutdown.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Callable

from tasks_pkg.model.errors import NewerFormat
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.workers.registry import LIST_PACKAGES
from workers.pool_errors import POOL_ERRORS

logger = logging.getLogger("jobyard.worker")


class Heartbeat:
    """Calls `beat` on a timer, and at once when the store announces an order.

    If the pool is upgraded to a later format, it calls `on_newer_format` and ends.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        worker_id: str,
        beat: Callable[[Store], None],
        on_newer_format: Callable[[NewerFormat], None],
        list_packages: Callable[[], None],
    ) -> None:
        self._list_packages = list_packages
        self._period = min(settings.lease / 4, 1.0)
        self._store = store.without_retries()
        self._worker_id = worker_id
        self._beat = beat
        self._on_newer_format = on_newer_format
        self._beating = threading.Lock()
        """Keeps beats in order, and keeps one from listing the worker again after `close`."""
        self._closed = threading.Event()
        self.messages_heard = 0
        """How many announcements have come. Only the heartbeat's own thread changes it."""

    def start(self) -> None:
        threading.Thread(target=self._run, name="heartbeat", daemon=True).start()

    def beat_now(self) -> None:
        """Make an extra beat in the caller's thread, if the pool answers."""
        with contextlib.suppress(*POOL_ERRORS):
            self._beat_unless_closed()

    def close(self) -> None:
        """Stop beating, and take the worker off the pool's list."""
        with self._beating, contextlib.suppress(*POOL_ERRORS):
            self._closed.set()
            self._store.workers.leave(self._worker_id)

    def _beat_unless_closed(self) -> None:
        with self._beating:
            if not self._closed.is_set():
                self._beat(self._store)

    def _run(self) -> None:
        in_touch = True
        with self._store.workers.listen(self._worker_id) as subscription:
            while not self._closed.is_set():
                try:
                    messages = subscription.wait(self._period)
                    self.messages_heard += len(messages)
                    if any(message.data == LIST_PACKAGES for message in messages):
                        self._list_packages()
                    self._store.jobs.obey_revokes(messages)
                    self._beat_unless_closed()
                except NewerFormat as error:
                    self._on_newer_format(error)
                    return
                except Exception as error:
                    if in_touch:
                        is_bug = not isinstance(error, POOL_ERRORS)
                        logger.warning("Running jobs go on. %s", error, exc_info=is_bug)
                    in_touch = False
                    subscription.close()
                    time.sleep(min(self._period / 2, 0.2))
                else:
                    if not in_touch:
                        logger.warning("The pool is back.")
                    in_touch = True
