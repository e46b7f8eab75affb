"""Which job is the best."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tasks_pkg.model.errors import InvalidInput, NotFound, suggest
from tasks_pkg.model.record import Record
from tasks_pkg.model.states import Status

_HIGHER_IS_BETTER = re.compile(r"(?i)(?<![a-z])(acc|accuracy|auc|f1|score|reward|bleu|map|r2|iou)(?![a-z])")
_LOWER_IS_BETTER = re.compile(r"(?i)(?<![a-z])(loss|err|error|r?mse|mae|perplexity|ppl|wer)(?![a-z])")


class Goal(NamedTuple):
    metric: str
    sign: int
    """1 if more is better, and -1 if less is."""

    @classmethod
    def of(cls, most: str | None, least: str | None) -> "Goal":
        if bool(most) == bool(least):
            raise InvalidInput('Name one metric, as either max="acc" or min="loss".')
        return cls(most, 1) if most else cls(least or "", -1)

    def value(self, record: Record) -> float:
        curve = record.curves.get(self.metric)
        return curve.last if curve and record.state.status is Status.COMPLETED else math.nan

    def best(self, records: Iterable[Record]) -> Record | None:
        """The first, of several that are equal."""
        ranked = (record for record in records if not math.isnan(self.value(record)))
        return max(ranked, key=lambda record: self.sign * self.value(record), default=None)

    def require_best(self, records: Sequence[Record]) -> Record:
        if best := self.best(records):
            return best
        names = {name for record in records for name in record.curves}
        hint = "" if self.metric in names else f" {suggest(self.metric, names)}"
        raise NotFound(f"No completed job has a value of {self.metric!r}.{hint}")


def guess_goal(metrics: Iterable[str]) -> Goal | None:
    """From the metrics' names, for display only. Held-out ones go first."""
    names = sorted(metrics, key=lambda name: not re.match(r"(?i)val|test|eval|dev", name))
    for name in names:
        if _HIGHER_IS_BETTER.search(name) and not _LOWER_IS_BETTER.search(name):
            return Goal(name, 1)
    return next((Goal(name, -1) for name in names if _LOWER_IS_BETTER.search(name)), None)
