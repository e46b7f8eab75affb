"""Reads metrics from lines of output."""

import contextlib
import math
from collections.abc import Callable, Mapping

import regex

from tasks_pkg.model.logs.ranks import of_first_rank
from tasks_pkg.model.metrics import STEP
from tasks_pkg.model.values.text import printable

_MAX_MATCHED_BYTES = 4000
_MAX_SECONDS_PER_LINE = 1.0
_RANK_LABEL = regex.compile(r"\\\[(rank|default)")


class Patterns:
    """Matches a job's metric patterns against its lines, and drops any that is too slow.

    It uses `regex` because `re` holds the interpreter's lock, and so could stall every lease.
    """

    def __init__(self, patterns: Mapping[str, str], note: Callable[[str], None]) -> None:
        self._compiled = {name: regex.compile(pattern) for name, pattern in patterns.items()}
        self._note = note
        self._names_a_rank = any(map(_RANK_LABEL.search, patterns.values()))

    def __bool__(self) -> bool:
        return bool(self._compiled)

    def read(self, line: bytes) -> tuple[float | None, dict[str, float]]:
        """Return the step and the values that a line gives.

        Only rank 0 of a distributed job counts, unless a pattern chooses its rank itself.
        """
        if not self._names_a_rank:
            line = of_first_rank(line)
        text = printable(line[:_MAX_MATCHED_BYTES].decode(errors="replace"))
        values = {}
        for name, pattern in list(self._compiled.items()):
            try:
                match = pattern.search(text, concurrent=True, timeout=_MAX_SECONDS_PER_LINE)
            except TimeoutError:
                del self._compiled[name]
                self._note(f"The pattern for {name} is dropped: one line took it over a second.")
                continue
            if match:
                with contextlib.suppress(ValueError):
                    values[name] = _number_in(match, text)
        step = values.pop(STEP, math.nan)
        return step if math.isfinite(step) else None, values


def _number_in(match: "regex.Match[str]", text: str) -> float:
    """Return the number in a match's first group, or raise ValueError if it holds none."""
    digits = (match[1] or "").rstrip(".,")
    # A pattern such as ([\d.]+) stops short in 1e-05, and would make that 1.
    if exponent := regex.match(r"[eE][-+]?\d+", text[match.end(1) :]):
        digits += exponent[0]
    return float(digits)
