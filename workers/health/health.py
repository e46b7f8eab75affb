"""Keeps a node's state of health, which only its own probes decide, and never a job's failure."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import partial

from tasks_pkg.files.time_limits import Stalled, within

logger = logging.getLogger("jobyard.worker")

Probe = Callable[[], str | None]

_PROBE_SECONDS = 30
_MOST_OPEN_PROBES = 500
"""Each probe that hangs leaves a thread behind."""
_FILE_STORE_PERIOD = 600
"""A file store that works is tried only this often, since a request may cost money."""


class Part(StrEnum):
    """A part of a node that can fail."""

    DISK = "disk"
    INTERPRETER = "interpreter"
    GPU_DRIVER = "GPU driver"
    FILE_STORE = "file store"


class Health:
    """Probes the node on a timer, and whenever an attempt has failed. Any thread may use it.

    `on_change` is called when a part fails or recovers.
    """

    def __init__(
        self, probes: Mapping[Part, Probe], period: float, on_change: Callable[[], None]
    ) -> None:
        self._probes = probes
        self._period = period
        self._on_change = on_change
        self._lock = threading.Lock()
        """Guards `_problems`. It is not held during a probe."""
        self._problems: dict[Part, str] = {}
        self._permits = {part: threading.Semaphore(_MOST_OPEN_PROBES) for part in probes}
        self._is_suspect = threading.Event()
        self._closed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="health", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._is_suspect.set()

    @property
    def problems(self) -> dict[Part, str]:
        with self._lock:
            return dict(self._problems)

    def examine(self) -> dict[Part, str]:
        """Probe the parts without which no job can run, and return what is wrong with them."""
        found = {part: self._probe(part) for part in self._probes if part is not Part.FILE_STORE}
        return {part: problem for part, problem in found.items() if problem}

    def examine_soon(self) -> None:
        """Have every part probed, without waiting for that."""
        self._is_suspect.set()

    def _run(self) -> None:
        file_store_due, was_suspect = 0.0, False
        while not self._closed.is_set():
            self.examine()
            is_due = was_suspect or time.monotonic() > file_store_due
            if Part.FILE_STORE in self._probes and (is_due or Part.FILE_STORE in self.problems):
                self._probe(Part.FILE_STORE)
                file_store_due = time.monotonic() + _FILE_STORE_PERIOD
            was_suspect = self._is_suspect.wait(self._period)
            self._is_suspect.clear()

    def _run_probe(self, part: Part) -> str | None:
        if not self._permits[part].acquire(blocking=False):
            raise Stalled("no probe has come back")
        try:
            return self._probes[part]()
        finally:
            self._permits[part].release()

    def _probe(self, part: Part) -> str | None:
        try:
            problem = within(_PROBE_SECONDS)(partial(self._run_probe, part))
        except Stalled as error:
            problem = f"its {part} hangs ({error})"
        except Exception:
            logger.exception("The probe of the %s failed, and will be tried again.", part)
            return None
        with self._lock:
            was_well = self._problems.pop(part, None) is None
            if problem:
                self._problems[part] = problem
        if was_well and problem:
            logger.warning("This node's %s has failed: %s.", part, problem)
        elif not (was_well or problem):
            logger.warning("This node's %s works again.", part)
        else:
            return problem
        self._on_change()
        return problem
