"""Collects an attempt's metrics, each as an exact summary and a history."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from tasks_pkg.curves.history import History, Packed
from tasks_pkg.curves.thinning import OpenBucket
from tasks_pkg.model.metrics import STEP, Curve, Series, TimedSample
from tasks_pkg.model.values import limits

_FLOAT32_ERROR = 2**-23


class MetricDelta(NamedTuple):
    """A metric's current summary, with the points that its history now has from `start` on."""

    name: str
    curve: Curve
    start: int
    packed: Packed
    overwrites: bool
    """Whether the stored history has points from `start` on, which these replace."""


@dataclass
class _Unsent:
    """The points of a history from `start` on, which the store does not have yet."""

    start: int
    samples: list[TimedSample] = field(default_factory=list)


class Curves:
    """Collects an attempt's metrics, and remembers which changes are not stored yet.

    A history has every value at first, then about a tenth of them, then a hundredth, and so on.
    """

    def __init__(
        self,
        curves: Mapping[str, Curve],
        step: float | None,
        clock: Callable[[], float | None] = time.time,
    ) -> None:
        self.curves = dict(curves)
        self.step = step
        self.overflowed = False
        """Whether a metric was dropped because the job has too many names."""
        self._clock = clock
        self._stored_lengths = {name: curve.kept for name, curve in curves.items()}
        self._unsent: dict[str, _Unsent] = {}
        self._buckets: dict[str, OpenBucket] = {}

    def log(self, step: float | None, values: Mapping[str, float]) -> None:
        """Add values at a step. Without a step, each metric continues from its own last one."""
        now = self._clock()
        for name in values:
            self._drop_series(name)
        if step is not None:
            self.step = step
            for name, value in values.items():
                self._add(name, TimedSample(step, value, now))
            return
        for name, value in values.items():
            next_step = self.curves.get(name, Curve()).step + 1
            if self._add(name, TimedSample(next_step, value, now)):
                self.step = next_step if self.step is None else max(next_step, self.step)

    def log_series(self, name: str, series: Series, samples: Iterable[TimedSample]) -> None:
        """Add the values of a logger's series, unless the job has logged that name itself."""
        if name in self.curves and self.curves[name].series is None:
            return
        for sample in samples:
            if not self._add(name, sample if sample.time else sample._replace(time=self._clock())):
                return
        self.curves[name].series = series
        if all(curve.series for curve in self.curves.values()):
            self.step = max(curve.step for curve in self.curves.values())

    def rewind(self, name: str, step: float, stored: History) -> None:
        """Drop a series' last values, from `step` on, given its history as it is stored."""
        curve = self.curves.get(name)
        if not (curve and curve.series and curve.step >= step):
            return
        samples = stored.timed_samples()[: curve.kept]
        while samples and samples[-1].step >= step:
            samples.pop()
        rewound = self.curves[name] = Curve(series=curve.series)
        for sample in samples:
            rewound.add(sample)
        rewound.seen = curve.seen - (curve.kept - len(samples))
        self._cut(name, len(samples))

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
                self._add(name, TimedSample(self.step or 0, value, self._clock()))

    def take(self) -> list[MetricDelta]:
        """Return what has changed since the last call."""
        unsent, self._unsent = self._unsent, {}
        deltas = []
        for name, change in unsent.items():
            curve, packed = copy(self.curves[name]), Packed.of(change.samples)
            overwrites = change.start < self._stored_lengths.get(name, 0)
            self._stored_lengths[name] = curve.kept
            deltas.append(MetricDelta(name, curve, change.start, packed, overwrites))
        return deltas

    def _drop_series(self, name: str) -> None:
        """Start a curve afresh if it comes from a logger, which has the same values or coarser."""
        if name in self.curves and self.curves[name].series:
            self.curves[name] = Curve()
            self._cut(name, 0)

    def _replace_last(self, name: str, value: float) -> None:
        curve = self.curves[name]
        curve.seen -= 1
        self._cut(name, curve.kept - 1)
        self._add(name, TimedSample(curve.step, value, curve.time))

    def _add(self, name: str, sample: TimedSample) -> bool:
        """Add one value, and return whether its name was accepted as a metric."""
        if name == STEP:
            return False
        if name not in self.curves:
            if len(self.curves) >= limits.METRIC_NAMES:
                self.overflowed = True
                return False
            self.curves[name] = Curve()
        curve = self.curves[name]
        curve.add(sample)
        if curve.kept < limits.FULL_HISTORY:
            self._write(name, curve.kept, [sample])
        elif (bucket := self._open_bucket(name)).add(sample):
            self._write(name, bucket.start, bucket.kept)
        else:
            self._write(name, curve.kept, [])  # The summary has changed all the same.
        return True

    def _open_bucket(self, name: str) -> OpenBucket:
        if name not in self._buckets or not self._buckets[name].room:
            length = self.curves[name].kept
            self._buckets[name] = OpenBucket(length, 2 * 10 ** (length // limits.FULL_HISTORY))
        return self._buckets[name]

    def _cut(self, name: str, length: int) -> None:
        """Shorten a history to this length."""
        self._buckets.pop(name, None)
        self._write(name, length, [])

    def _write(self, name: str, start: int, samples: list[TimedSample]) -> None:
        """Replace a history's points from `start` on."""
        if name not in self._unsent or start < self._unsent[name].start:
            self._unsent[name] = _Unsent(start)
        unsent = self._unsent[name]
        unsent.samples[start - unsent.start :] = samples
        self.curves[name].kept = start + len(samples)


def _ends_with_rounded(curve: Curve, value: float) -> bool:
    """Return whether a series' last value is this one, as a logger of 32-bit floats wrote it."""
    is_whole_series = curve.series is not None and curve.seen == curve.kept > 0
    return is_whole_series and math.isclose(curve.last, value, rel_tol=_FLOAT32_ERROR)
