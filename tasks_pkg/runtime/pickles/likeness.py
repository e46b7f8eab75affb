"""Compares a class with the definition that a pickle has of one.

They are alike if they have the same bases, fields, attributes and methods. A method counts by its
code, defaults and closure, and by the functions and the upper-case constants among its globals.
Other globals do not count, since scripts and jobs both change them as they run.
"""

import functools
import io
import types
from collections.abc import Iterable, Mapping
from enum import EnumType
from typing import Any, NamedTuple

import cloudpickle

from tasks_pkg.cache.hashing import Unhashable, digest
from tasks_pkg.cache.hashing.definitions import closure_variables, globals_used
from tasks_pkg.cache.hashing.libraries import significant_members

_FIELD_LISTS = ("__annotations__", "__slots__")
_CONSTANT_TYPES = (bool, int, float, str, bytes, tuple, frozenset)
_METHOD_PARTS: Mapping[type, tuple[str, ...]] = {
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    functools.cached_property: ("func",),
}


class Definition(NamedTuple):
    """Holds a class as cloudpickle takes it apart."""

    module: str | None
    name: str
    bases: tuple[Any, ...]
    enum_members: Mapping[str, Any] = {}
    members: Mapping[str, Any] = {}


def is_defined_as(cls: type, stored: Definition, loaded_as: type) -> bool:
    """Return whether a class is like `stored`, which refers to itself as `loaded_as`."""
    reduced = cloudpickle.Pickler(io.BytesIO()).reducer_override(cls)
    if reduced is NotImplemented:
        return False
    _, arguments, (members, _), *_ = reduced
    if isinstance(cls, EnumType):
        here = Definition(stored.module, stored.name, arguments[0], arguments[3], members)
    else:
        here = Definition(stored.module, stored.name, arguments[2], {}, members)
    shared_names = here.members.keys() & stored.members.keys()
    return _Comparison(cls, loaded_as).are_alike(
        _outline(here, shared_names), _outline(stored, shared_names)
    )


def has_enum_members(cls: type, stored: Definition) -> bool:
    """Return whether a class has all the stored enum members, if any, with the same values."""
    members = getattr(cls, "__members__", {})
    values = {name: members[name].value for name in stored.enum_members if name in members}
    return _Comparison(cls, cls).are_alike(values, dict(stored.enum_members))


def _outline(definition: Definition, shared_names: Iterable[str]) -> list[object]:
    """Return what counts of a class.

    Libraries keep their books in attributes with special names, and add others at first use.
    """
    members = significant_members(definition.members)
    methods = {name: member for name, member in members.items() if _is_method(member)}
    attributes = {name: members[name] for name in shared_names if not _is_special(name)}
    fields = [list(members.get(name, ())) for name in _FIELD_LISTS]
    bases = [getattr(base, "__origin__", base) for base in definition.bases]
    return [bases, dict(definition.enum_members), fields, methods | attributes]


def _is_method(member: object) -> bool:
    return type(member) is types.FunctionType or type(member) in _METHOD_PARTS


def _is_special(name: str) -> bool:
    return name == "_abc_impl" or (name.startswith("_") and name.endswith("_"))


class _Comparison:
    """Compares values of which one may refer to a class, and the other to its stand-in."""

    def __init__(self, cls: type, stand_in: type) -> None:
        self._pairs: dict[tuple[int, int], object] = {(id(cls), id(stand_in)): None}
        """The pairs met so far, which ends cycles. Each is kept, so that no id is reused."""

    def are_alike(self, here: Any, stored: Any) -> bool:
        if here is stored or (id(here), id(stored)) in self._pairs:
            return True
        self._pairs[id(here), id(stored)] = here, stored
        kind = type(here)
        if kind is not type(stored) or isinstance(here, type):
            return False
        if kind is list or kind is tuple:
            return len(here) == len(stored) and all(map(self.are_alike, here, stored))
        if kind is dict and here.keys() == stored.keys():
            return all(self.are_alike(here[key], stored[key]) for key in here)
        if _is_method(here):
            return self.are_alike(_parts_of(here), _parts_of(stored))
        try:
            return digest(here) == digest(stored)
        except Unhashable:
            return False


def _parts_of(method: Any) -> list[object]:
    if type(method) in _METHOD_PARTS:
        return [getattr(method, name) for name in _METHOD_PARTS[type(method)]]
    reached = {
        name: value
        for name, value in globals_used(method).items()
        if type(value) is types.FunctionType or (name.isupper() and type(value) in _CONSTANT_TYPES)
    }
    defaults = [method.__defaults__, method.__kwdefaults__]
    return [method.__code__, defaults, closure_variables(method), reached]
