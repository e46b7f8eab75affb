"""Ends a function's process without taking the interpreter apart, if nothing could tell.

That would write to every page that the job shares with its fork server, and cost more than a
short job.
"""

import _thread
import atexit
import ctypes
import gc
import os
import sys
from collections.abc import Iterable
from typing import NoReturn

from tasks_pkg.runtime.fork_server import preloading

_libc = ctypes.PyDLL(None)
_exit, _flush = _libc.exit, _libc.fflush


def exit_process(code: int, imported: Iterable[str], marker: list[str]) -> NoReturn:
    """`imported` has the modules that the fork server lacked. `marker` is from before the call."""
    # The interpreter's own first two steps, as multiprocessing takes them in its forks.
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    is_redirected = sys.stdout is not sys.__stdout__ or sys.stderr is not sys.__stderr__
    if is_redirected or _thread._count() or _has_compiled(imported) or _has_finalizers(marker):
        raise SystemExit(code)
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
    if preloading.has_packages:
        _exit(code)  # Their libraries may have something of their own to do at exit.
    _flush(None)
    os._exit(code)


def _has_compiled(imported: Iterable[str]) -> bool:
    """Their objects may do anything as they are freed."""
    modules = (getattr(sys.modules.get(name), "__dict__", {}) for name in imported)
    return any(str(each.get("__file__")).endswith(".so") for each in modules)


def _has_finalizers(marker: object) -> bool:
    """Such as an open file. What the fork server made is frozen, and so not among these objects."""
    objects = gc.get_objects()
    has_frozen_more = id(marker) not in map(id, objects)
    return has_frozen_more or any(hasattr(kind, "__del__") for kind in set(map(type, objects)))
