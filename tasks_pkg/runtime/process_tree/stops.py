"""Turns SIGTERM into a job's `on_stop` callbacks, and then into an exception."""

import atexit
import contextlib
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from tasks_pkg.runtime.process_tree import processes
from tasks_pkg.runtime.process_tree.termination import POLL_PERIOD, Termination, children_that_save

_callbacks: list[Callable[[], object]] = []


class StopRequested(SystemExit):
    """Unwinds a job's main thread when the job is told to stop, so that `finally` blocks run."""

    __slots__ = ()  # Without this, it could not become the base of Lightning's exception.


def add_callback(callback: Callable[[], object]) -> None:
    _callbacks.append(callback)
    handle_stops()


def handle_stops() -> None:
    """Turn SIGTERM into callbacks and `StopRequested`, unless the job has its own handler."""
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        with contextlib.suppress(ValueError):  # Only the main thread may set a handler.
            signal.signal(signal.SIGTERM, _stop)


def _stop(_: int, frame: FrameType | None) -> None:
    is_left_to_lightning = _leave_to_lightning()
    # A second signal must not break into a callback or a `finally` block.
    signal.signal(signal.SIGTERM, _already_stopping)
    for callback in _callbacks:
        try:
            callback()
        except Exception:  # noqa: BLE001 - the other callbacks still get their turn
            traceback.print_exc()
    atexit.register(_stop_remaining_children)
    if not is_left_to_lightning:
        _stop_children(frame)
        raise StopRequested(128 + signal.SIGTERM)


def _leave_to_lightning() -> bool:
    """Return whether Lightning is training, and if so make its exception a `StopRequested`.

    Its handler calls ours. It ends the job after the current step, but only while it trains. An
    exception now could spoil what it then saves.
    """
    handler: Any = signal.getsignal(signal.SIGTERM)
    try:
        trainer = handler.signal_handlers[0].__self__.trainer
        package = type(handler).__module__.partition(".trainer.")[0]
        exception = sys.modules[f"{package}.utilities.exceptions"].SIGTERMException
        exception.__bases__ = (StopRequested,)
        return bool(trainer.state.fn == "fit")
    except (AttributeError, LookupError, TypeError):
        return False


def _stop_children(interrupted: FrameType | None) -> None:
    """Stop the children that save and the commands that are waited for, and spare the helpers.

    This comes before the exception, which makes much code kill its children or close their pipes.
    """
    # What another thread waits for is safe from the exception, which cancels its queued work.
    of_threads = _commands_of_other_threads()
    if of_threads:
        termination = Termination(os.getpid(), of_threads, whole_family=False)
        sys.modules["threading"].Thread(target=_finish, args=[termination]).start()
    # A pool's worker outlives its task, so only its pool can tell when it has saved.
    of_executors = _executor_workers()
    savers = children_that_save(os.getpid()) - of_threads - of_executors - _daemon_children()
    if awaited := savers | _commands(interrupted):
        _finish(Termination(os.getpid(), awaited, whole_family=False))
    processes.send(of_executors, signal.SIGTERM)


def _finish(termination: Termination) -> None:
    while termination.advance():
        processes.discard_stuck_output([os.getpid()])
        time.sleep(POLL_PERIOD)


def _stack(innermost: FrameType | None) -> Iterator[FrameType]:
    while innermost:
        yield innermost
        innermost = innermost.f_back


def _commands(innermost: FrameType | None) -> set[int]:
    """Return the processes that a thread is waiting for in the `subprocess` module."""
    return {
        value.pid
        for frame in _stack(innermost)
        if frame.f_globals.get("__name__") == "subprocess"
        for value in list(frame.f_locals.values())
        if isinstance(value, frame.f_globals.get("Popen", ()))
        if getattr(value, "pid", None)
    }


def _commands_of_other_threads() -> set[int]:
    """Return the commands of the threads that this process must wait for before it exits."""
    if not processes.has_other_threads():
        return set()
    threading, frames = sys.modules["threading"], sys._current_frames()
    return {
        pid
        for thread in threading.enumerate()
        if not thread.daemon and thread is not threading.main_thread()
        for pid in _commands(frames.get(thread.ident))
    }


def _executor_workers() -> set[int]:
    """Return the workers of the busy process pools, which would wait for all their tasks."""
    pools = sys.modules.get("concurrent.futures.process")
    managers = list(pools._threads_wakeups) if pools else []
    busy = (manager for manager in managers if manager.pending_work_items)
    return {pid for manager in busy for pid in list(manager.processes)}


def _daemon_children() -> set[int]:
    """Return the workers of data loaders and of `multiprocessing` pools, which their owners end."""
    multiprocessing = sys.modules.get("multiprocessing")
    children = multiprocessing.active_children() if multiprocessing else ()
    return {child.pid for child in children if child.daemon}


def _stop_remaining_children() -> None:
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
