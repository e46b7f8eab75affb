"""Decides which job or which group of jobs is the best, by one metric."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tasks_pkg.model.errors import InvalidInput, NotFound, suggest
from tasks_pkg.model.record import Record
from tasks_pkg.model.states import Status
from tasks_pkg.tables.groups import Spread
from tasks_pkg.tables.names import find_metric, metric_value, spellings_of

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
    """A metric's name, which means its last value, or one such as `loss:min`."""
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

    @classmethod
    def if_given(cls, most: str | None, least: str | None) -> "Goal | None":
        return cls.of(most, least) if most or least else None

    def value(self, record: Record) -> float:
        """Return a job's value of the metric, or NaN if it has none or has not completed."""
        value = metric_value(record, self.metric)
        return math.nan if value is None or record.state.status is not Status.COMPLETED else value

    def spread(self, records: Iterable[Record]) -> Spread:
        return Spread.of(map(self.value, records))

    def best(self, records: Iterable[Record]) -> Record | None:
        """Return the best job, or None if no job has a value. The first wins a tie."""
        ranked = (record for record in records if not math.isnan(self.value(record)))
        return max(ranked, key=lambda record: self.sign * self.value(record), default=None)

    def best_row(self, rows: Sequence[Sequence[Record]]) -> int | None:
        """Return the index of the row whose jobs have the best mean. The first wins a tie."""
        means = (self.spread(records).mean for records in rows)
        scores = {
            row: self.sign * mean
            for row, mean in enumerate(means)
            if mean is not None and not math.isnan(mean)
        }
        return max(scores, key=scores.__getitem__, default=None)

    def require_best_row(self, rows: Sequence[Sequence[Record]]) -> int:
        """Return `best_row`, or raise NotFound if no job has a value."""
        if (best := self.best_row(rows)) is not None:
            return best
        names = {name for records in rows for record in records for name in record.curves}
        hint = suggest(self.metric, spellings_of(names, self.metric))
        message = f"No completed job has a value of {self.metric!r}."
        is_mistyped = names and not find_metric(self.metric, names)
        raise NotFound(f"{message} {hint}" if is_mistyped else message)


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
