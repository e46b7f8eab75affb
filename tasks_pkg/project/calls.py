"""Pickles a call for tasks_pkg.runtime.function to load."""

import functools
import io
import pathlib
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import cloudpickle

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.handles import ResultRef
from tasks_pkg.model.targets.calls import Call
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.units import show_size
from tasks_pkg.project.snapshot import Snapshot

_LRU_CACHE_WRAPPER: Any = type(functools.cache(len))


class Pickled(NamedTuple):
    data: bytes
    python: str | None
    """The version that can load it, if it holds bytecode."""
    handles: list[ResultRef]
    """The jobs and batches in it, which the job will find replaced by their results."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, snapshot: Snapshot | None) -> None:
        super().__init__(file)
        self._snapshot = snapshot
        self._root = str(snapshot.root) if snapshot else None
        self.has_bytecode = False
        self.handles: list[ResultRef] = []
        self.main_definitions: dict[str, object] = {}

    def persistent_id(self, value: object) -> tuple[str, str] | None:
        """Paths into the project, `__file__` among them, come to mean the job's own copies."""
        if type(value) is str and self._snapshot and value.startswith(str(self._root)):
            relative = self._snapshot.holds(value)
            return ("path", relative) if relative else None
        if isinstance(value, ResultRef):
            self.handles.append(value)
            return "result", value.id
        return None

    def reducer_override(self, value: Any) -> Any:
        if type(value) is pathlib.PosixPath:
            return pathlib.PosixPath, (str(value),)
        if isinstance(value, _LRU_CACHE_WRAPPER) and value.__module__ == "__main__":
            # It would go by its name, which the job's `__main__` does not have.
            return functools.lru_cache(**value.cache_parameters()), (value.__wrapped__,)
        if isinstance(value, types.CodeType):
            self.has_bytecode = True
            # cloudpickle hides the file's name, and tracebacks would then show no source.
            make, args = self.dispatch_table[types.CodeType](value)
            return make, tuple(
                value.co_filename if arg == "<dynamic-code>" else arg for arg in args
            )
        if isinstance(value, type | types.FunctionType) and value.__module__ == "__main__":
            name = value.__qualname__
            if vars(sys.modules["__main__"]).get(name) is value:
                self.main_definitions[name] = value
        return super().reducer_override(value)


def pickle_call(call: Call, snapshot: Snapshot | None, named: Mapping[str, object]) -> Pickled:
    """One pickle for all of it, so that arguments which share objects still share them."""
    return _pickle(tuple(call), snapshot, lambda: _name_unpicklable(named, call))


def pickle_overrides(overrides: Mapping[str, object], snapshot: Snapshot | None) -> Pickled:
    return _pickle(dict(overrides), snapshot, lambda: _name_unpicklable(overrides, None))


def _pickle(value: object, snapshot: Snapshot | None, culprit: Callable[[], str]) -> Pickled:
    file = io.BytesIO()
    pickler = _Pickler(file, snapshot)
    try:
        pickler.dump(value)
    except Exception as error:
        raise InvalidInput(
            f"{culprit()} cannot be pickled ({type(error).__name__}: {error}). "
            "Pass plain data, and open files, connections and locks inside the function."
        ) from error
    pickler.dump(dict(pickler.main_definitions))
    if file.tell() > limits.ARGUMENTS:
        raise InvalidInput(
            f"The function and its arguments take {show_size(file.tell())}, and the limit is "
            f"{show_size(limits.ARGUMENTS)}. Put the data where the nodes can read it, "
            "and pass its path."
        )
    version = "{}.{}".format(*sys.version_info)
    return Pickled(file.getvalue(), version if pickler.has_bytecode else None, pickler.handles)


def _name_unpicklable(arguments: Mapping[str, object], call: Call | None) -> str:
    suspects = {f"The argument {name!r}": value for name, value in arguments.items()}
    if (
        call
        and isinstance(function := call.function, types.FunctionType)
        and not _is_picklable(function)
    ):
        code = function.__code__
        used = {name: function.__globals__.get(name) for name in code.co_names}
        used |= zip(code.co_freevars, function.__closure__ or (), strict=True)
        suspects |= {f"{name!r}, which {call.name}() uses,": value for name, value in used.items()}
    return next((name for name, value in suspects.items() if not _is_picklable(value)), "The function")


def _is_picklable(value: object) -> bool:
    try:
        _Pickler(io.BytesIO(), None).dump(value)
    except Exception:  # noqa: BLE001 - pickling runs the user's code
        return False
    return True
