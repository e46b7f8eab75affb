"""Imports that a fork server makes once, for all the jobs that it forks."""

import contextlib
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from tasks_pkg.runtime import current, processes
from tasks_pkg.runtime.protocol import Readiness

SAFE_TO_FORK = ("numpy", "scipy", "pandas", "sklearn", "torch")

HELPERS = ("cloudpickle", "inspect", "logging", "tasks_pkg.cache.hashing")
"""What many jobs need to be loaded or to return. These read nothing from the environment."""

_PUBLIC_PART = re.compile(rf"({'|'.join(SAFE_TO_FORK)})(\.[a-z]\w*)?")
_READ_AT_IMPORT = re.compile(
    r".*_THREADS|(OMP|GOMP|MKL|OPENBLAS|NPY|NUMPY|SCIPY|SKLEARN|PANDAS|TORCH|PYTORCH|ATEN)_.*"
)
_HOMES = (
    os.path.dirname(os.__file__) + os.sep,
    os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep,
)

has_packages = False


def preload(names: Iterable[str]) -> Readiness:
    global has_packages
    before = set(sys.modules)
    for name in names:
        has_packages |= name not in HELPERS
        top = name.partition(".")[0]
        try:
            found = None if top in sys.modules else importlib.util.find_spec(top)
            if found and not _is_installed(found.origin):
                return Readiness(problem=f"{top} is not an installed package")
            importlib.import_module(name)
        except (Exception, SystemExit) as error:  # noqa: BLE001 - an import can raise anything
            # A job's table of modules also has aliases, which cannot be imported.
            if name == top or top not in SAFE_TO_FORK:
                return Readiness(problem=f"importing {name} raised {error!r:.300}")
    loaded = [name for name in sys.modules if name not in before]
    for name in loaded:
        if "." not in name and not _is_installed(_file_of(name)):
            return Readiness(problem=f"it imports {name}, which is not an installed package")
    if current.has_been_called():
        return Readiness(problem="it calls current_job() as it is imported")
    if processes.has_other_threads():
        return Readiness(problem="it starts a thread, which a fork would lose")
    return Readiness(sorted({name.partition(".")[0] for name in loaded}))


def reseed_after_fork() -> None:
    """In a new job: draw fresh random states. The standard library does that by itself."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()
    if "__mp_main__" in sys.modules:
        sys.modules["__mp_main__"] = sys.modules["__main__"]
        process: Any = sys.modules["multiprocessing.process"]
        process.current_process().authkey, process.ORIGINAL_DIR = os.urandom(32), os.getcwd()


def preloadable(imported: Iterable[str]) -> list[str]:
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
    """Whether an import would find its own copy of one in these."""
    return any(os.path.isdir(f"{folder}/{name}") for folder in folders for name in SAFE_TO_FORK)


def changed_variable(before: Mapping[bytes, bytes]) -> str | None:
    names = (os.fsdecode(name) for name, _ in before.items() ^ dict(os.environb).items())
    return min(filter(_READ_AT_IMPORT.fullmatch, names), default=None)


def _file_of(name: str) -> str | None:
    with contextlib.suppress(Exception):
        return str(vars(sys.modules[name])["__spec__"].origin or "")
    return None


def _is_installed(path: str | None) -> bool:
    """An editable install is not: its code is some project's, and may change."""
    return not (path or "").startswith("/") or "-packages/" in path or path.startswith(_HOMES)  # type: ignore[operator, union-attr]
