"""Points each Python of a job at the job's copy, starts its tracer, and notes what nothing caught.

This is first on PYTHONPATH, so it must suit any Python from 3.8 on, and import little.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PATHS_VARIABLE = "JOBYARD_PATHS"  # the project's import paths
UNCAUGHT_VARIABLE = "JOBYARD_UNCAUGHT"  # the file of notes on uncaught exceptions
SERVER_VARIABLE = "JOBYARD_FORK_SERVER"  # makes a child of PID a fork server: PID FD [MODULE]...

NOTE_SEPARATOR = "\0"
_LONGEST_NOTE = 20_000


def note_uncaught(error: BaseException) -> None:
    """Tell the supervisor of an exception: the names of its classes on one line, then its text."""
    try:
        import traceback

        classes = " ".join(kind.__name__ for kind in type(error).__mro__)
        text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        with open(os.environ[UNCAUGHT_VARIABLE], "a", encoding="utf-8", errors="replace") as file:
            file.write(f"{NOTE_SEPARATOR}{classes}\n{text[-_LONGEST_NOTE:]}")
    except Exception:  # noqa: BLE001 - the job's own error must not be hidden by one of ours
        return


def _watch_for_uncaught() -> None:
    show = sys.excepthook

    def excepthook(kind: Any, error: BaseException, traceback: Any) -> None:
        show(kind, error, traceback)
        # An import here would make Python forget to end itself with SIGINT.
        if not isinstance(error, KeyboardInterrupt):
            note_uncaught(error)

    def note_if_hook_was_replaced() -> None:
        error = getattr(sys, "last_value", None)
        # Pytest sets this for a test's error too, but keeps the hook.
        if error and sys.excepthook is not excepthook:
            note_uncaught(error)

    sys.excepthook = excepthook
    atexit.register(note_if_hook_was_replaced)


def _hand_over() -> None:
    """Replace our folder on `sys.path` with the project's, and run any other `sitecustomize`."""
    here = os.path.dirname(__file__)
    index = sys.path.index(here) if here in sys.path else 0
    paths = [path for path in os.environ.get(PATHS_VARIABLE, "").split(os.pathsep) if path]
    sys.path[index:] = paths + [path for path in sys.path[index:] if path != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


def _serve_if_asked() -> list[str]:
    """Return in a job's process, with the modules that were preloaded for it."""
    # A job's child can still get the variable, from /proc.
    parent, _, arguments = os.environ.pop(SERVER_VARIABLE, "").partition(" ")
    return __import__("jobyard_forking").serve(arguments) if parent == str(os.getppid()) else []


def _redirect_and_trace(preloaded: list[str]) -> None:
    tracer, packages = __import__("jobyard_tracer"), __import__("jobyard_packages")
    if tracer.LIVE_VARIABLE in os.environ:
        redirector = __import__("jobyard_editables").Redirector()
        redirector.start(os.environ[tracer.ROOT_VARIABLE], os.environ[tracer.LIVE_VARIABLE])
    if tracer.TRACE_VARIABLE in os.environ and hasattr(sys, "addaudithook"):
        tracer.Tracer().start()
    packages.add_runtime()
    packages.note_imports(preloaded)


def _hook_output() -> None:
    loggers = __import__("jobyard_loggers")
    loggers.start()
    if (rank := loggers.local_rank()) is not None:
        __import__("jobyard_ranks").label_output(rank)


if __name__ == "sitecustomize":
    _redirect_and_trace(_serve_if_asked())
    __import__("jobyard_threads").divide_share()
    _hook_output()
    _hand_over()
    _watch_for_uncaught()
