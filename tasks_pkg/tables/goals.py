"""Decides which job is the best, by the last value of one metric."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tasks_pkg.model.errors import InvalidInput, NotFound, suggest
from tasks_pkg.model.record import Record
from tasks_pkg.model.states import Status

_HIGHER_IS_BETTER = re.compile(
    r"(?i)(?<![a-z])(acc|accuracy|auc|f1|score|reward|bleu|map|r2|iou)(?![a-z])"
)
_LOWER_IS_BETTER = re.compile(
    r"(?i)(?<![a-z])(loss|err|error|r?mse|mae|perplexity|ppl|wer)(?![a-z])"
)
_HELD_OUT = re.compile(r"(?i)val|test|eval|dev")


class Goal(NamedTuple):
    """A metric to maximize or to minimize."""

    metric: str
    sign: int
    """1 if a higher value is better, and -1 if a lower one is."""

    @classmethod
    def of(cls, most: str | None, least: str | None) -> "Goal":
        """Return the goal for a user's `max=` and `min=`, of which exactly one must be given."""
        if most and not least:
            return cls(most, 1)
        if least and not most:
            return cls(least, -1)
        raise InvalidInput('Name one metric, as either max="acc" or min="loss".')

    def value(self, record: Record) -> float:
        """Return a job's last value of the metric, or NaN if it has none or has not completed."""
        curve = record.curves.get(self.metric)
        if curve is None or record.state.status is not Status.COMPLETED:
            return math.nan
        return curve.last

    def best(self, records: Iterable[Record]) -> Record | None:
        """Return the best job, or None if no job has a value. The first wins a tie."""
        ranked = (record for record in records if not math.isnan(self.value(record)))
        return max(ranked, key=lambda record: self.sign * self.value(record), default=None)

    def require_best(self, records: Sequence[Record]) -> Record:
        """Return the best job, or raise NotFound if no job has a value."""
        if best := self.best(records):
            return best
        names = {name for record in records for name in record.curves}
        hint = "" if self.metric in names else f" {suggest(self.metric, names)}"
        raise NotFound(f"No completed job has a value of {self.metric!r}.{hint}")


def guess_goal(metrics: Iterable[str]) -> Goal | None:
    """Guess a goal from the names of the metrics. The guess is only used for display.

    A metric to maximize is preferred to one to minimize. Within each of those, a metric of held-out
    data is preferred.
    """
    names = sorted(metrics, key=lambda name: 0 if _HELD_OUT.match(name) else 1)
    for name in names:
        if _HIGHER_IS_BETTER.search(name) and not _LOWER_IS_BETTER.search(name):
            return Goal(name, 1)
    for name in names:
        if _LOWER_IS_BETTER.search(name):
            return Goal(name, -1)
    return None
