"""A digest of any value, the same in every process and on every machine.

Equal digests must mean that a job cannot tell the values apart. So whatever has no rule of its own
is read as pickle would read it, and whatever pickle cannot read is an error.
"""

import dis
import hashlib
import math
import pathlib
import struct
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import Any

Alias = Callable[[object], str | None]
"""Names a value that means something else in the job: a shipped path, or a dependency."""

DIGEST_BYTES = 16
"""Of SHA-256. It need hold only against chance, since whoever can submit is trusted."""

_CLASS_BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl"}
_GLOBAL_OPCODES = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS", "DELETE_GLOBAL"}


class Unhashable(Exception):
    """The text says which part of the value, and why."""


def digest(value: object, alias: Alias = lambda _: None, *, with_code: bool = True) -> str:
    """Without code, functions and classes count by their names and by the data that they hold."""
    try:
        return _Hasher(alias, with_code).hash_root(value)[:DIGEST_BYTES].hex()
    except RecursionError:
        raise Unhashable("it is nested too deeply") from None


def travels_by_value(definition: Any) -> bool:
    """Whether cloudpickle sends a function's or a class's code, instead of only its name."""
    import cloudpickle

    module = getattr(definition, "__module__", None) or "__main__"
    registered = cloudpickle.list_registry_pickle_by_value()
    if module == "__main__" or any(f"{module}.".startswith(f"{each}.") for each in registered):
        return True
    found: object = sys.modules.get(module)
    for name in definition.__qualname__.split("."):
        found = getattr(found, name, None)
    is_compiled = isinstance(definition, type) and not definition.__flags__ & (1 << 9)
    return found is not definition and not is_compiled


