"""Writes a parameter as the words that are appended to a command, in each style of flags."""

import json
import re
from typing import Any

from tasks_pkg.model.options.parsers import EQUALS, HYDRA

_PLAIN_TO_HYDRA = re.compile(
    r"(?!(true|false|null|inf|nan)$)[a-z_/][\w/.-]*", re.IGNORECASE | re.ASCII
)
"""Hydra reads such a word as the same text, without quotes."""


def as_words(name: str, value: Any, style: bool | str) -> list[str]:
    """Return the words that pass a parameter. The style True stands for `--name value`."""
    if style == HYDRA:
        return [f"{name}={hydra_text(value)}"]
    if style == EQUALS:
        # Fire, absl, Click and `literal_eval` all read Python's spelling, such as False.
        return [f"--{name}={value}"]
    return _as_flag_and_value(name, value) if style else []


def as_text(value: Any) -> str:
    """Return text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def hydra_text(value: Any) -> str:
    """Write a value in the grammar of Hydra's overrides."""
    if isinstance(value, list):
        return f"[{','.join(map(hydra_text, value))}]"
    if isinstance(value, dict):
        items = (f"{_hydra_key(key)}:{hydra_text(item)}" for key, item in value.items())
        return f"{{{','.join(items)}}}"
    if isinstance(value, str) and not _PLAIN_TO_HYDRA.fullmatch(value):
        # Backslashes are special only before a quote, which includes the closing one.
        escaped = re.sub(r"\\+(?='|\Z)", r"\g<0>\g<0>", value).replace("'", r"\'")
        return f"'{escaped}'"
    return repr(value) if isinstance(value, float) else as_text(value)


def _hydra_key(key: str) -> str:
    """Write a dict's key, which Hydra does not let us quote."""
    return re.sub(r"[\\()\[\]{}:=, \t]", r"\\\g<0>", key)


def _as_flag_and_value(name: str, value: Any) -> list[str]:
    """Return `--name value`. True gives the flag alone, and False and None give nothing."""
    if value is True:
        return [f"--{name}"]
    if value is False or value is None:
        return []
    text = as_text(value)
    # Parsers take a separate "-1e-3" or "-x" for a flag, although argparse accepts a plain "-1".
    if text.startswith("-") and not re.fullmatch(r"-\d*\.?\d+", text):
        return [f"--{name}={text}"]
    return [f"--{name}", text]
