"""Any value as JSON's types, for records, tables and Celery clients."""

import contextlib
import datetime
import os
import reprlib
from collections.abc import Mapping
from enum import Enum
from typing import Any

from tasks_pkg.model.handles import RESULT_OF, Dependable, ResultRef

_MAX_DEPTH = 50


_TOO_LARGE = "is too large or too deeply nested. Pass it in a file."


def plain(value: object, limit: int, *, exact: bool = False) -> Any:
    """`value` in JSON's types.

    What has no such form, or takes over about `limit` bytes, is described in words instead. With
    `exact` that is a ValueError, whose text can follow the value's name.
    """
    left = limit

    def convert(item: Any, depth: int) -> Any:
        nonlocal left
        left -= len(item) + 4 if isinstance(item, str) else 8
        if left < 0 or depth > _MAX_DEPTH:
            raise ValueError(_TOO_LARGE)
        if item is None or type(item) in (bool, float, str):
            return item
        if type(item) is int and item.bit_length() < 4000:
            return item
        if isinstance(item, ResultRef):
            return {RESULT_OF: item.id}
        if isinstance(item, Dependable):
            return item.id
        if isinstance(item, Enum):
            return convert(item.value, depth + 1)
        if isinstance(item, os.PathLike):
            return convert(os.fsdecode(item), depth)
        if isinstance(item, Mapping):
            return {str(name): convert(part, depth + 1) for name, part in item.items()}
        if isinstance(item, set | frozenset):
            return sorted((convert(part, depth + 1) for part in item), key=str)
        if isinstance(item, list | tuple):
            return [convert(part, depth + 1) for part in item]
        if hasattr(type(item), "__dataclass_fields__"):
            import dataclasses

            names = [field.name for field in dataclasses.fields(item)]
            return convert({name: getattr(item, name) for name in names}, depth)
        if hasattr(item, "tolist") and hasattr(item, "shape") and not isinstance(item, type):
            if item.nbytes > left:
                raise ValueError(_TOO_LARGE)
            return convert(item.tolist(), depth + 1)
        if isinstance(item, datetime.date):
            return item.isoformat()
        if exact:
            raise ValueError("has no form as text. Give text, numbers, lists or dicts.")
        return convert(describe(item), depth)

    if exact:
        return convert(value, 0)
    try:
        return convert(value, 0)
    except Exception:  # noqa: BLE001 - users' classes can raise anything, and this is only a view
        return describe(value)


def describe(value: object) -> str:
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
    """A Python, NumPy or tensor scalar as a float; None for anything else."""
    if isinstance(value, str | bytes):
        return None
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except Exception:  # noqa: BLE001 - each array library has its own error for "not a scalar"
        return None


def numbers_in(result: object) -> dict[str, float]:
    """The numbers in a plain result, which count as metrics. A nested one is named "val.f1"."""
    if not isinstance(result, dict):
        return {}
    found = {}
    for name, value in result.items():
        if type(value) in (int, float) and (converted := number(value)) is not None:
            found[name] = converted
        found |= {f"{name}.{inner}": each for inner, each in numbers_in(value).items()}
    return found
