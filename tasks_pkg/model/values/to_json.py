"""Converts any value to JSON's types, for records, tables and Celery clients."""

import contextlib
import datetime
import os
import reprlib
from collections.abc import Mapping
from enum import Enum
from typing import Any

from tasks_pkg.model.handles import RESULT_OF, Dependable, ResultRef

_MAX_DEPTH = 50
_MAX_INT_BITS = 4000
"""Python refuses to convert a huge integer to text and back."""
_TOO_LARGE = "is too large or too deeply nested. Pass it in a file."


def plain(value: object, limit: int, *, exact: bool = False) -> Any:
    """Return a value in JSON's types.

    A part that has no such form is replaced by a short description, and so is the whole value if
    it takes more than about `limit` bytes. With `exact`, both cases raise a ValueError instead,
    whose message is written to follow the value's name.
    """
    converter = _Converter(limit, exact=exact)
    if exact:
        return converter.convert(value, 0)
    try:
        return converter.convert(value, 0)
    except Exception:  # noqa: BLE001 - users' classes can raise anything, and this is only a view
        return describe(value)


class _Converter:
    """Converts the parts of one value, and keeps an estimate of their size."""

    def __init__(self, limit: int, *, exact: bool) -> None:
        self._bytes_left = limit
        self._exact = exact

    def convert(self, item: Any, depth: int) -> Any:
        """Return one part in JSON's types, or raise ValueError if a limit is exceeded."""
        self._bytes_left -= len(item) + 4 if isinstance(item, str) else 8
        if self._bytes_left < 0 or depth > _MAX_DEPTH:
            raise ValueError(_TOO_LARGE)
        if item is None or type(item) in (bool, float, str):
            return item
        if type(item) is int and item.bit_length() < _MAX_INT_BITS:
            return item
        if isinstance(item, ResultRef):
            return {RESULT_OF: item.id}
        if isinstance(item, Dependable):
            return item.id
        if isinstance(item, Enum):
            return self.convert(item.value, depth + 1)
        if isinstance(item, os.PathLike):
            return self.convert(os.fsdecode(item).replace(os.sep, "/"), depth)
        if isinstance(item, Mapping):
            return {str(name): self.convert(part, depth + 1) for name, part in item.items()}
        if isinstance(item, set | frozenset):
            return sorted((self.convert(part, depth + 1) for part in item), key=str)
        if isinstance(item, list | tuple):
            return [self.convert(part, depth + 1) for part in item]
        if hasattr(type(item), "__dataclass_fields__"):
            return self.convert(_dataclass_fields(item), depth)
        if _is_array(item):
            if item.nbytes > self._bytes_left:
                raise ValueError(_TOO_LARGE)
            return self.convert(item.tolist(), depth + 1)
        if isinstance(item, datetime.date):
            return item.isoformat()
        if self._exact:
            raise ValueError("has no form as text. Give text, numbers, lists or dicts.")
        return self.convert(describe(item), depth)


def _dataclass_fields(instance: Any) -> dict[str, Any]:
    import dataclasses

    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def _is_array(item: object) -> bool:
    """Return whether this is an array or a tensor, without importing any array library."""
    return hasattr(item, "tolist") and hasattr(item, "shape") and not isinstance(item, type)


def describe(value: object) -> str:
    """Return a short text for any value: a function's name, an array's shape, or a cut `repr`."""
    with contextlib.suppress(Exception):
        if callable(value) and hasattr(value, "__qualname__"):
            return str(value.__qualname__)
        if shape := getattr(value, "shape", None):
            return f"<{type(value).__name__} {'x'.join(map(str, shape))}>"
        short = reprlib.Repr()
        short.maxstring = short.maxother = 120
        return short.repr(value)
    return f"<{type(value).__name__}>"


def number(value: Any) -> float | None:
    """Return a Python, NumPy or tensor scalar as a float, or None for anything else."""
    if isinstance(value, str | bytes):
        return None
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except Exception:  # noqa: BLE001 - each array library has its own error for "not a scalar"
        return None


def numbers_in_result(view: object) -> dict[str, float]:
    """Return the metrics that a job's result gives. A single number is named "result"."""
    return numbers_in(view if isinstance(view, dict) else {"result": view})


def numbers_in(result: object) -> dict[str, float]:
    """Return the numbers in a JSON result by name. They count as the job's metrics.

    A number in a nested dict gets a dotted name, such as "val.f1".
    """
    if not isinstance(result, dict):
        return {}
    numbers = {}
    for name, value in result.items():
        if type(value) in (int, float) and (converted := number(value)) is not None:
            numbers[name] = converted
        for inner_name, inner_number in numbers_in(value).items():
            numbers[f"{name}.{inner_name}"] = inner_number
    return numbers
