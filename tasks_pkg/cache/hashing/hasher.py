"""Walks a value and hashes its parts."""

import hashlib
import math
import pathlib
import struct
import sys
import types
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any

from tasks_pkg.cache.hashing import libraries
from tasks_pkg.cache.hashing.addresses import Addresses
from tasks_pkg.cache.hashing.definitions import (
    closure_variables,
    compiled_parts,
    global_data_reached,
    globals_used,
    is_pickled_by_value,
    without_bookkeeping,
)
from tasks_pkg.cache.hashing.reducing import has_reducer_in_python, reduce

Alias = Callable[[object], str | None]
"""Returns a name to hash in place of a value, or None to hash the value itself.

It is for values that are replaced in the job: a path into the project, or a dependency.
"""

_CODE_FIELDS = (
    "co_code",
    "co_consts",
    "co_names",
    "co_varnames",
    "co_freevars",
    "co_cellvars",
    "co_exceptiontable",
    "co_flags",
    "co_argcount",
    "co_posonlyargcount",
    "co_kwonlyargcount",
)


class Unhashable(Exception):
    """A value cannot be hashed. The message says which part of it, and why."""


def _node(tag: str, *parts: bytes) -> bytes:
    """Hash a tag and its parts. Each part's length is included, so parts cannot run together."""
    hasher = hashlib.sha256(tag.encode() + b"\0")
    for part in parts:
        hasher.update(struct.pack("<Q", len(part)))
        hasher.update(part)
    return hasher.digest()


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class Hasher:
    """Hashes one value as a tree, in which each node's hash covers those of its children."""

    def __init__(self, alias: Alias, with_code: bool, addresses: Addresses) -> None:
        self._alias = alias
        self._with_code = with_code
        self._ancestor_depths: dict[int, int] = {}
        """The depth of each object that contains the current one, by id. It reveals cycles."""
        self._definitions: list[Any] = []
        """The functions and classes that are sent by value, in the order in which they were met."""
        self._definition_numbers: dict[int, int] = {}
        """The index of each of those, by id."""
        self._addresses = addresses
        self._library_rules = libraries.LibraryRules()
        self._definition: object = None
        """The function or class whose body is being hashed, if any."""
        self._object_depth = 0
        """How many reduced objects contain the current value."""
        self.has_unseeded_generator = False
        self.has_run_reducer = False
        """Whether Python code has said what to hash. It may answer differently each time."""

    def hash_root(self, value: object) -> bytes:
        """Hash a value, followed by every function and class that it reaches.

        Definitions refer to each other freely, so a reference to one is hashed as a number, and
        its body is hashed once, here.
        """
        parts = [self._hash(value)]
        for definition in self._definitions:  # The list grows as the bodies are hashed.
            self._definition = definition
            if isinstance(definition, type):
                parts.append(self._hash_class(definition))
            else:
                parts.append(self._hash_function(definition))
        return _node("value", *parts)

    def _hash(self, value: Any) -> bytes:
        """Hash any value. A reference to an enclosing object counts by how far up that one is."""
        kind = type(value)
        if (alias := self._alias(value)) is not None:
            return _node("alias", _utf8(alias))
        if value is None or kind is bool:
            return _node(str(value))
        if (kind is str or kind is int) and (self._object_depth or self._definition is not None):
            value = self._addresses.mask(value, is_in_class=isinstance(self._definition, type))
        if kind is str:
            return _node("str", _utf8(value))
        if kind is bytes or kind is bytearray:
            return _node(kind.__name__, value)
        if kind is int:
            return _node("int", b"%x" % value)
        if kind is float:
            return _node("float", b"nan" if math.isnan(value) else struct.pack("<d", value))
        depth = len(self._ancestor_depths)
        if id(value) in self._ancestor_depths:
            return _node("cycle", b"%d" % (depth - self._ancestor_depths[id(value)]))
        self._ancestor_depths[id(value)] = depth
        self._addresses.note(value)
        try:
            return self._hash_compound(value)
        finally:
            del self._ancestor_depths[id(value)]

    def _hash_all(self, tag: str, values: Iterable[object]) -> bytes:
        return _node(tag, *map(self._hash, values))

    def _hash_compound(self, value: Any) -> bytes:
        """Hash a value that may contain others, by the rule for its type."""
        kind = type(value)
        if kind is list or kind is tuple:
            return self._hash_all(kind.__name__, value)
        if kind is set or kind is frozenset:
            return _node(kind.__name__, *sorted(map(self._hash, value)))
        if kind is dict:
            return self._hash_dict(value)
        if isinstance(value, Enum):
            return self._hash_all("enum", [kind, value.name, value.value])
        if kind is pathlib.WindowsPath:  # This is how a job receives it.
            return self._hash_all("path", ["PosixPath", value.as_posix()])
        if isinstance(value, pathlib.PurePath):
            return self._hash_all("path", [kind.__name__, str(value)])
        if isinstance(value, type | types.FunctionType):
            return self._hash_reference(value)
        if isinstance(value, types.CodeType):
            return self._hash_code(value)
        if isinstance(value, types.ModuleType):
            return self._hash_module(value)
        if libraries.is_unseeded_generator(value):
            # Code that uses `scipy.stats.norm` is no more random than code that calls NumPy.
            if self._definition is not None:
                return _node("unseeded generator")
            self.has_unseeded_generator = True
        try:
            substitute = self._library_rules.substitute(value)
        except Exception as error:  # noqa: BLE001 - a subclass runs the user's code
            raise _cannot_hash(value, error) from None
        if substitute:
            return self._hash_all(*substitute)
        if libraries.package_of(kind) == "numpy":
            return self._hash_numpy(value) or self._hash_reduced(value)
        return self._hash_reduced(value)

    def _hash_dict(self, mapping: dict[object, object]) -> bytes:
        """Hash a dict's items in the order of their keys' hashes, so its own order is ignored."""
        items = [(self._hash(key), value) for key, value in mapping.items()]
        items.sort(key=lambda item: item[0])
        parts = []
        for key_hash, value in items:
            parts.append(key_hash + self._hash(value))
        return _node("dict", *parts)

    def _hash_reference(self, definition: Any) -> bytes:
        """Hash a function or class as its name if the job imports it, and otherwise as a number."""
        if not is_pickled_by_value(definition):
            return _node("name", _utf8(definition.__module__), _utf8(definition.__qualname__))
        if id(definition) not in self._definition_numbers:
            self._definition_numbers[id(definition)] = len(self._definitions)
            self._definitions.append(definition)
        return _node("definition", b"%d" % self._definition_numbers[id(definition)])

    def _hash_function(self, function: types.FunctionType) -> bytes:
        """Hash a function's name, defaults and code, and the outer variables that it uses."""
        if compiled := compiled_parts(function):
            return self._hash_all("compiled", compiled)
        parts: list[object] = [
            function.__qualname__,
            function.__defaults__,
            function.__kwdefaults__,
        ]
        variables = closure_variables(function)
        # A lambda has no name to identify it, so its code always counts.
        if self._with_code or function.__name__ == "<lambda>":
            parts += [function.__code__, function.__doc__, vars(function), function.__annotations__]
            used_globals = globals_used(function)
        else:
            used_globals = global_data_reached(function)
        for name in sorted(used_globals):
            variables[f"global {name}"] = used_globals[name]

        variable_hashes = []
        for name, value in variables.items():
            try:
                variable_hashes.append(_node(name, self._hash(value)))
            except Unhashable as error:
                raise Unhashable(f"{function.__name__}() uses {name}, and {error}") from None
        return _node("function", self._hash(parts), *variable_hashes)

    def _hash_class(self, cls: type) -> bytes:
        parts: list[object] = [cls.__qualname__]
        if self._with_code:
            members = libraries.significant_members(without_bookkeeping(vars(cls)))
            parts += [type(cls), cls.__bases__, members]
        return self._hash_all("class", parts)

    def _hash_code(self, code: types.CodeType) -> bytes:
        """Hash a code object, leaving out its file name and line numbers."""
        values = [getattr(code, field) for field in _CODE_FIELDS]
        return self._hash_all("code", [sys.version_info[:2], *values])

    def _hash_module(self, module: types.ModuleType) -> bytes:
        """Hash a module as its name if the job imports it, and otherwise as its members."""
        import cloudpickle

        name = module.__name__
        is_importable = sys.modules.get(name) is module
        if is_importable and name not in cloudpickle.list_registry_pickle_by_value():
            return _node("module", _utf8(name))
        members = {key: value for key, value in vars(module).items() if key[:2] != "__"}
        return self._hash(members)

    def _hash_numpy(self, value: Any) -> bytes | None:
        """Hash a plain NumPy array or scalar, whatever its layout. Return None for other values."""
        numpy = sys.modules["numpy"]
        is_array = type(value) is numpy.ndarray
        if not (is_array or isinstance(value, numpy.generic)):
            return None
        array = numpy.asarray(value)
        header = self._hash([is_array, repr(array.dtype), array.shape])
        # The buffer of an array of objects or of variable-width strings holds pointers.
        if array.dtype.hasobject or array.dtype.kind == "T":
            return _node("array", header, self._hash(array.tolist()))
        if array.dtype.names:  # The gaps between its fields hold whatever was in that memory.
            array = numpy.zeros(array.shape, array.dtype)
            for name in array.dtype.names:
                array[name] = value[name]
        flat = numpy.ascontiguousarray(array).reshape(-1)
        return _node("array", header, flat.view("u1") if flat.nbytes else b"")

    def _hash_reduced(self, value: Any) -> bytes:
        """Hash what pickle would send for a value."""
        try:
            reduced = reduce(value)
        except Exception as error:  # noqa: BLE001 - reducing runs the user's code
            raise _cannot_hash(value, error) from None
        self.has_run_reducer |= has_reducer_in_python(type(value))
        if isinstance(reduced, str):  # The name of a global.
            module = getattr(value, "__module__", None)
            wrapped = getattr(value, "__wrapped__", None) if module == "__main__" else None
            return self._hash_all("global", [module, reduced, wrapped])
        self._object_depth += 1
        node = self._hash_all("object", reduced)
        self._object_depth -= 1
        return node


def _cannot_hash(value: object, error: Exception) -> Unhashable:
    return Unhashable(f"a {type(value).__name__} cannot be hashed ({error})")
