"""Changes the number of threads that numerical libraries use, for the length of a stage.

A library reads its variable only as it loads, so one that is loaded already has to be called.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import NamedTuple

_OPENMP, _NUMBA = "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"
_VARIABLE_OF_API = {
    "openmp": _OPENMP,
    "openblas": "OPENBLAS_NUM_THREADS",
    "flexiblas": "OPENBLAS_NUM_THREADS",
    "mkl": "MKL_NUM_THREADS",
    "blis": "BLIS_NUM_THREADS",
}
"""The keys are threadpoolctl's names."""


class _ThreadPool(NamedTuple):
    """Controls the threads of one loaded library."""

    variable: str
    get_size: Callable[[], int]
    set_size: Callable[[int], object]


@contextlib.contextmanager
def stage_variables(variables: Mapping[str, str]) -> Iterator[None]:
    """Set these variables, and resize the thread pools that they stand for. Then undo both."""
    values_before = {name: os.environ.get(name) for name in variables}
    pools = _loaded_pools(variables)
    sizes_before = {library: pool.get_size() for library, pool in pools.items()}
    _set_variables(variables)
    for pool in pools.values():
        pool.set_size(int(variables[pool.variable]))
    try:
        with _resize_numba_when_started(variables):
            yield
    finally:
        _set_variables(values_before)
        for library, pool in _loaded_pools(variables).items():
            pool.set_size(sizes_before.get(library) or _default_size(values_before[pool.variable]))


def _resize_numba_when_started(
    variables: Mapping[str, str],
) -> contextlib.AbstractContextManager[object]:
    """Resize Numba's pool if the job starts it, which happens as Numba compiles or loads code."""
    events = sys.modules.get("numba.core.event")
    if not (events and _NUMBA in variables) or _numba_pool(numba := sys.modules["numba"]):
        return contextlib.nullcontext()

    class Resizer(events.Listener):  # type: ignore[name-defined,misc]
        is_done = False

        def on_start(self, _: object) -> None:
            pass

        def on_end(self, _: object) -> None:
            if not self.is_done and (pool := _numba_pool(numba)):
                self.is_done = True
                # Any other size is one that the job has chosen.
                if pool.get_size() == numba.config.NUMBA_NUM_THREADS:
                    pool.set_size(int(variables[_NUMBA]))

    return events.install_listener("numba:compiler_lock", Resizer())  # type: ignore[no-any-return]


def _numba_pool(numba: ModuleType) -> _ThreadPool | None:
    """Return Numba's pool if it has been started.

    Asking for its size would start it. That fixes the threading layer and the start method of
    `multiprocessing`, and makes forks unsafe.
    """
    try:
        numba.threading_layer()
    except ValueError:
        return None
    most = numba.config.NUMBA_NUM_THREADS
    return _ThreadPool(
        _NUMBA, numba.get_num_threads, lambda size: numba.set_num_threads(min(size, most))
    )


def _default_size(value: str | None) -> int:
    """Return the size that a library would have, had it been loaded with its variable at this."""
    return int(value) if value and value.isdigit() else len(os.sched_getaffinity(0))


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if name == _NUMBA and "numba" in sys.modules:
            # Numba refuses to compile once this has changed in `os.environ`. New processes get it.
            os.putenv(name, value or str(_default_size(None)))
        elif value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _loaded_pools(variables: Mapping[str, str]) -> dict[str, _ThreadPool]:
    """Return the pools that one of these variables stands for, by the names of their libraries."""
    if not any(name.endswith("_NUM_THREADS") for name in variables):
        return {}
    pools = _native_pools()
    if torch := sys.modules.get("torch"):
        pools["torch"] = _ThreadPool(_OPENMP, torch.get_num_threads, torch.set_num_threads)
    if numexpr := sys.modules.get("numexpr"):
        pools["numexpr"] = _ThreadPool(
            "NUMEXPR_NUM_THREADS", numexpr.get_num_threads, numexpr.set_num_threads
        )
    if (numba := sys.modules.get("numba")) and (started := _numba_pool(numba)):
        pools["numba"] = started
    return {library: pool for library, pool in pools.items() if pool.variable in variables}


def _native_pools() -> dict[str, _ThreadPool]:
    """Return the pools of the BLAS and OpenMP libraries that this process has loaded."""
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:  # The job's Python need not have Jobyard's dependencies.
        print(
            f"jobyard: {sys.executable} lacks threadpoolctl, so a BLAS that is loaded already "
            "keeps its number of threads.",
            file=sys.stderr,
        )
        return {}
    return {
        library.filepath: _ThreadPool(variable, library.get_num_threads, library.set_num_threads)
        for library in ThreadpoolController().lib_controllers
        if (variable := _VARIABLE_OF_API.get(library.internal_api))
    }
