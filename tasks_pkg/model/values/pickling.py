"""Pickles what passes between a script and its jobs, where cloudpickle would change it on the way.

The pickles need only cloudpickle to load, so every version of Jobyard can read them.
"""

import io
import pickle
import types
from typing import Any, BinaryIO

import cloudpickle


def dumps_error(error: BaseException) -> bytes:
    """Pickle an exception, with text in place of each of its parts that cannot be pickled."""
    file = io.BytesIO()
    Pickler(file, is_lenient=True).dump(error)
    return file.getvalue()


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles as cloudpickle does, but keeps exceptions and the slots of classes as they are."""

    def __init__(self, file: BinaryIO, *, is_lenient: bool = False) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._is_lenient = is_lenient

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, BaseException) and not _says_how_to_pickle(type(value)):
            return self._reduce_exception(value)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            _keep_slots(value, reduced)
        return reduced

    def _reduce_exception(self, error: BaseException) -> tuple[Any, ...]:
        """Rebuild an exception from its attributes, without a call of its class.

        Pickle would call the class with `args`, which is often not what its constructor takes.
        """
        kind = type(error)
        builtin = next(base for base in kind.__mro__ if _is_builtin(base))
        state = _attributes(error)
        arguments = state["args"]
        if self._is_lenient:
            state = {name: _or_text(value) for name, value in state.items()}
            state["args"] = arguments = tuple(map(_or_text, arguments))
        if isinstance(error, BaseExceptionGroup):
            arguments = error.message, error.exceptions
        return builtin.__new__, (kind, *arguments), state


def _keep_slots(cls: type, reduced: tuple[Any, ...]) -> None:
    """Make a class's copy with its slots, so that the copy's instances fit the original."""
    build, arguments, *_ = reduced
    has_slots = "__slots__" in vars(cls) and not issubclass(cls, tuple)  # NamedTuple refuses them.
    if has_slots and build.__name__ == "_make_skeleton_class":
        _, _, _, namespace, *_ = arguments
        namespace["__slots__"] = vars(cls)["__slots__"]


def _says_how_to_pickle(kind: type) -> bool:
    """Return whether a class of exceptions has its own rule, or state that only it can reach."""
    if kind in cloudpickle.Pickler.dispatch_table:
        return True
    own_bases = [base for base in kind.__mro__ if not _is_builtin(base)]
    return any(
        vars(base).keys() & {"__reduce__", "__reduce_ex__"}
        or isinstance(vars(base).get("__init__"), types.WrapperDescriptorType)
        for base in own_bases
    )


def _is_builtin(kind: type) -> bool:
    return kind.__module__ == "builtins"


def _attributes(error: BaseException) -> dict[str, Any]:
    """Return an exception's `args`, its `__dict__`, and the slots that are set, such as `errno`."""
    attributes = {"args": error.args}
    for base in type(error).__mro__:
        if base is BaseExceptionGroup:  # Its slots cannot be set.
            continue
        for name, member in vars(base).items():
            if isinstance(member, types.MemberDescriptorType) and hasattr(error, name):
                value = getattr(error, name)
                # A built-in slot reads as None while it is unset. An `obj` may be a whole model.
                if not (_is_builtin(base) and (value is None or name == "obj")):
                    attributes[name] = value
    return attributes | vars(error)


def _or_text(value: object) -> object:
    try:
        cloudpickle.dumps(value)
    except Exception:  # noqa: BLE001 - pickling runs the user's code
        return repr(value)
    return value
