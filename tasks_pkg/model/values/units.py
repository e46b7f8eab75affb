"""Durations and sizes, as users write them and as we show them."""

import math
import re
from datetime import timedelta
from numbers import Real

from tasks_pkg.model.errors import InvalidInput

Duration = float | timedelta | str

KB, MB, GB = 10**3, 10**6, 10**9

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_SECONDS_PER_UNIT = {
    name: seconds
    for names, seconds in [
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 604800),
    ]
    for name in names.split()
}
_BYTES_PER_UNIT = {"": 1, "b": 1} | {
    letter + ending: base**power
    for power, letter in enumerate("kmgt", start=1)
    for ending, base in [("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024)]
}
_MAX_SECONDS = 100 * 365 * 86400


def parse_duration(value: object, what: str) -> float:
    """Seconds from a number, a `timedelta`, or text such as "90s" or "1h 30m"."""
    seconds = math.nan
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, Real) and not isinstance(value, bool):
        seconds = float(value)
    elif isinstance(value, str):
        text = value.strip().lower()
        if re.fullmatch(_NUMBER, text):
            seconds = float(text)
        elif re.fullmatch(rf"(?>{_NUMBER}\s*[a-z]+\s*)+", text):
            parts = re.findall(rf"({_NUMBER})\s*([a-z]+)", text)
            seconds = sum(float(count) * _SECONDS_PER_UNIT.get(unit, math.nan) for count, unit in parts)
    if not 0 <= seconds <= _MAX_SECONDS:
        raise InvalidInput(
            f'{what}={value!r} is not a duration. Give seconds, or text such as "90s" or "2h".'
        )
    return seconds


def parse_size(value: object, what: str) -> int:
    """Bytes from a number, or text such as "2GB" (powers of 1000) or "512 MiB" (of 1024)."""
    size = math.nan
    if isinstance(value, Real) and not isinstance(value, bool):
        size = float(value)
    elif isinstance(value, str) and (
        match := re.fullmatch(rf"({_NUMBER})\s*([a-z]*)", value.strip().lower())
    ):
        size = float(match[1]) * _BYTES_PER_UNIT.get(match[2], math.nan)
    if not 0 <= size < math.inf:
        raise InvalidInput(
            f'{what}={value!r} is not a size. Give bytes, or text such as "2GB" or "512MiB".'
        )
    return round(size)


def show_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s".replace(".0s", "s")
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s"


def show_size(size: int) -> str:
    for unit, scale in (("GB", GB), ("MB", MB), ("kB", KB)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}".replace(".0 ", " ")
    return f"{size} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
