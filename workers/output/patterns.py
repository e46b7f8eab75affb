"""Reads metrics from lines of output."""

import contextlib
import math
from collections.abc import Callable, Mapping

import regex

from tasks_pkg.model.metrics import STEP
from tasks_pkg.model.values.text import printable

_MATCHED_PART = 4000
_SECONDS_A_LINE = 1.0


class Patterns:
    """Not with `re`, which holds the interpreter's lock, and so could stall every lease."""

    def __init__(self, patterns: Mapping[str, str], note: Callable[[str], None]) -> None:
        self._compiled = {name: regex.compile(pattern) for name, pattern in patterns.items()}
        self._note = note

    def __bool__(self) -> bool:
        return bool(self._compiled)

    def read(self, line: bytes) -> tuple[float | None, dict[str, float]]:
        """The step and the values that a line gives."""
        text, values = printable(line[:_MATCHED_PART].decode(errors="replace")), {}
        for name, pattern in list(self._compiled.items()):
            try:
                match = pattern.search(text, concurrent=True, timeout=_SECONDS_A_LINE)
            except TimeoutError:
                del self._compiled[name]
                self._note(f"The pattern for {name} is dropped: one line took it over a second.")
                continue
            if match:
                # A pattern such as ([\d.]+) stops short in 1e-05, and would make that 1.
                exponent = regex.match(r"[eE][-+]?\d+", text[match.end(1) :])
                with contextlib.suppress(ValueError):
                    values[name] = float(
                        (match[1] or "").rstrip(".,") + (exponent[0] if exponent else "")
                    )
        step = values.pop(STEP, math.nan)
        return step if math.isfinite(step) else None, values
