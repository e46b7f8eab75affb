"""Imports modules once in a fork server, for all the jobs that it forks."""

import contextlib
import importlib.util
import os
import re
import sys
import time
from collections.abc import Iterable, Mapping
from typing import Any

from tasks_pkg.runtime import current
from tasks_pkg.runtime.process_tree import processes
from tasks_pkg.runtime.tracing.jobyard_packages import ImportWatcher
from tasks_pkg.runtime.wire.protocol import Readiness

SAFE_TO_FORK = ("numpy", "scipy", "pandas", "sklearn", "torch")
"""These are preloaded without being asked for, once a job has been seen to import them."""

HELPERS = ("cloudpickle", "inspect", "logging", "tasks_pkg.cache.hashing")
"""Many jobs need these to load or to return. They read nothing from the environment."""

_PUBLIC_PART = re.compile(rf"({'|'.join(SAFE_TO_FORK)})(\.[a-z]\w*)?")
_READ_AT_IMPORT = re.compile(
    r"(?!PYTORCH_NVML_BASED_CUDA_CHECK)"  # Lightning sets this, and PyTorch reads it at each use.
    r"(.*_THREADS|(OMP|GOMP|MKL|OPENBLAS|NPY|NUMPY|SCIPY|SKLEARN|PANDAS|TORCH|PYTORCH|ATEN)_.*)"
)
_STDLIB_AND_JOBYARD = (
    os.path.dirname(os.__file__) + os.sep,
    os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep,
)

has_packages = False
"""Whether this process has preloaded more than the helpers."""
asked_for: list[str] = []
"""The top-level modules that its preloading has looked for, whether or not it found them."""


def preload(names: Iterable[str]) -> Readiness:
    """Import these modules, and report what was loaded or why it is not safe to fork.

    A name such as `scipy:linalg,stats` stands for `from scipy import linalg, stats`.
    """
    sys.meta_path.insert(0, watcher := ImportWatcher(asked_for.append))
    try:
        return _preload(names)
    finally:
        sys.meta_path.remove(watcher)


def _preload(names: Iterable[str]) -> Readiness:
    global has_packages
    before = set(sys.modules)
    for entry in names:
        name, _, members = entry.partition(":")
        has_packages |= name not in HELPERS
        top = name.partition(".")[0]
        try:
            found = None if top in sys.modules else importlib.util.find_spec(top)
            if found and not _is_installed(found.origin):
                return Readiness(problem=f"{top} is not an installed package")
            # Python shows a warning about an import only if that is made by `__main__`.
            statement = f"from {name} import {members}" if members else f"import {name}"
            exec(statement, {"__name__": "__main__"})
        except (Exception, SystemExit) as error:  # noqa: BLE001 - an import can raise anything
            # A learnt name may be an alias in `sys.modules`, which cannot be imported.
            if name == top or top not in SAFE_TO_FORK:
                return Readiness(problem=f"importing {name} raised {error!r:.300}")
    loaded = [name for name in sys.modules if name not in before]
    for name in loaded:
        # The parts of a namespace package, which has no file, may each come from another place.
        is_outermost = not _file_of(name.rpartition(".")[0])
        if is_outermost and not _is_installed(_file_of(name)):
            return Readiness(problem=f"it imports {name}, which is not an installed package")
    if current.has_been_called():
        return Readiness(problem="it calls current_job() as it is imported")
    if processes.has_other_threads():
        return Readiness(problem="it starts a thread, which a fork would lose")
    return Readiness(sorted({name.partition(".")[0] for name in (*loaded, *asked_for)}))


def reseed_after_fork() -> None:
    """Give a new job its own random states, start of logging, and identity in `multiprocessing`.

    The standard library's `random` reseeds itself in a fork.
    """
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()
    if logging := sys.modules.get("logging"):
        is_in_seconds = sys.version_info < (3, 13)
        vars(logging)["_startTime"] = time.time() if is_in_seconds else time.time_ns()
    if "__mp_main__" in sys.modules:
        sys.modules["__mp_main__"] = sys.modules["__main__"]
        process: Any = sys.modules["multiprocessing.process"]
        process.current_process().authkey = os.urandom(32)
        process.ORIGINAL_DIR = os.getcwd()


def preloadable(imported: Iterable[str]) -> list[str]:
    """Return those of a job's imports that a fork server may make for later jobs."""
    return [
        name
        for name in imported
        if name in HELPERS
        or (
            name.startswith(SAFE_TO_FORK)
            and _PUBLIC_PART.fullmatch(name)
            and _is_installed(_file_of(name))
        )
    ]


def hides_a_package(folders: Iterable[object]) -> bool:
    """Return whether any of these folders has its own copy of a package that we preload."""
    return any(os.path.isdir(f"{folder}/{name}") for folder in folders for name in SAFE_TO_FORK)


def changed_variable(before: Mapping[bytes, bytes]) -> str | None:
    """Name a variable that has changed since `before`, and that a package reads on import."""
    names = (os.fsdecode(name) for name, _ in before.items() ^ dict(os.environb).items())
    return min(filter(_READ_AT_IMPORT.fullmatch, names), default=None)


def _file_of(name: str) -> str | None:
    with contextlib.suppress(Exception):
        return str(vars(sys.modules[name])["__spec__"].origin or "")
    return None


def _is_installed(path: str | None) -> bool:
    """Return whether a module's origin is Python, Jobyard or an installed package.

    An editable install does not count, because its code is some project's and may change.
    """
    if path is None or not path.startswith("/"):  # It is built in, frozen or a namespace.
        return True
    return "-packages/" in path or path.startswith(_STDLIB_AND_JOBYARD)
