"""Reads users' text, and makes it safe to show."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.handles import RESULT_OF

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Remove colour and cursor sequences from text, and spell out its other control codes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], _ESCAPE_SEQUENCE.sub("", text))


def one_line(text: str, limit: int) -> str:
    """Return printable text on one line, cut to `limit` characters."""
    line = " ".join(printable(text[: limit * 4]).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def last_line(output: bytes | str) -> str:
    """Return the last line of a program's output, which usually says why it failed."""
    text = output if isinstance(output, str) else output.decode(errors="replace")
    return text.strip().rpartition("\n")[2]


def show_value(value: Any) -> str:
    """Return a parameter or a metric as short text."""
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:.5g}"
    if isinstance(value, dict) and list(value) == [RESULT_OF]:
        return f"<result of {value[RESULT_OF]}>"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def show_pairs(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={show_value(value)}" for name, value in values.items())


def decode_text(data: bytes, file: object) -> str:
    """Return the text of a file that was saved as UTF-8, UTF-16 or Windows-1252."""
    from ftfy import guess_bytes  # It is slow to import.

    try:
        text, _encoding = guess_bytes(data)
    except UnicodeDecodeError as error:
        raise InvalidInput(
            f"{file} is not valid {error.encoding}: {error.reason}. Save it again as UTF-8."
        ) from None
    return text.removeprefix("\N{BYTE ORDER MARK}")
