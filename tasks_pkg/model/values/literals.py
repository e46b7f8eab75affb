"""Reads the values that users type on the command line and in a sheet's cells."""

import re
from collections.abc import Iterable
from typing import Any

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.values.documents import Malformed
from tasks_pkg.model.values.scalars import parse_scalar


def parse_value(text: str) -> Any:
    """Return a scalar, or a list, a mapping or quoted text as YAML writes them on one line."""
    if not text.startswith(("[", "{", '"', "'")):
        return parse_scalar(text)
    from tasks_pkg.model.values.yaml_text import parse_yaml  # It is slow to import.

    try:
        return parse_yaml(text).value
    except Malformed:
        raise InvalidInput(
            f"{text!r:.80} is not a well-formed list, mapping or quoted text. "
            "Close its brackets and quotes, put a space after each key's colon, "
            "or put it in quotes to pass it as text."
        ) from None


def reads_oddly(text: str) -> bool:
    """Return whether a number looks like a version or a hash, whose spelling matters."""
    return re.fullmatch(r"[1-9]\d*\.\d+0|\d{3,}e\d+", text) is not None


def split_pairs(words: Iterable[str], what: str) -> dict[str, str]:
    """Return NAME=VALUE words as a dict. `what` is the noun that an error uses for one."""
    pairs: dict[str, str] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not name or not equals:
            raise InvalidInput(f"{word!r} is not a {what}. Write it as NAME=VALUE.")
        if name in pairs:
            raise InvalidInput(f"{name!r} is the name of more than one {what}. Keep one.")
        pairs[name] = value
    return pairs
