"""Counts the bytes of a transfer, for whoever shows its progress."""

import threading
from collections.abc import Callable

OnProgress = Callable[[int, int], None]
"""A callback that takes the bytes transferred so far, and the total."""


class Meter:
    """Adds up what any thread has transferred, and reports each sum to a callback, if given one."""

    def __init__(self, total: int, on_progress: OnProgress | None) -> None:
        self._total = total
        self._on_progress = on_progress
        self._done = 0
        self._lock = threading.Lock()

    def advance(self, size: int) -> None:
        if self._on_progress:
            with self._lock:
                self._done += size
                self._on_progress(min(self._done, self._total), self._total)
