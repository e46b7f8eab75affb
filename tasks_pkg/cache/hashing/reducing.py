"""Takes an object apart as pickle would, without what pickle adds that differs between runs."""

import types
from typing import Any, TypeVar

from tasks_pkg.cache.hashing.libraries import significant_state

_REDUCERS = ("__reduce_ex__", "__reduce__", "__getstate__")


def reduce(value: Any) -> str | list[object]:
    """Return the name of a global, or the six items from which pickle builds an object."""
    import cloudpickle

    from tasks_pkg.model.values.pickling import reduce_cached_property

    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    reduced: Any = reduce_cached_property(value)
    if reduced is None:
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return reduced
    # Of the six items that pickle defines, the last four are optional.
    padded: list[Any] = [*reduced, None, None, None, None]
    constructor, args, state, items, pairs, state_setter = padded[:6]
    if type(value) is TypeVar and constructor is not getattr:
        args = args[:-1]  # cloudpickle ends them with a random id.
    if isinstance(value, set | frozenset) and _has_text(value) and args == (list(value),):
        args = (frozenset(value),)  # The order of the list differs in every process.
    if isinstance(value, BaseException) and isinstance(own := object.__getstate__(value), tuple):
        state = state, own  # It has slots, which a job gets although pickle leaves them out.
    state = significant_state(value, state)
    return [constructor, args, state, list(items or ()), list(pairs or ()), state_setter]


def has_reducer_in_python(kind: type) -> bool:
    return any(isinstance(getattr(kind, name), types.FunctionType) for name in _REDUCERS)


def _has_text(members: set[object] | frozenset[object]) -> bool:
    return len(members) > 1 and any(isinstance(member, str) for member in members)
