"""Defines a metric's values, and the exact summary that is kept of them."""

import math
from typing import NamedTuple

from msgspec import Struct

STEP = "step"
"""This name is not a metric. Its value says which step the other values belong to."""


class Metric(NamedTuple):
    """The lowest, highest and last value of a metric."""

    min: float
    max: float
    last: float


class Sample(NamedTuple):
    """One value in a metric's history."""

    step: float
    value: float


class TimedSample(NamedTuple):
    """One value in a metric's history, with the time at which it was logged, if that is known."""

    step: float
    value: float
    time: float | None


class Series(Struct, frozen=True, array_like=True):
    """Says which of a job's own loggers a curve comes from."""

    kind: str
    folder: str
    tag: str
    order: int
    """It is higher for a series that began later."""


class Curve(Struct, array_like=True):
    """The summary of all the values of one metric. `min` and `max` ignore NaN."""

    min: float = math.nan
    max: float = math.nan
    last: float = math.nan
    step: float = -1
    """The step of the last value."""
    seen: int = 0
    """How many values were added."""
    kept: int = 0
    """How many of them are in the history. What is stored after those is void."""
    series: Series | None = None
    """It is None if the job gave the values to Jobyard itself, or they came from a pattern."""
    time: float = 0
    """When the last value was logged, or 0 if that is not known."""

    @property
    def metric(self) -> Metric:
        return Metric(self.min, self.max, self.last)

    def add(self, sample: TimedSample) -> None:
        if sample.value < self.min or math.isnan(self.min):
            self.min = sample.value
        if sample.value > self.max or math.isnan(self.max):
            self.max = sample.value
        self.last, self.step, self.time = sample.value, sample.step, sample.time or 0
        self.seen += 1


def int_if_whole(step: float) -> float:
    """Return a whole number as an int. Steps are stored as floats, although most are whole."""
    return int(step) if float(step).is_integer() else step
