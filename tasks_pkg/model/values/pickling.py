"""Pickles what passes between a script and its jobs, where cloudpickle would change it on the way.

Every version of Jobyard can load the pickles, except that of a frozen exception.
"""

import functools
import io
import operator
import pickle
import pkgutil
import re
import sys
import types
from typing import Any, BinaryIO

import cloudpickle

Reduced = tuple[Any, ...]
"""What `__reduce__` returns: a callable, its arguments, and perhaps a state."""

_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]")
_TORCH_WRAPPERS = ("_TorchDynamoContext.__call__.", "DisableContext.__call__.")
_LRU_CACHE_WRAPPER: Any = type(functools.cache(len))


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
        if isinstance(value, _LRU_CACHE_WRAPPER) and value.__module__ == "__main__":
            # It would be pickled by its name, which another process's `__main__` does not have.
            return functools.lru_cache(**value.cache_parameters()), (value.__wrapped__,)
        reduced = super().reducer_override(value)
        if reduced is NotImplemented:
            return reduce_cached_property(value) or NotImplemented
        if isinstance(value, type):
            _complete_skeleton(value, reduced)
        elif compiled := reduce_compiled(value):
            return compiled
        else:
            _, _, (_, slots), *_ = reduced
            slots["__globals__"] = sendable_globals(value, slots["__globals__"])
        return reduced

    def _reduce_exception(self, error: BaseException) -> Reduced:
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
        reduced = builtin.__new__, (kind, *arguments), state
        is_frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
        return (*reduced, None, None, set_frozen_state) if is_frozen else reduced


def set_frozen_state(value: object, state: dict[str, Any]) -> None:
    """Set the attributes of a frozen dataclass. Stored pickles name this function."""
    for name, item in state.items():
        object.__setattr__(value, name, item)


def reduce_cached_property(value: object) -> Reduced | None:
    """Reduce a cached property that has a lock, as it does before Python 3.12."""
    if type(value) is not functools.cached_property or not hasattr(value, "lock"):
        return None
    return functools.cached_property, (value.func,), {"attrname": value.attrname}


def reduce_compiled(function: Any) -> Reduced | None:
    """Reduce a function from `torch.compile` to its original and its compiler settings."""
    code = getattr(function, "__code__", None)
    if not (code and code.co_qualname.startswith(_TORCH_WRAPPERS)):
        return None
    closure = dict(zip(code.co_freevars, function.__closure__, strict=True))
    if not closure.keys() >= {"self", "fn"}:
        return None
    return operator.call, (closure["self"].cell_contents, closure["fn"].cell_contents)


def sendable_globals(function: types.FunctionType, used: dict[str, Any]) -> dict[str, Any]:
    """Return a function's globals, with an import for each of a library's that cannot be pickled.

    A library's decorator, such as `jax.checkpoint`, returns a function that is sent by value.
    """
    module = function.__globals__.get("__name__", "__main__")
    is_imported = getattr(sys.modules.get(module), "__dict__", None) is function.__globals__
    is_installed = bool(_INSTALLED.search(str(function.__globals__.get("__file__"))))
    if module == "__main__" or not (is_imported and is_installed):
        return used
    return {
        name: value if _can_pickle(value) else _Import(f"{module}:{name}")
        for name, value in used.items()
    }


class _Import:
    """Is loaded as the object of a name such as `package.module:member`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> Reduced:
        return pkgutil.resolve_name, (self._name,)


def _complete_skeleton(cls: type, reduced: Reduced) -> None:
    """Give a class's copy its full name, and its slots, so that its instances fit the original."""
    build, arguments, *_ = reduced
    if build.__name__ == "_make_skeleton_class":
        _, _, _, namespace, *_ = arguments
        namespace["__qualname__"] = cls.__qualname__
        if "__slots__" in vars(cls) and not issubclass(cls, tuple):  # NamedTuple refuses them.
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
    return value if _can_pickle(value) else repr(value)


def _can_pickle(value: object) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:  # noqa: BLE001 - pickling runs the user's code
        return False
    return True
