"""Lends the slots and the CPUs of jobs that wait for other jobs.

A job whose wait ends goes on at once. The worker then runs more jobs than it has slots, and takes
no new one until enough have ended.
"""

import contextlib
import threading
from collections.abc import Iterator, Sequence

from tasks_pkg.store import Store
from workers.pool_errors import POOL_ERRORS
from workers.resources.allocation import Allocation
from workers.resources.allocator import NodeAllocator
from workers.worker.queue_source import QueueSource
from workers.worker.slots import RunningAttempt, Slots


class Lending:
    """Adds a slot for each waiting job, and sees that it goes to what they wait for."""

    def __init__(
        self, store: Store, slots: Slots, queues: QueueSource, allocator: NodeAllocator
    ) -> None:
        self._store = store.without_retries()
        self._slots = slots
        self._queues = queues
        self._allocator = allocator
        self._resizing = threading.Lock()

    @contextlib.contextmanager
    def lend(
        self, attempt: RunningAttempt, allocation: Allocation, awaited: Sequence[str]
    ) -> Iterator[None]:
        """Lend an attempt's slot for the length of the context."""
        self._promote(awaited)
        with allocation.lending_cpus():
            attempt.waits.append(awaited)
            try:
                self._allocator.offer_freed_slot()
                self._resize()
                yield
            finally:
                attempt.waits.remove(awaited)
                self._resize()

    def on_release(self, attempt: RunningAttempt) -> None:
        """Prepare for the next ticket, now that an attempt has left its slot."""
        if attempt.is_in_lent_slot:
            newest_first = reversed(self._slots.running().values())
            self._promote([job for lender in newest_first for job in lender.awaited])
        if attempt.waits:  # It was abandoned in a wait.
            self._resize()

    def _promote(self, awaited: Sequence[str]) -> None:
        if awaited:
            with contextlib.suppress(*POOL_ERRORS):
                self._store.queues.promote(awaited, self._queues.names())

    def _resize(self) -> None:
        with self._resizing:
            self._queues.set_slots(self._slots.count + self._slots.lent)
