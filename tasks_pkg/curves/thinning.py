"""Thins out a curve without losing its spikes.

The curve is cut into buckets of consecutive points. Each keeps its lowest and its highest finite
point, its first NaN and its first infinity.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from tasks_pkg.model.metrics import TimedSample

FEWEST_POINTS = 6
"""These are the first point, the last, and the four that one bucket may keep."""


def kept_indexes(values: Sequence[float], most: int) -> Sequence[int]:
    """Choose at most `most` of the values, among them the first and the last."""
    if len(values) <= most:
        return range(len(values))
    values = list(values)  # An array would make each number anew for every pass over it.
    kinds_of_oddities = len(first_oddities(values))
    buckets, inner = (most - 2) // (2 + kinds_of_oddities), len(values) - 2
    edges = [1 + inner * number // buckets for number in range(buckets + 1)]
    keep = _extremes if kinds_of_oddities else _finite_extremes
    extremes = [
        start + offset for start, end in pairwise(edges) for offset in keep(values[start:end])
    ]
    return [0, *extremes, len(values) - 1]


class OpenBucket:
    """A bucket that is filled one point at a time. Its points go at `start` in their history."""

    def __init__(self, start: int, size: int) -> None:
        self.start = start
        self.room = size
        self.kept: list[TimedSample] = []

    def add(self, sample: TimedSample) -> bool:
        """Take in a point, and return whether it is among those that are kept so far."""
        self.room -= 1
        candidates = [*self.kept, sample]
        indexes = _extremes([candidate.value for candidate in candidates])
        self.kept = [candidates[index] for index in indexes]
        return indexes[-1] == len(candidates) - 1


def _extremes(values: Sequence[float]) -> list[int]:
    """Return the indexes that a bucket keeps, in order."""
    indexes = first_oddities(values)
    if finite := list(filter(math.isfinite, values)) if indexes else values:
        indexes |= {values.index(min(finite)), values.index(max(finite))}
    return sorted(indexes)


def _finite_extremes(values: Sequence[float]) -> list[int]:
    return sorted({values.index(min(values)), values.index(max(values))})


def first_oddities(values: Sequence[float]) -> set[int]:
    """Return the indexes of the first NaN and of the first infinity."""
    if math.isfinite(sum(values)):  # This is much quicker than a look at each value.
        return set()
    flags = (list(map(is_odd, values)) for is_odd in (math.isnan, math.isinf))
    return {of_kind.index(True) for of_kind in flags if any(of_kind)}
