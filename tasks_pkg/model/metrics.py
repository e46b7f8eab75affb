"""Keeps each metric as an exact summary, and a history that is thinned out when very long."""

import math
import struct
from collections.abc import Iterable, Mapping
from copy import copy
from typing import NamedTuple

from msgspec import Struct

from tasks_pkg.model.values import limits

STEP = "step"
"""This name is not a metric. Its value says which step the other values belong to."""
POINT = struct.Struct("<dd")
"""The stored form of one step and its value in a history."""
_FLOAT32_ERROR = 2**-23


class Metric(NamedTuple):
    """The lowest, highest and last value of a metric."""

    min: float
    max: float
    last: float


class Sample(NamedTuple):
    """One value in a metric's history."""

    step: float
    value: float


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

    @property
    def metric(self) -> Metric:
        return Metric(self.min, self.max, self.last)

    def add(self, step: float, value: float) -> bool:
        """Add a value to the summary, and return whether it belongs in the history.

        The history keeps every value at first, then every tenth, then every hundredth, and so on.
        """
        if value < self.min or math.isnan(self.min):
            self.min = value
        if value > self.max or math.isnan(self.max):
            self.max = value
        self.last, self.step = value, step
        stride: int = 10 ** (self.kept // limits.FULL_HISTORY)
        keep = self.seen % stride == 0
        self.seen += 1
        if keep:
            self.kept += 1
        return keep


class MetricDelta(NamedTuple):
    """A metric's current summary, with the packed points to append to its history."""

    name: str
    curve: Curve
    points: bytes


class Curves:
    """Collects an attempt's metrics, and remembers which changes are not stored yet."""

    def __init__(self, curves: Mapping[str, Curve], step: float | None) -> None:
        self.curves = dict(curves)
        self.step = step
        self.overflowed = False
        """Whether a metric was dropped because the job has too many names."""
        self._new_points: dict[str, bytearray] = {}

    def log(self, step: float | None, values: Mapping[str, float]) -> None:
        """Add values at a step. Without a step, each metric continues from its own last one."""
        for name in values:
            self._drop_series(name)
        if step is not None:
            self.step = step
            for name, value in values.items():
                self._add(name, step, value)
            return
        for name, value in values.items():
            next_step = self.curves.get(name, Curve()).step + 1
            if self._add(name, next_step, value):
                self.step = next_step if self.step is None else max(next_step, self.step)

    def log_series(self, name: str, series: Series, samples: Iterable[Sample]) -> None:
        """Add the values of a logger's series, unless the job has logged that name itself."""
        if name in self.curves and self.curves[name].series is None:
            return
        for step, value in samples:
            if not self._add(name, step, value):
                return
        self.curves[name].series = series
        if all(curve.series for curve in self.curves.values()):
            self.step = max(curve.step for curve in self.curves.values())

    def rewind(self, name: str, step: float, packed: bytes) -> None:
        """Drop a series' last values, from `step` on. `packed` is its history as it is stored."""
        curve = self.curves.get(name)
        if not (curve and curve.series and curve.step >= step):
            return
        samples = history(curve, packed)[: curve.kept]
        while samples and samples[-1].step >= step:
            samples.pop()
        values = [sample.value for sample in samples if not math.isnan(sample.value)]
        curve.min, curve.max = min(values, default=math.nan), max(values, default=math.nan)
        curve.step, curve.last = samples[-1] if samples else (-1, math.nan)
        curve.seen -= curve.kept - len(samples)
        curve.kept = len(samples)

    def logged_names(self) -> set[str]:
        """Return the metrics that do not come from a logger's series."""
        return {name for name, curve in self.curves.items() if curve.series is None}

    def conclude(self, values: Mapping[str, float]) -> None:
        """Add the numbers in a job's result, at the step that it names or else at the last step.

        A number that equals its metric's last value is not added again.
        """
        if math.isfinite(values.get(STEP, math.nan)):
            self.step = values[STEP]
        for name, value in values.items():
            if (curve := self.curves.get(name)) and _ends_with_rounded(curve, value):
                self._replace_last(name, value)
            elif curve is None or curve.last != value:
                self._add(name, self.step or 0, value)

    def take(self) -> list[MetricDelta]:
        """Return what has changed since the last call."""
        new_points, self._new_points = self._new_points, {}
        return [
            MetricDelta(name, copy(self.curves[name]), bytes(points))
            for name, points in new_points.items()
        ]

    def _drop_series(self, name: str) -> None:
        """Start a curve afresh if it comes from a logger, which has the same values or coarser."""
        if name in self.curves and self.curves[name].series:
            del self.curves[name]
            self._new_points.pop(name, None)

    def _replace_last(self, name: str, value: float) -> None:
        curve = self.curves[name]
        curve.seen, curve.kept = curve.seen - 1, curve.kept - 1
        del self._new_points.get(name, bytearray())[-POINT.size :]
        self._add(name, curve.step, value)

    def _add(self, name: str, step: float, value: float) -> bool:
        """Add one value, and return whether its name was accepted as a metric."""
        if name == STEP:
            return False
        if name not in self.curves:
            if len(self.curves) >= limits.METRIC_NAMES:
                self.overflowed = True
                return False
            self.curves[name] = Curve()
        # Even if the history skips this value, the entry marks the summary as changed.
        points = self._new_points.setdefault(name, bytearray())
        if self.curves[name].add(step, value):
            points.extend(POINT.pack(step, value))
        return True


def _ends_with_rounded(curve: Curve, value: float) -> bool:
    """Return whether a series' last value is this one, as a logger of 32-bit floats wrote it."""
    is_whole_series = curve.series is not None and curve.seen == curve.kept > 0
    return is_whole_series and math.isclose(curve.last, value, rel_tol=_FLOAT32_ERROR)


def int_if_whole(step: float) -> float:
    """Return a whole number as an int. Steps are stored as floats, although most are whole."""
    return int(step) if float(step).is_integer() else step


def history(curve: Curve, packed: bytes) -> list[Sample]:
    """Unpack a metric's history, and append the last value if thinning has skipped it."""
    points = POINT.iter_unpack(packed[: curve.kept * POINT.size])
    samples = [Sample(int_if_whole(step), value) for step, value in points]
    if curve.seen > curve.kept and samples and samples[-1].step != curve.step:
        samples.append(Sample(int_if_whole(curve.step), curve.last))
    return samples
