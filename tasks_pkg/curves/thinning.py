"""Thins out a curve without losing its spikes.

The curve is cut into buckets of consecutive points. Each keeps its lowest point, its highest point
and its first NaN.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from tasks_pkg.model.metrics import TimedSample

FEWEST_POINTS = 5
"""These are the first point, the last, and the three that one bucket may keep."""


def kept_indexes(values: Sequence[float], most: int) -> Sequence[int]:
    """Choose at most `most` of the values, among them the first and the last."""
    if len(values) <= most:
        return range(len(values))
    kept_in_each = 3 if _may_have_nan(values) else 2
    buckets, inner = (most - 2) // kept_in_each, len(values) - 2
    edges = [1 + inner * number // buckets for number in range(buckets + 1)]
    extremes = [
        start + offset for start, end in pairwise(edges) for offset in _extremes(values[start:end])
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
    """Return the indexes of the lowest value, the highest and the first NaN, in order."""
    numbers, indexes = values, set()
    if _may_have_nan(values):
        numbers = [value for value in values if not math.isnan(value)]
        if len(numbers) < len(values):
            indexes.add(list(map(math.isnan, values)).index(True))
    if numbers:
        indexes |= {values.index(min(numbers)), values.index(max(numbers))}
    return sorted(indexes)


def _may_have_nan(values: Sequence[float]) -> bool:
    """Look for NaN quickly. Infinities of both signs also give true."""
    return math.isnan(sum(values))
