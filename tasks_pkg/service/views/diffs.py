"""Defines what differs between two jobs, as data and as text."""

import json
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tasks_pkg.model.values.text import one_line, printable

_SECTIONS = ("run", "params", "configs", "options", "packages", "metrics", "code")


class Difference(Struct, frozen=True, omit_defaults=True):
    """Has one thing's value in each job, which is None if the job does not have it."""

    a: Any
    b: Any
    patch: str | None = None
    """A unified diff, if both are text of some length."""


Differences = dict[str, Difference]


class JobDiff(Struct, frozen=True):
    """Lists what differs between the jobs `a` and `b`. It is false if nothing does."""

    a: str
    b: str
    run: Differences
    """The command or function, the working folder, the commit, Python's version and the status."""
    params: Differences
    configs: Differences
    options: Differences
    packages: Differences
    metrics: Differences
    """These are the last values."""
    code: Differences
    """Each file is described by its size and the start of its digest."""
    caveats: list[str]
    """These say what could not be compared."""

    def __bool__(self) -> bool:
        return any(getattr(self, section) for section in _SECTIONS)

    def __str__(self) -> str:
        return self.text()

    def text(self, *, patches: bool = True) -> str:
        return printable("\n".join(self._lines(patches)))

    def _lines(self, patches: bool) -> Iterator[str]:
        yield f"{self.a} -> {self.b}" if self else f"{self.a} and {self.b} do not differ."
        for section in _SECTIONS:
            differences: Differences = getattr(self, section)
            if differences:
                yield f"\n{section}"
            for name, change in differences.items():
                if section == "code" or change.patch:
                    yield f"  {name}: {_verb(change)}"
                else:
                    yield f"  {name}: {_show(change.a)} -> {_show(change.b)}"
                if patches and change.patch:
                    yield from (f"    {line}" for line in change.patch.split("\n")[2:-1])


def _verb(change: Difference) -> str:
    if change.a is None or change.b is None:
        return "added" if change.a is None else "removed"
    return "changed" if change.patch else f"changed, from {change.a} to {change.b}"


def _show(value: Any) -> str:
    return "(none)" if value is None else one_line(json.dumps(value, ensure_ascii=False), 500)
