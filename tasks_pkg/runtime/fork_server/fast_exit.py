"""Ends a job's process without taking the interpreter apart, if nothing could tell.

Taking it apart writes to every page that the job shares with its fork server, which costs more
than the whole of a short job.
"""

import atexit
import ctypes
import gc
import itertools
import os
import sys
from collections.abc import Collection, Iterable
from types import ModuleType
from typing import NoReturn

from tasks_pkg.runtime.fork_server import preloading
from tasks_pkg.runtime.process_tree import processes

_libc = ctypes.PyDLL(None)
_libc_exit, _libc_fflush = _libc.exit, _libc.fflush


def exit_process(code: int, imported: Iterable[str], marker: list[str]) -> NoReturn:
    """Exit at once if that is safe, and otherwise raise `SystemExit`.

    `imported` names the modules that the job imported itself. `marker` is any list that was made
    after the fork and before the call.
    """
    if not _run_exit_hooks() or _needs_full_exit(imported, marker):
        raise SystemExit(code)
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
    if preloading.has_packages:
        _libc_exit(code)  # Their libraries may have exit handlers of their own.
    _libc_fflush(None)
    os._exit(code)


def skip_teardown(keep: Collection[str], imported: Iterable[str], marker: list[str]) -> None:
    """Hide all modules but `keep` from the interpreter's teardown, if that is safe.

    This is a script's last `atexit` function. It cannot exit by itself, since only the interpreter
    knows the exit code. The other arguments are those of `exit_process`.
    """
    if _needs_full_exit(imported, marker):
        gc.unfreeze()  # Python could not free what is in a frozen `__main__`, such as an open file.
        return
    cycle: list[object] = [sys.modules.pop(name) for name in list(sys.modules) if name not in keep]
    cycle.append(cycle)
    gc.freeze()  # The cycle is now never collected.


def modules_since(count: int) -> list[str]:
    """Return the modules that were imported since there were `count` of them."""
    return list(itertools.islice(reversed(sys.modules), max(0, len(sys.modules) - count)))


def _run_exit_hooks() -> bool:
    """Wait for the job's threads and call its `atexit` functions, as the interpreter does first.

    CPython has only private names for these steps, which `multiprocessing` also uses in its forks.
    If this Python lacks one, do nothing and return False.
    """
    steps = [getattr(atexit, "_run_exitfuncs", None)]
    if "threading" in sys.modules:
        steps.insert(0, getattr(sys.modules["threading"], "_shutdown", None))
    if None in steps:
        return False
    for step in filter(None, steps):
        step()
    return True


def _needs_full_exit(imported: Iterable[str], marker: object) -> bool:
    is_redirected = sys.stdout is not sys.__stdout__ or sys.stderr is not sys.__stderr__
    return (
        is_redirected
        or processes.has_other_threads()
        or _has_compiled_module(imported)
        or (preloading.has_packages and _has_open_file())
        or _has_finalizers(marker)
    )


def _has_compiled_module(imported: Iterable[str]) -> bool:
    """Return whether any of these is compiled, since its objects may do anything when freed."""
    modules = (sys.modules.get(name) for name in imported)
    # Any other way to a lazy module's attributes would run its code.
    namespaces = (
        object.__getattribute__(module, "__dict__")
        for module in modules
        if issubclass(type(module), ModuleType)
    )
    return any(str(namespace.get("__file__")).endswith(".so") for namespace in namespaces)


def _has_open_file() -> bool:
    """Return whether a file is open, which a preloaded library may finish as it frees an object."""
    descriptors = set(os.listdir("/proc/self/fd")) - {"0", "1", "2"}
    return any(os.path.isfile(f"/proc/self/fd/{descriptor}") for descriptor in descriptors)


def _has_finalizers(marker: object) -> bool:
    """Return whether the job may have left an object that acts when freed, such as an open file.

    The fork server's objects are frozen, so the collector lists only the job's. If it does not
    list `marker`, the job has frozen some of its own too, and those cannot be checked.
    """
    objects = gc.get_objects()
    if id(marker) not in map(id, objects):
        return True
    return any(hasattr(kind, "__del__") for kind in set(map(type, objects)))
