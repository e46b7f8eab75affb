"""Paces the loops that wait for the embedded pool, and tells the user what they wait for."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tasks_pkg.files.locks import try_lock

_QUIET_SECONDS = 3
_POLL_SECONDS = 0.02


class Wait:
    """One wait, which is silent for as long as it is short."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._began = time.monotonic()
        self._describe_at = self._began + _QUIET_SECONDS
        self._last_text = ""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def pause(self, describe: Callable[[], str], seconds: float = _POLL_SECONDS) -> None:
        """Sleep briefly. Every few seconds, say what `describe` returns if that has changed."""
        if time.monotonic() > self._describe_at:
            if (text := describe()) != self._last_text:
                self._last_text = text
                self._say(text)
            self._describe_at = time.monotonic() + _QUIET_SECONDS
        time.sleep(seconds)

    @contextlib.contextmanager
    def for_lock(self, path: Path, describe: Callable[[], str]) -> Iterator[None]:
        """Wait for a lock, and hold it for the length of the context."""
        while (lock := try_lock(path)) is None:
            self.pause(describe)
        try:
            yield
        finally:
            os.close(lock)
