"""Gives a word its type, in the same way on the command line, in YAML and in a sheet."""

import math
import re
from typing import Any

_WORDS = {
    spelling: value
    for word, value in [
        ("null", None),
        ("true", True),
        ("false", False),
        (".inf", math.inf),
        ("-.inf", -math.inf),
        (".nan", math.nan),
    ]
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,999})")
_FLOAT = re.compile(r"[-+]?((\.[0-9]+|[0-9]+\.[0-9]*)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")


def parse_scalar(text: str) -> Any:
    """Return a word's value by YAML 1.2's core schema: `1e-3` is a float, and `no` is text.

    Unlike in YAML, `007` is text too, because a number would lose its zeros.
    """
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    return text
