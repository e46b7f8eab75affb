"""Repeats work beside a running job, such as following its logs and uploading its checkpoints."""

import logging
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from tasks_pkg.store.attempts.writer import Superseded
from workers.pool_errors import CANNOT_RECORD

logger = logging.getLogger("jobyard.worker")


class Chore(NamedTuple):
    name: str
    period: float
    """The seconds from the end of one turn to the start of the next."""
    turn: Callable[[], None]


class Chores:
    """Runs each chore in a thread of its own, so that a slow one holds up nothing else.

    Whatever a chore has left undone is done when the attempt collects the job's output.
    """

    def __init__(
        self,
        chores: list[Chore],
        around_turn: Callable[[], AbstractContextManager[None]],
        note: Callable[[str], None],
    ) -> None:
        self._unstarted = chores
        self._around_turn = around_turn
        self._note = note
        self._threads: list[threading.Thread] = []
        self._closing = threading.Event()

    def start(self) -> None:
        """Start the threads, if they have not started. A very short job never needs them."""
        while self._unstarted:
            chore = self._unstarted.pop()
            thread = threading.Thread(
                target=self._repeat, args=[chore], name=chore.name, daemon=True
            )
            self._threads.append(thread)
            thread.start()

    def close(self) -> None:
        """Wait for the turns that are under way."""
        self._closing.set()
        for thread in self._threads:
            thread.join()

    def _repeat(self, chore: Chore) -> None:
        try:
            while not self._closing.wait(chore.period):
                with self._around_turn():
                    chore.turn()
        except (Superseded, *CANNOT_RECORD):
            return  # The attempt's own thread meets the same error, and deals with it.
        except Exception as error:
            logger.exception("The chore %s met a bug in Jobyard.", chore.name)
            self._note(f"Jobyard's {chore.name} has stopped. Please report this: {error!r}")
