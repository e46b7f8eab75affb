"""Turns SIGTERM into a job's `on_stop` callbacks, and then into an exception."""

import atexit
import contextlib
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from types import FrameType

from tasks_pkg.runtime.termination import POLL_PERIOD, Termination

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


def _stop(_: int, frame: FrameType | None) -> None:
    # A second signal must not break into a callback or a `finally` block.
    signal.signal(signal.SIGTERM, _already_stopping)
    for callback in _callbacks:
        try:
            callback()
        except Exception:  # noqa: BLE001 - the other callbacks still get their turn
            traceback.print_exc()
    for interrupted, _line in traceback.walk_stack(frame):
        _stop_command_of(interrupted)
        _stop_executors_of(interrupted)
    atexit.register(_stop_joined_children)
    raise StopRequested(128 + signal.SIGTERM)


def _stop_command_of(frame: FrameType) -> None:
    """Let a command of `subprocess.run` or `call` save, since an exception makes them kill it."""
    is_subprocess = frame.f_globals.get("__name__") == "subprocess"
    if is_subprocess and frame.f_code.co_name in ("run", "call"):
        popen = sys.modules["subprocess"].Popen
        pids = {value.pid for value in frame.f_locals.values() if isinstance(value, popen)}
        termination = Termination(os.getpid(), pids, whole_family=False)
        while termination.advance():
            time.sleep(POLL_PERIOD)


def _stop_executors_of(frame: FrameType) -> None:
    """End the workers of a process pool, whose `with` block would wait for all of its tasks."""
    if pools := sys.modules.get("concurrent.futures.process"):
        for value in frame.f_locals.values():
            if type(value) is pools.ProcessPoolExecutor:
                for worker in list((value._processes or {}).values()):
                    worker.terminate()


def _stop_joined_children() -> None:
    """Tell the processes that `multiprocessing` is about to wait for, as this one exits."""
    if multiprocessing := sys.modules.get("multiprocessing"):
        for child in multiprocessing.active_children():
            if not child.daemon:
                child.terminate()


def _already_stopping(*_: object) -> None:
    pass


def forget_stops() -> None:
    """Let SIGTERM simply kill this process, as a process pool expects when it ends its workers."""
    _callbacks.clear()
    if signal.getsignal(signal.SIGTERM) in (_stop, _already_stopping):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
