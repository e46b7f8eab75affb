"""Decides what a command's placeholder gives when its job has no value for it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from tasks_pkg.model.targets.commands import Line, has_placeholder, without_placeholders


class EmptyCells:
    """Treats a command's points as a table, in which a point may lack a column that others have.

    Each job gets a line without the placeholders that it lacks. A worker of any version then runs
    the right command, and the cache key says which command that is.
    """

    def __init__(
        self, line: Line, points: Sequence[Mapping[str, Any]], columns: Iterable[str] = ()
    ) -> None:
        """`columns` may name parameters that no point has."""
        self._line = line
        self._points = points
        names = set(columns).union(*points)
        self._placeholders = frozenset(name for name in names if has_placeholder(line, name))

    def lines(self) -> list[Line]:
        """Return each point's command."""
        without = cache(lambda names: without_placeholders(self._line, names))
        return [without(self._placeholders.difference(point)) for point in self._points]

    def warnings(self) -> Iterator[str]:
        """Yield a sentence for each placeholder that may not give what the user expects."""
        total = len(self._points)
        for name in sorted(self._placeholders):
            if lacking := sum(name not in point for point in self._points):
                yield f"{{{name}}} is empty in {lacking:,} of {total:,} jobs, and gives nothing."
            if any(point.get(name, "") is None for point in self._points):
                yield (
                    f"{{{name}}} gives the word null where {name} is None or null. "
                    "In a batch, a point that leaves it out gives nothing."
                )
