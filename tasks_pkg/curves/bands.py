"""Sums up several runs' curves as one band: their mean, and their lowest and highest values."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from tasks_pkg.curves.history import History
from tasks_pkg.curves.thinning import kept_indexes


class Band(NamedTuple):
    steps: list[float]
    lows: list[float]
    means: list[float]
    highs: list[float]


def band_of(histories: Sequence[History], most: int) -> Band:
    """Return a band of at most `most` steps, whose edges have every run's spikes.

    A run counts from its first step to its last, and is taken as straight between its points.
    """
    runs = list(map(_finite_in_order, histories))
    steps = [step for run in runs for step in run.steps]
    values = [value for run in runs for value in run.values]
    band = Band([], [], [], [])
    for step in _chosen_steps(steps, values, most):
        at_step = [found for run in runs if (found := _values_at(run, step))]
        band.steps.append(step)
        band.lows.append(min(map(min, at_step)))
        band.means.append(sum(found[-1] / len(at_step) for found in at_step))
        band.highs.append(max(map(max, at_step)))
    return band


def _chosen_steps(steps: list[float], values: list[float], most: int) -> list[float]:
    if len(distinct := set(steps)) > most:
        in_order = sorted(range(len(steps)), key=steps.__getitem__)
        kept = kept_indexes([values[index] for index in in_order], most)
        distinct = {steps[in_order[position]] for position in kept}
    return sorted(distinct)


def _finite_in_order(history: History) -> History:
    finite = (index for index, value in enumerate(history.values) if math.isfinite(value))
    return history.at(sorted(finite, key=history.steps.__getitem__))


def _values_at(run: History, step: float) -> Sequence[float]:
    """Return what a run logged at a step, or else the value on the line between its neighbors."""
    start, end = bisect_left(run.steps, step), bisect_right(run.steps, step)
    if start < end or start in (0, len(run)):
        return run.values[start:end]
    share = (step - run.steps[start - 1]) / (run.steps[start] - run.steps[start - 1])
    return [(1 - share) * run.values[start - 1] + share * run.values[start]]
