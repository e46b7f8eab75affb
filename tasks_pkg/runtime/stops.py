"""Turns SIGTERM into a job's `on_stop` callbacks, and then into an exception."""

import contextlib
import signal
import traceback
from collections.abc import Callable

_callbacks: list[Callable[[], object]] = []


class StopRequested(SystemExit):
    """Unwinds a job's main thread when the job is told to stop, so that `finally` blocks run."""


def add_callback(callback: Callable[[], object]) -> None:
    _callbacks.append(callback)
    handle_stops()


def handle_stops() -> None:
    """Turn SIGTERM into callbacks and `StopRequested`, unless the job has its own handler."""
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        with contextlib.suppress(ValueError):  # Only the main thread may set a handler.
            signal.signal(signal.SIGTERM, _stop)


def _stop(*_: object) -> None:
    # A second signal must not break into a callback or a `finally` block.
    signal.signal(signal.SIGTERM, _already_stopping)
    for callback in _callbacks:
        try:
            callback()
        except Exception:  # noqa: BLE001 - the other callbacks still get their turn
            traceback.print_exc()
    raise StopRequested(128 + signal.SIGTERM)


def _already_stopping(*_: object) -> None:
    pass


def forget_stops() -> None:
    """Let SIGTERM simply kill this process, as a process pool expects when it ends its workers."""
    _callbacks.clear()
    if signal.getsignal(signal.SIGTERM) in (_stop, _already_stopping):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
