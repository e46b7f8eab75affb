"""What the readers of YAML, JSON, TOML and sheets have in common: their result and their error."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tasks_pkg.model.values import limits

Place = tuple[str | int, ...]
"""The keys and positions that lead to a value."""

TOO_DEEP = f"values are nested more than {limits.NESTING} deep."


@dataclass(frozen=True)
class Document:
    """The plain values that a text holds."""

    value: Any
    lines: Mapping[Place, int] = field(default_factory=dict)
    """The line of each value. It is empty if the format's parser does not tell lines."""
    columns: tuple[str, ...] = ()
    """The parameters that a sheet has a column for."""

    def error_at(self, place: Place, cause: str) -> "Malformed":
        """Return an error that names the line of a value, or else the path to it."""
        if not self.lines:
            return Malformed(cause, place=place)
        enclosing = (place[:depth] for depth in range(len(place), -1, -1))
        return Malformed(cause, next(filter(None, map(self.lines.get, enclosing)), 1))


class Malformed(Exception):
    """A text cannot be read. The message is a clause, to follow the file's name."""

    def __init__(self, cause: str, line: int | None = None, place: Place = ()) -> None:
        super().__init__(cause)
        self.line = line
        self.place = place

    def describe(self, source: object) -> str:
        """Return the whole message, as in "a.json, at points[3].lr: ..."."""
        if self.line:
            return f"{source}, line {self.line}: {self}"
        if self.place:
            steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place)
            return f"{source}, at {''.join(steps).removeprefix('.')}: {self}"
        return f"{source}: {self}"
