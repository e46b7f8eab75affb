"""Users' text, made safe to show."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from tasks_pkg.model.handles import RESULT_OF

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` less colour and cursor sequences, with other control codes spelled out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], _ESCAPE_SEQUENCE.sub("", text))


def one_line(text: str, limit: int) -> str:
    line = " ".join(printable(text[: limit * 4]).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def show_value(value: Any) -> str:
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:.5g}"
    if isinstance(value, dict) and list(value) == [RESULT_OF]:
        return f"<result of {value[RESULT_OF]}>"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def show_pairs(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={show_value(value)}" for name, value in values.items())


def decode_text(data: bytes) -> str:
    """A file as an editor or a spreadsheet saved it: UTF-8 or UTF-16, or else Windows-1252."""
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return data.decode("utf-16", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")
