"""Shows a bar for an upload or a download that takes a while."""

import contextlib
import math
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tasks_pkg.files.progress import OnProgress
from tasks_pkg.model.values.units import show_size

if TYPE_CHECKING:
    from tasks_pkg.client.display.bars import Draw

_SECONDS_UNSEEN = 1.0
_SECONDS_BETWEEN_DRAWS = 0.1


@contextlib.contextmanager
def transfer_bar(title: str) -> Iterator[OnProgress | None]:
    """Yield a callback for a transfer's progress, or None if stderr is not a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield None
        return
    with contextlib.ExitStack() as stack:
        yield _LateBar(title, stack).update


class _LateBar:
    """Appears only if a transfer is still unfinished after a second."""

    def __init__(self, title: str, stack: contextlib.ExitStack) -> None:
        self._title = title
        self._stack = stack
        self._due_at = time.monotonic() + _SECONDS_UNSEEN
        self._drawn_at = -math.inf
        self._draw: Draw | None = None

    def update(self, done: int, total: int) -> None:
        now = time.monotonic()
        if self._draw is None:
            if now < self._due_at or done == total:
                return
            # Importing it would slow a short transfer.
            from tasks_pkg.client.display.bars import open_bar

            self._draw = self._stack.enter_context(open_bar())
        if done == total or now >= self._drawn_at + _SECONDS_BETWEEN_DRAWS:
            self._drawn_at = now
            self._draw(done, total, f"{self._title}: {show_size(done)} of {show_size(total)}")
