"""The distributions that a random search draws its values from."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.values.to_json import number

_DIGITS = 6
"""A drawn number has this many digits. The last of its 17 would differ between machines."""


@dataclass(frozen=True)
class Distribution:
    """An axis that has no list of values, so that it can only be sampled."""

    quantile: Callable[[float], Any]
    """Turns a fraction between 0 and 1 into a value."""


def uniform(low: float, high: float) -> Distribution:
    """Return the axis of the numbers from `low` to `high`, all equally likely."""
    low, high = _bounds("uniform", low, high)

    def quantile(fraction: float) -> float:
        return min(max(rounded(low + fraction * (high - low), high - low), low), high)

    return Distribution(quantile)


def log_uniform(low: float, high: float) -> Distribution:
    """Return the axis of the numbers from `low` to `high`, with each decade equally likely."""
    low, high = _bounds("log_uniform", low, high)
    if low <= 0:
        raise InvalidInput(
            f"log_uniform({low:g}, {high:g}) needs bounds above 0. "
            "Give the values themselves, as in log_uniform(1e-5, 1e-2)."
        )

    def quantile(fraction: float) -> float:
        value = low ** (1 - fraction) * high**fraction
        return min(max(rounded(value, min(value, high - low)), low), high)

    return Distribution(quantile)


def rounded(value: float, scale: float) -> float:
    """Round a drawn number to about a millionth of the `scale` on which draws differ."""
    return round(value, _DIGITS - 1 - math.floor(math.log10(scale)))


def _bounds(name: str, low: object, high: object) -> tuple[float, float]:
    least, most = number(low), number(high)
    if least is None or most is None or not 0 < most - least < math.inf:
        raise InvalidInput(f"{name}({low!r}, {high!r}) needs two numbers, with the lower first.")
    return float(least), float(most)
