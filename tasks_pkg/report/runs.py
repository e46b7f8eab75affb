"""Reduces each job's data to the amount that a report's page can draw."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tasks_pkg.curves.history import OUTLINE_POINTS, History
from tasks_pkg.model.record import Record, Stage
from tasks_pkg.report.entries import Entry
from tasks_pkg.tables.goals import Goal, guess_goal
from tasks_pkg.tables.names import find_metric

CHARTED_METRICS = 6
_SAMPLES_IN_A_CHART = 50_000
_MIN_SAMPLES_IN_A_CURVE = 10
MAX_SAMPLES_IN_A_CURVE = 1000


class Run(NamedTuple):
    """Everything that a report shows of one job."""

    record: Record
    histories: dict[str, History]
    """These are thinned."""
    read_whole: Callable[[str], History]
    """It is called only for the few jobs that are drawn in bands."""
    stages: list[Stage]
    traceback: str


@dataclass(frozen=True)
class EntryWithRuns(Entry):
    runs: list[Run]

    @classmethod
    def of(cls, entry: Entry, runs: Mapping[str, Run]) -> "EntryWithRuns":
        return cls(**vars(entry), runs=[runs[record.state.id] for record in entry.records])


def charted_metrics(records: Sequence[Record], goal: Goal | None) -> list[str]:
    return ranked_metrics(records, goal)[:CHARTED_METRICS]


def ranked_metrics(records: Sequence[Record], goal: Goal | None) -> list[str]:
    """Return the jobs' metrics: the goal's first, and then those that the most jobs have."""
    job_counts = Counter(name for record in records for name in record.curves)
    names = [name for name, _ in job_counts.most_common()]
    goal = goal or guess_goal(names)
    if goal and (place := find_metric(goal.metric, names)):
        names.remove(place.key)
        names.insert(0, place.key)
    return names


def points_in_each(curves: int) -> int:
    """Return how many points a curve may have, in a chart of so many curves.

    Beyond a few dozen curves their outlines will do, so that no file need be read.
    """
    fair_share = _SAMPLES_IN_A_CHART // curves
    if fair_share >= MAX_SAMPLES_IN_A_CURVE:
        return MAX_SAMPLES_IN_A_CURVE
    return min(OUTLINE_POINTS, max(_MIN_SAMPLES_IN_A_CURVE, fair_share))
