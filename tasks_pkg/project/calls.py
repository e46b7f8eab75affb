"""Pickles a call for tasks_pkg.runtime.fork_server.function to load."""

import io
import pathlib
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.handles import ResultRef
from tasks_pkg.model.targets.calls import Call
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.pickling import Pickler
from tasks_pkg.model.values.units import show_size
from tasks_pkg.project.snapshot import Snapshot

OnClass = Callable[[type], None]
"""Is told of each class before it is pickled."""


class Pickled(NamedTuple):
    """Holds a pickle, with what a job needs in order to load it."""

    data: bytes
    python: str | None
    """The version of Python that can load it, or None if it contains no bytecode."""
    handles: list[ResultRef]
    """The jobs and batches in it, which the job will find replaced by their results."""


class _Pickler(Pickler):
    """Pickles values for a job, and notes the bytecode, dependencies and definitions in them."""

    def __init__(self, file: io.BytesIO, snapshot: Snapshot | None, on_class: OnClass) -> None:
        super().__init__(file)
        self._snapshot = snapshot
        self._on_class = on_class
        self._path_start = snapshot.path_start if snapshot else ""
        self.has_bytecode = False
        self.handles: list[ResultRef] = []
        self.main_definitions: dict[str, object] = {}
        """The top-level functions and classes of `__main__` that were pickled, by name."""

    def persistent_id(self, value: object) -> tuple[str, str] | None:
        """Return a reference for the job to resolve, or None to pickle the value itself.

        A path into the project, such as `__file__`, resolves to a path into the job's workspace.
        A job or a batch resolves to its result.
        """
        if type(value) is str and self._snapshot and value.startswith(self._path_start):
            relative = self._snapshot.workspace_path(value)
            return ("path", relative) if relative else None
        if isinstance(value, ResultRef):
            self.handles.append(value)
            return "result", value.id
        return None

    def reducer_override(self, value: Any) -> Any:
        """Reduce the values for which cloudpickle's own way does not suit a job."""
        if type(value) in (pathlib.PosixPath, pathlib.WindowsPath):
            # As one string, the path is seen by `persistent_id`.
            return pathlib.PosixPath, (value.as_posix(),)
        if isinstance(value, type):
            self._on_class(value)
        if isinstance(value, types.CodeType):
            self.has_bytecode = True
            # cloudpickle hides the file's name, and tracebacks would then show no source.
            constructor, args = self.dispatch_table[types.CodeType](value)
            restored = [value.co_filename if arg == "<dynamic-code>" else arg for arg in args]
            return constructor, tuple(restored)
        if isinstance(value, type | types.FunctionType) and value.__module__ == "__main__":
            name = value.__qualname__
            if vars(sys.modules["__main__"]).get(name) is value:
                self.main_definitions[name] = value
        return super().reducer_override(value)


def pickle_call(
    call: Call, snapshot: Snapshot | None, on_class: OnClass, named: Mapping[str, object]
) -> Pickled:
    """Pickle a function together with its arguments, so that shared objects stay shared.

    `named` has the arguments by name, so that an error can say which one cannot be pickled.
    """
    return _pickle(tuple(call), snapshot, on_class, lambda: _name_unpicklable(named, call))


def pickle_overrides(
    overrides: Mapping[str, object], snapshot: Snapshot | None, on_class: OnClass
) -> Pickled:
    """Pickle arguments that replace those of the same names in a call that is already pickled."""
    return _pickle(dict(overrides), snapshot, on_class, lambda: _name_unpicklable(overrides, None))


def _pickle(
    value: object, snapshot: Snapshot | None, on_class: OnClass, name_culprit: Callable[[], str]
) -> Pickled:
    """Pickle a value, followed by the definitions that the job must put in its `__main__`."""
    file = io.BytesIO()
    pickler = _Pickler(file, snapshot, on_class)
    try:
        pickler.dump(value)
    except Exception as error:
        raise InvalidInput(
            f"{name_culprit()} cannot be pickled ({type(error).__name__}: {error}). "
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
    """Name the part of a call that cannot be pickled, as the subject of a sentence."""
    for name, value in arguments.items():
        if not _is_picklable(value):
            return f"The argument {name!r}"
    if call and isinstance(call.function, types.FunctionType) and not _is_picklable(call.function):
        for name, value in _outer_variables(call.function).items():
            if not _is_picklable(value):
                return f"{name!r}, which {call.name}() uses,"
    return "The function"


def _outer_variables(function: types.FunctionType) -> dict[str, object]:
    """Return the globals that a function may use, and the cells of its closure, by name."""
    code = function.__code__
    variables: dict[str, object] = {name: function.__globals__.get(name) for name in code.co_names}
    variables.update(zip(code.co_freevars, function.__closure__ or (), strict=True))
    return variables


def _is_picklable(value: object) -> bool:
    try:
        _Pickler(io.BytesIO(), None, lambda _: None).dump(value)
    except Exception:  # noqa: BLE001 - pickling runs the user's code
        return False
    return True
