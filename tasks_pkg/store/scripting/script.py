"""A call of a Lua script, with named and typed arguments."""

import json
import re
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False)


class Script(Struct, frozen=True):
    """A subclass declares a script's arguments, and an instance is one call of it.

    The class `WriteFiles` runs `write_files.lua` in the same folder, which gets the fields as
    `args`. A Struct or a dict arrives as a table, bytes as a string, and None as nil.
    """

    @classmethod
    def lua_module(cls) -> str:
        """Return the name of its Lua file, as `require` would take it."""
        package = cls.__module__.removeprefix("tasks_pkg.").rpartition(".")[0]
        return f"{package}.{re.sub(r'(?<!^)(?=[A-Z])', '_', cls.__name__).lower()}"


def new_token() -> str:
    """Return a random name for an attempt or a request, by which a script knows its repeat."""
    return secrets.token_hex(8)


def encode_call(script: Script, *, db: int, outside_signals: bool) -> list[bytes]:
    """Return the ARGV that call.lua reads: one JSON object, and then each argument in bytes."""
    binary_paths: list[tuple[str | int, ...]] = []
    binary_values: list[bytes] = []

    def to_json(value: Any, path: tuple[str | int, ...]) -> Any:
        if isinstance(value, bytes):
            binary_paths.append(path)
            binary_values.append(value)
            return ""
        if isinstance(value, list | tuple):
            if set(map(type, value)) == {str}:  # Long lists of ids are common.
                return value
            return [to_json(item, (*path, index)) for index, item in enumerate(value, 1)]
        if isinstance(value, Struct):
            value = {name: getattr(value, name) for name in value.__struct_fields__}
        elif isinstance(value, str | int | float) or not isinstance(value, Mapping):
            return value
        return {
            name: to_json(item, (*path, name)) for name, item in value.items() if item is not None
        }

    call = {
        "args": to_json(script, ()),
        "binary_paths": binary_paths,
        "db": db,
        "outside_signals": outside_signals,
        "date": datetime.now(UTC).isoformat(),  # Redis gives scripts a clock but no calendar.
    }
    return [_ENCODER.encode(call).encode(errors="replace"), *binary_values]