def _node(tag: str, *parts: bytes) -> bytes:
    hasher = hashlib.sha256(tag.encode() + b"\0")
    for part in parts:
        hasher.update(struct.pack("<Q", len(part)))
        hasher.update(part)
    return hasher.digest()


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class _Hasher:
    def __init__(self, alias: Alias, with_code: bool) -> None:
        self._alias = alias
        self._with_code = with_code
        self._ancestor_depths: dict[int, int] = {}
        self._definitions: list[Any] = []
        self._numbers: dict[int, int] = {}

    def hash_root(self, value: object) -> bytes:
        """Definitions refer to each other freely, so each is numbered, and read once at the end."""
        parts = [self._hash(value)]
        for definition in self._definitions:
            read = self._hash_class if isinstance(definition, type) else self._hash_function
            parts.append(read(definition))
        return _node("value", *parts)

    def _hash(self, value: Any) -> bytes:
        kind = type(value)
        if (alias := self._alias(value)) is not None:
            return _node("alias", _utf8(alias))
        if value is None or kind is bool:
            return _node(str(value))
        if kind is str or kind is bytes or kind is bytearray:
            return _node(kind.__name__, _utf8(value) if kind is str else value)
        if kind is int:
            return _node("int", b"%x" % value)
        if kind is float:
            return _node("float", b"nan" if math.isnan(value) else struct.pack("<d", value))
        if id(value) in self._ancestor_depths:
            return _node("cycle", b"%d" % (len(self._ancestor_depths) - self._ancestor_depths[id(value)]))
        self._ancestor_depths[id(value)] = len(self._ancestor_depths)
        try:
            return self._hash_compound(value)
        finally:
            del self._ancestor_depths[id(value)]

    def _hash_all(self, tag: str, values: Iterable[object]) -> bytes:
        return _node(tag, *map(self._hash, values))

    def _hash_compound(self, value: Any) -> bytes:
        kind = type(value)
        if kind is list or kind is tuple:
            return self._hash_all(kind.__name__, value)
        if kind is set or kind is frozenset:
            return _node(kind.__name__, *sorted(map(self._hash, value)))
        if kind is dict:
            keyed = sorted(
                ((self._hash(key), item) for key, item in value.items()), key=lambda x: x[0]
            )
            return _node("dict", *(key + self._hash(item) for key, item in keyed))
        if isinstance(value, Enum):
            return self._hash_all("enum", [kind, value.name, value.value])
        if isinstance(value, pathlib.PurePath):
            return self._hash_all("path", [kind.__name__, str(value)])
        if isinstance(value, type | types.FunctionType):
            return self._hash_reference(value)
        if isinstance(value, types.CodeType):
            return self._hash_code(value)
        if isinstance(value, types.ModuleType):
            return self._hash_module(value)
        if kind.__module__.partition(".")[0] in ("numpy", "pandas") and (
            known := self._array(value)
        ):
            return known
        return self._hash_reduced(value)

    def _hash_reference(self, value: Any) -> bytes:
        if not travels_by_value(value):
            return _node("name", _utf8(value.__module__), _utf8(value.__qualname__))
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._definitions)
            self._definitions.append(value)
        return _node("definition", b"%d" % self._numbers[id(value)])

    def _hash_function(self, function: types.FunctionType) -> bytes:
        code = function.__code__
        held = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                held[name] = cell.cell_contents
            except ValueError:
                continue
        # From Python 3.14, a class's annotations are a function that holds the class's members.
        if isinstance(members := held.get("__classdict__"), dict):
            held["__classdict__"] = _without_bookkeeping(members)
        parts = [function.__qualname__, function.__defaults__, function.__kwdefaults__]
        # A lambda has no name to go by.
        if self._with_code or function.__name__ == "<lambda>":
            parts += [code, function.__doc__, vars(function), function.__annotations__]  # type: ignore[list-item]
            reached = _global_names(code) & function.__globals__.keys()
            held |= {f"global {name}": function.__globals__[name] for name in sorted(reached)}
        else:
            held |= {
                f"global {name}": value for name, value in sorted(_global_data_reached(function).items())
            }
        pairs = []
        for name, value in held.items():
            try:
                pairs.append(_node(name, self._hash(value)))
            except Unhashable as error:
                raise Unhashable(f"{function.__name__}() uses {name}, and {error}") from None
        return _node("function", self._hash(parts), *pairs)

    def _hash_class(self, cls: type) -> bytes:
        body = [type(cls), cls.__bases__, _without_bookkeeping(vars(cls))] if self._with_code else []
        return self._hash_all("class", [cls.__qualname__, *body])

    def _hash_code(self, code: types.CodeType) -> bytes:
        """All but its file and its line numbers."""
        fields = "code consts names varnames freevars cellvars exceptiontable flags"
        fields += " argcount posonlyargcount kwonlyargcount"
        values = [getattr(code, f"co_{field}") for field in fields.split()]
        return self._hash_all("code", [sys.version_info[:2], *values])

    def _hash_module(self, module: types.ModuleType) -> bytes:
        import cloudpickle

        name = module.__name__
        if (
            sys.modules.get(name) is module
            and name not in cloudpickle.list_registry_pickle_by_value()
        ):
            return _node("module", _utf8(name))
        return self._hash({key: item for key, item in vars(module).items() if key[:2] != "__"})

    def _array(self, value: Any) -> bytes | None:
        """NumPy's and pandas's own pickles depend on memory layout and on their history."""
        numpy, pandas = sys.modules["numpy"], sys.modules.get("pandas")
        if type(value) is numpy.ndarray or isinstance(value, numpy.generic):
            array = numpy.asarray(value)
            form = self._hash([type(value) is numpy.ndarray, repr(array.dtype), array.shape])
            if array.dtype.hasobject or array.dtype.kind == "T":
                return _node("array", form, self._hash(array.tolist()))
            data = numpy.ascontiguousarray(array).reshape(-1)
            return _node("array", form, data.view("u1") if data.nbytes else b"")
        if pandas is None:
            return None
        if type(value) is pandas.DataFrame:
            columns = [value.iloc[:, at].array for at in range(value.shape[1])]
            return self._hash_all("frame", [value.index, value.columns, value.attrs, *columns])
        if type(value) is pandas.Series:
            return self._hash_all("series", [value.name, value.index, value.attrs, value.array])
        if isinstance(value, pandas.MultiIndex):
            return self._hash_all("levels", [value.get_level_values(at) for at in range(value.nlevels)])
        if isinstance(value, pandas.Index):
            return self._hash_all("index", [value.name, str(getattr(value, "freq", None)), value.array])
        if isinstance(value, pandas.Categorical):
            return self._hash_all("categories", [value.categories, value.ordered, value.codes])
        if isinstance(value, pandas.api.extensions.ExtensionArray):
            is_numpy = (
                isinstance(value, pandas.arrays.NumpyExtensionArray) or value.dtype.kind in "mM"
            )
            content = numpy.asarray(value) if is_numpy else list(value)
            return self._hash_all("column", [repr(value.dtype), content])
        return None

    def _hash_reduced(self, value: Any) -> bytes:
        import cloudpickle

        try:
            reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
            reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception as error:  # noqa: BLE001 - reducing runs the user's code
            raise Unhashable(f"a {type(value).__name__} cannot be hashed ({error})") from None
        if isinstance(reduced, str):
            module = getattr(value, "__module__", None)
            wrapped = getattr(value, "__wrapped__", None) if module == "__main__" else None
            return self._hash_all("global", [module, reduced, wrapped])
        make, args, state, items, pairs, setter = [*list(reduced), *[None] * 4][:6]
        return self._hash_all(
            "object", [make, args, state, list(items or ()), list(pairs or ()), setter]
        )


def _without_bookkeeping(members: Mapping[str, object]) -> dict[str, object]:
    return {name: each for name, each in members.items() if name not in _CLASS_BOOKKEEPING}


def _global_names(code: types.CodeType) -> set[str]:
    names = {each.argval for each in dis.get_instructions(code) if each.opname in _GLOBAL_OPCODES}
    nested = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return names.union(*map(_global_names, nested))


def _global_data_reached(function: types.FunctionType) -> dict[str, object]:
    """The globals that are no code, such as parsed arguments, of it and of what it calls."""
    data, functions = {}, [function]
    for each in functions:
        for name in _global_names(each.__code__) & each.__globals__.keys():
            value = each.__globals__[name]
            if isinstance(value, types.FunctionType):
                functions += [value] * (travels_by_value(value) and value not in functions)
            elif not isinstance(value, type | types.ModuleType | types.BuiltinFunctionType):
                data[name] = value
    return data
