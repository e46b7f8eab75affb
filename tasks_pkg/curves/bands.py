"""Sums up several runs' curves as one band: their mean, and their lowest and highest values."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import compress, pairwise
from typing import NamedTuple

from tasks_pkg.curves.history import History
from tasks_pkg.curves.thinning import first_oddities


class Band(NamedTuple):
    steps: list[float]
    lows: list[float]
    means: list[float]
    highs: list[float]


def band_of(histories: Iterable[History], most: int) -> Band:
    """Return a band of at most `most` buckets of steps, whose edges have every run's spikes.

    The histories should be whole, because the mean of a thinned one is that of its extremes. A run
    counts from its first step to its last, and is taken as straight between its points.
    """
    runs = list(map(_finite_in_order, histories))
    band = Band([], [], [], [])
    for first, last in _buckets(sorted(set().union(*(run.steps for run in runs))), most):
        of_runs = [values for run in runs if (values := _values_between(run, first, last))]
        band.steps.append((first + last) / 2)
        band.lows.append(min(map(min, of_runs)))
        band.means.append(_mean([_mean(values) for values in of_runs]))
        band.highs.append(max(map(max, of_runs)))
    return band


def _buckets(steps: Sequence[float], most: int) -> list[tuple[float, float]]:
    """Return the first and the last step of each bucket."""
    count = min(most, len(steps))
    edges = [len(steps) * number // count for number in range(count)] + [len(steps)]
    return [(steps[start], steps[end - 1]) for start, end in pairwise(edges)]


def _finite_in_order(history: History) -> History:
    if first_oddities(history.values):
        history = history.at(compress(range(len(history)), map(math.isfinite, history.values)))
    return history.in_order()


def _values_between(run: History, first: float, last: float) -> Sequence[float]:
    """Return what a run logged in a bucket, or else the value on the line across it."""
    start, end = bisect_left(run.steps, first), bisect_right(run.steps, last)
    if start < end or start in (0, len(run)):
        return run.values[start:end]
    before, after = run.steps[start - 1], run.steps[start]
    share = ((first + last) / 2 - before) / (after - before)
    return [(1 - share) * run.values[start - 1] + share * run.values[start]]


def _mean(values: Sequence[float]) -> float:
    mean = sum(values) / len(values)
    has_overflowed = not math.isfinite(mean)
    return sum(value / len(values) for value in values) if has_overflowed else mean
