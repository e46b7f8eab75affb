"""Metrics: an exact summary of every value, and a history that thins out when very long."""

import math
import struct
from collections.abc import Mapping
from copy import copy
from typing import NamedTuple

from msgspec import Struct

from tasks_pkg.model.values import limits

STEP = "step"
"""The one name that is no metric: it says which step the others belong to."""
POINT = struct.Struct("<dd")


class Metric(NamedTuple):
    min: float
    max: float
    last: float


class Sample(NamedTuple):
    step: float
    value: float


class Curve(Struct, array_like=True):
    """The summary of one metric. `min` and `max` pass over NaN."""

    min: float = math.nan
    max: float = math.nan
    last: float = math.nan
    step: float = -1
    seen: int = 0
    kept: int = 0

    @property
    def metric(self) -> Metric:
        return Metric(self.min, self.max, self.last)

    def add(self, step: float, value: float) -> bool:
        """Take a value in, and say whether the history keeps it."""
        if value < self.min or math.isnan(self.min):
            self.min = value
        if value > self.max or math.isnan(self.max):
            self.max = value
        self.last, self.step = value, step
        keep: bool = self.seen % 10 ** (self.kept // limits.FULL_HISTORY) == 0
        self.seen += 1
        self.kept += keep
        return keep


class MetricDelta(NamedTuple):
    """A curve's summary, with the points that are new at the end of its history."""

    name: str
    curve: Curve
    points: bytes


class Curves:
    """An attempt's metrics, and what of them the store has not seen yet."""

    def __init__(self, curves: Mapping[str, Curve], step: float | None) -> None:
        self.curves = dict(curves)
        self.step = step
        self.overflowed = False
        self._new_points: dict[str, bytearray] = {}

    def log(self, step: float | None, values: Mapping[str, float]) -> None:
        """Without a step, each metric goes on from its own last one."""
        if step is not None:
            self.step = step
        for name, value in values.items():
            at = self.curves.get(name, Curve()).step + 1 if step is None else step
            if self._add(name, at, value) and step is None:
                self.step = at if self.step is None else max(at, self.step)

    def conclude(self, values: Mapping[str, float]) -> None:
        """Add a result's numbers. They belong to the last step, and repeat no curve's end."""
        if math.isfinite(values.get(STEP, math.nan)):
            self.step = values[STEP]
        for name, value in values.items():
            if name not in self.curves or self.curves[name].last != value:
                self._add(name, self.step or 0, value)

    def take(self) -> list[MetricDelta]:
        fresh, self._new_points = self._new_points, {}
        return [
            MetricDelta(name, copy(self.curves[name]), bytes(points))
            for name, points in fresh.items()
        ]

    def _add(self, name: str, step: float, value: float) -> bool:
        if name == STEP:
            return False
        if name not in self.curves:
            if len(self.curves) >= limits.METRIC_NAMES:
                self.overflowed = True
                return False
            self.curves[name] = Curve()
        points = self._new_points.setdefault(name, bytearray())
        if self.curves[name].add(step, value):
            points += POINT.pack(step, value)
        return True


def whole(step: float) -> float:
    """Steps travel as floats, and most are whole numbers."""
    return int(step) if float(step).is_integer() else step


def history(curve: Curve, packed: bytes) -> list[Sample]:
    points = [Sample(whole(step), value) for step, value in POINT.iter_unpack(packed)]
    if curve.seen > curve.kept and points[-1].step != curve.step:
        points.append(Sample(whole(curve.step), curve.last))
    return points
