"""Runs a fork server for one script, inside a Python that was started to run that script.

The worker starts `python train.py`, and our `sitecustomize` calls this before Python has opened the
script. Each job is a fork that returns from there. So Python itself goes on to run the script, and
`__main__`, `sys.path`, tracebacks and the exit are just what they would have been.
"""

import atexit
import importlib
import os
import sys
from importlib.machinery import PathFinder

from tasks_pkg.runtime.fork_server import fast_exit, forking, preloading, server
from tasks_pkg.runtime.wire.protocol import Readiness

_CUSTOMIZERS = ("sitecustomize", "usercustomize")


def serve(descriptor: int, preloads: list[str], loaded_at_start: set[str]) -> list[str]:
    """Return in a job's process, with the top-level modules that preloading has looked for."""
    own_variables = dict(os.environ)
    os.chdir("/")
    teardown = _Teardown(loaded_at_start)
    atexit.register(teardown.prepare)  # It is the first, so it runs last.
    launch = server.read_launch(
        forking.serve(descriptor, lambda: _preload(preloads, loaded_at_start))
    )
    os.chdir(launch.cwd)
    # A variable that a package has changed on import must stay changed.
    os.environ.update(launch.env.items() - own_variables.items())
    arguments = (launch.argv or [])[len(sys.orig_argv) :]
    sys.argv += arguments
    sys.orig_argv += arguments
    importlib.invalidate_caches()
    preloading.reseed_after_fork()
    teardown.begin_job()
    return preloading.asked_for


class _Teardown:
    """Remembers what a job has inherited, which Python need not take apart as the job exits."""

    def __init__(self, loaded_at_start: set[str]) -> None:
        self._loaded_at_start = loaded_at_start
        self._inherited_modules = 0
        self._marker: list[str] = []

    def begin_job(self) -> None:
        self._inherited_modules, self._marker = len(sys.modules), []

    def prepare(self) -> None:
        imported = fast_exit.modules_since(self._inherited_modules)
        fast_exit.skip_teardown(self._loaded_at_start, imported, self._marker)


def _preload(names: list[str], loaded_at_start: set[str]) -> Readiness:
    # The script may have another version of Jobyard, which it must find for itself.
    for name in [name for name in sys.modules if name.partition(".")[0] == "tasks_pkg"]:
        del sys.modules[name]
    if customizer := _own_customizer():
        return Readiness(problem=f"{customizer} would run too late")
    readiness = preloading.preload(names)
    if "tasks_pkg" in preloading.asked_for:
        return Readiness(problem="it imports tasks_pkg")
    loaded = {name.partition(".")[0] for name in sys.modules.keys() - loaded_at_start}
    return readiness._replace(loaded=sorted({*readiness.loaded, *loaded, *_CUSTOMIZERS}))


def _own_customizer() -> str | None:
    """Return the file of any code of the user's that Python runs as it starts.

    Debian has such a module in the standard library, which only reports crashes.
    """
    specs = filter(None, map(PathFinder.find_spec, _CUSTOMIZERS))
    return next((spec.origin for spec in specs if "-packages/" in (spec.origin or "")), None)
