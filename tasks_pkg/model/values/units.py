"""Parses durations, dates and sizes as users write them, and formats them for display."""

import contextlib
import math
import re
from datetime import date, datetime, time, timedelta
from numbers import Real

from tasks_pkg.model.errors import InvalidInput

Duration = float | timedelta | str
Moment = date | timedelta | float | str

KB, MB, GB = 10**3, 10**6, 10**9
STAT_BLOCK_BYTES = 512
"""The unit of `st_blocks`, whatever the block size of the filesystem is."""

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_SECONDS_PER_UNIT: dict[str, float] = {
    "ms": 0.001,
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
    **dict.fromkeys(["w", "week", "weeks"], 604800),
}
_BYTES_PER_UNIT: dict[str, int] = {
    **dict.fromkeys(["", "b"], 1),
    **dict.fromkeys(["k", "kb"], 1000),
    **dict.fromkeys(["m", "mb"], 1000**2),
    **dict.fromkeys(["g", "gb"], 1000**3),
    **dict.fromkeys(["t", "tb"], 1000**4),
    **dict.fromkeys(["ki", "kib"], 1024),
    **dict.fromkeys(["mi", "mib"], 1024**2),
    **dict.fromkeys(["gi", "gib"], 1024**3),
    **dict.fromkeys(["ti", "tib"], 1024**4),
}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_EARLIEST_TIMESTAMP = 10**9
"""A smaller number is more likely a mistake, such as days without their unit."""
_MAX_SECONDS = 100 * 365 * 86400


def parse_duration(value: object, what: str) -> float:
    """Return the seconds in a number, a `timedelta`, or text such as "90s" or "1h 30m".

    `what` names the value in the error message.
    """
    seconds = math.nan
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, Real) and not isinstance(value, bool):
        seconds = float(value)
    elif isinstance(value, str):
        seconds = _seconds_in(value.strip().lower())
    if not 0 <= seconds <= _MAX_SECONDS:
        raise InvalidInput(
            f'{what}={value!r} is not a duration. Give seconds, or text such as "90s" or "2h".'
        )
    return seconds


def parse_moment(value: object, what: str) -> float:
    """Return the seconds of the epoch for a date, a timestamp, or an age such as "7d".

    A date is the start of that day. It is in local time, unless it names a zone.
    """
    moment = _moment_in(value.strip()) if isinstance(value, str) else value
    if isinstance(moment, date) and not isinstance(moment, datetime):
        moment = datetime.combine(moment, time.min)
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if isinstance(moment, timedelta):
            return datetime.now().timestamp() - parse_duration(moment, what)
        if isinstance(moment, datetime):
            return moment.timestamp()
        if isinstance(moment, int | float) and moment >= _EARLIEST_TIMESTAMP:
            return float(moment)
    raise InvalidInput(
        f'{what}={value!r:.80} is not a time. Give an age such as "7d", or a date such as '
        '"2025-03-31" or "2025-03-31 14:00".'
    )


def _moment_in(text: str) -> date | timedelta | None:
    if text.lower() in _DAYS_AGO:
        return date.today() - timedelta(days=_DAYS_AGO[text.lower()])
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text)
    age = text.lower().removesuffix(" ago")
    seconds = _seconds_in(age) if age[-1:].isalpha() else math.nan
    return timedelta(seconds=seconds) if seconds <= _MAX_SECONDS else None


def parse_size(value: object, what: str) -> int:
    """Return the bytes in a number, or in text such as "2GB" or "512 MiB".

    GB is a power of 1000, and GiB of 1024. `what` names the value in the error message.
    """
    size = math.nan
    if isinstance(value, Real) and not isinstance(value, bool):
        size = float(value)
    elif isinstance(value, str):
        size = _bytes_in(value.strip().lower())
    if not 0 <= size < math.inf:
        raise InvalidInput(
            f'{what}={value!r} is not a size. Give bytes, or text such as "2GB" or "512MiB".'
        )
    return round(size)


def _seconds_in(text: str) -> float:
    """Return the seconds that a lowercase text means, or NaN if it is not a duration."""
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(rf"(?>{_NUMBER}\s*[a-z]+\s*)+", text):
        return math.nan
    parts = re.findall(rf"({_NUMBER})\s*([a-z]+)", text)
    return sum(float(count) * _SECONDS_PER_UNIT.get(unit, math.nan) for count, unit in parts)


def _bytes_in(text: str) -> float:
    """Return the bytes that a lowercase text means, or NaN if it is not a size."""
    match = re.fullmatch(rf"({_NUMBER})\s*([a-z]*)", text)
    if not match or match[2] not in _BYTES_PER_UNIT:
        return math.nan
    return float(match[1]) * _BYTES_PER_UNIT[match[2]]


def show_duration(seconds: float) -> str:
    """Format a duration in at most two units, as in "1.5s", "2m05s" or "3d04h"."""
    if seconds < 59.95:  # Anything longer would be rounded to "60s".
        return f"{seconds:.1f}s".replace(".0s", "s")
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s"


def show_time(seconds: float) -> str:
    """Write a time of the epoch in the local time zone."""
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M:%S")


def show_size(size: int) -> str:
    """Format a number of bytes, as in "512 B", "1.5 MB" or "2 GB"."""
    for unit, scale in (("GB", GB), ("MB", MB), ("kB", KB)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}".replace(".0 ", " ")
    return f"{size} B"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 job" or "2,000 jobs"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
