"""Reduces each job's data to the amount that a report's page can draw."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from tasks_pkg.model.metrics import Sample
from tasks_pkg.model.record import Record, Stage
from tasks_pkg.tables.goals import Goal, guess_goal

CHARTED_METRICS = 6
_SAMPLES_IN_A_CHART = 50_000
_MIN_SAMPLES_IN_A_CURVE = 10
_MAX_SAMPLES_IN_A_CURVE = 1000


class Run(NamedTuple):
    """Everything that a report shows of one job."""

    record: Record
    params: dict[str, Any]
    histories: dict[str, list[Sample]]
    stages: list[Stage]
    traceback: str


def charted_metrics(records: Sequence[Record], goal: Goal | None) -> list[str]:
    """Return the metrics to draw: the goal's first, and then those that the most jobs have."""
    job_counts = Counter(name for record in records for name in record.curves)
    names = [name for name, _ in job_counts.most_common()]
    goal = goal or guess_goal(names)
    if goal is not None and goal.metric in names:
        names.remove(goal.metric)
        names.insert(0, goal.metric)
    return names[:CHARTED_METRICS]


def points_in_each(curves: int) -> int:
    """Return how many points a curve may have, in a chart of so many curves."""
    fair_share = _SAMPLES_IN_A_CHART // curves
    return min(_MAX_SAMPLES_IN_A_CURVE, max(_MIN_SAMPLES_IN_A_CURVE, fair_share))
