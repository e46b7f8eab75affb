"""Writes and reads records as JSON.

The standard library writes the text because msgspec's own encoder turns NaN into null, and refuses
file names that are not UTF-8.
"""

import json
from collections.abc import Callable
from typing import TypeVar

import msgspec

from tasks_pkg.model.states import accepts_unknown_values

_T = TypeVar("_T")
_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)


def encode(value: object) -> bytes:
    """Return a value as compact JSON."""
    return _ENCODER.encode(msgspec.to_builtins(value)).encode()


def strictly_json(value: object) -> object:
    """Return a view in JSON's own types, which have null for NaN and the infinities."""
    return json.loads(encode(value), parse_constant=lambda _: None)


def decode(data: bytes | str, kind: type[_T]) -> _T:
    """Parse JSON, and return it as an instance of `kind`."""
    return convert(json.loads(data), kind)


def quick_decoder(kind: type[_T]) -> Callable[[bytes], _T]:
    """Return a function that decodes as `decode` does, but faster unless the text has a NaN."""
    strict = msgspec.json.Decoder(kind).decode

    def decode_quickly(data: bytes) -> _T:
        try:
            return strict(data)
        except ValueError:
            return decode(data, kind)

    return decode_quickly


def convert(stored: object, kind: type[_T]) -> _T:
    """Return parsed JSON as an instance of `kind`.

    A later Jobyard may have written it, so unknown fields are ignored and unknown enum values are
    kept.
    """
    token = accepts_unknown_values.set(True)
    try:
        return msgspec.convert(stored, kind)
    finally:
        accepts_unknown_values.reset(token)
