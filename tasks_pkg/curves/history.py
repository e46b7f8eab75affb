"""Defines a metric's points, as they are stored and as they are read."""

import operator
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import NamedTuple

from tasks_pkg.curves.thinning import kept_indexes
from tasks_pkg.model.metrics import Curve, Sample, TimedSample, int_if_whole

POINT = struct.Struct("<dd")
"""The stored form of one step and its value."""
TIME = struct.Struct("<d")
"""The stored form of a point's time, which is 0 if it is not known."""
OUTLINE_POINTS = 250
"""At most this many points of a curve stay in Redis when it moves to the file store."""


class Packed(NamedTuple):
    """Consecutive points in their stored form. Jobyard 0.1 stored no times, so they are apart."""

    points: bytes = b""
    times: bytes = b""

    @classmethod
    def of(cls, samples: Sequence[TimedSample]) -> "Packed":
        return cls(
            b"".join([POINT.pack(sample.step, sample.value) for sample in samples]),
            b"".join([TIME.pack(sample.time or 0) for sample in samples]),
        )

    @classmethod
    def from_file(cls, data: bytes) -> "Packed":
        """Split what `to_file` has joined."""
        end = len(data) // (POINT.size + TIME.size) * POINT.size
        return cls(data[:end], data[end:])

    def to_file(self) -> bytes:
        return self.points + self.times

    def __bool__(self) -> bool:
        return bool(self.points)

    @property
    def length(self) -> int:
        return len(self.points) // POINT.size

    def between(self, start: int, end: int) -> "Packed":
        """Return these of the points, with a time for each."""
        points = self.points[start * POINT.size : end * POINT.size]
        size = len(points) // POINT.size * TIME.size
        return Packed(points, self.times[start * TIME.size :][:size].ljust(size, b"\0"))

    def followed_by(self, other: "Packed") -> "Packed":
        return Packed(self.points + other.points, self.times + other.times)


@dataclass(frozen=True)
class History:
    """A metric's points, as three columns of one length."""

    steps: Sequence[float] = ()
    values: Sequence[float] = ()
    times: Sequence[float] = ()

    @classmethod
    def unpack(cls, packed: Packed) -> "History":
        whole = packed.between(0, packed.length)
        points = array("d", whole.points)
        return cls(points[::2], points[1::2], array("d", whole.times))

    def __len__(self) -> int:
        return len(self.steps)

    def with_last_value(self, curve: Curve) -> "History":
        """Append the curve's last value, if thinning has skipped it."""
        if not (curve.seen > curve.kept and self and self.steps[-1] != curve.step):
            return self
        return History(
            [*self.steps, curve.step], [*self.values, curve.last], [*self.times, curve.time]
        )

    def thinned(self, most: int) -> "History":
        """Return at most this many of the points, with every spike."""
        return self.at(kept_indexes(self.values, most)) if len(self) > most else self

    @property
    def is_in_order(self) -> bool:
        """Whether its steps never go back, as they do if a job repeats some after it resumes."""
        return all(map(operator.le, self.steps, self.steps[1:]))

    def in_order(self) -> "History":
        if self.is_in_order:
            return self
        return self.at(sorted(range(len(self)), key=self.steps.__getitem__))

    def around(self, first: float, last: float) -> "History":
        """Return the points between two steps, and those that a line needs to reach the edges."""
        if not self.is_in_order:
            spans = enumerate(map(sorted, pairwise(self.steps)))
            crossing = [index for index, (low, high) in spans if low <= last and high >= first]
            return self.at(sorted({*crossing, *(index + 1 for index in crossing)}))
        start, end = bisect_left(self.steps, first), bisect_right(self.steps, last)
        part = slice(max(0, start - 1), end + 1)
        return History(self.steps[part], self.values[part], self.times[part])

    def over_time(self) -> "History":
        """Return the points that have a time, with the seconds since the first as their steps."""
        timed = self if all(self.times) else self.at(compress(range(len(self)), self.times))
        began = timed.times[0] if timed else 0
        return History([time - began for time in timed.times], timed.values, timed.times)

    def at(self, indexes: Iterable[int]) -> "History":
        chosen = list(indexes)
        columns = self.steps, self.values, self.times
        return History(*(array("d", map(column.__getitem__, chosen)) for column in columns))

    def samples(self) -> list[Sample]:
        return list(map(Sample, map(int_if_whole, self.steps), self.values))

    def timed_samples(self) -> list[TimedSample]:
        times = (time or None for time in self.times)
        return list(map(TimedSample, map(int_if_whole, self.steps), self.values, times))
