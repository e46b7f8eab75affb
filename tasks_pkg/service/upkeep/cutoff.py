"""Decides which jobs a prune may touch."""

from collections.abc import Iterable
from datetime import timedelta
from typing import NamedTuple

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.options import parsers
from tasks_pkg.model.record import JobState
from tasks_pkg.model.values.units import Duration, parse_duration
from tasks_pkg.service.connection import Connection


class Cutoff(NamedTuple):
    """Matches the jobs that ended before a moment, in one project or in all, unless tagged."""

    before: float
    project: str | None = None
    keep_tags: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, connection: Connection, age: float, project: str | None, keep_tags: object = ()
    ) -> "Cutoff":
        before = connection.store.client.now() - age
        return cls(before, project, parsers.labels(keep_tags, "tag"))

    def is_old(self, state: JobState) -> bool:
        ends = [attempt.ended or self.before for attempt in state.attempts]
        return (
            state.status.final
            and max([state.created, *ends]) < self.before
            and self.project in (None, state.project)
        )

    def may_touch(self, state: JobState) -> bool:
        return self.is_old(state) and set(self.keep_tags).isdisjoint(state.tags)

    def check_tags(self, states: Iterable[JobState]) -> None:
        """Refuse a tag that no job has, since the jobs that it was to spare would be lost."""
        known = {tag for state in states for tag in state.tags}
        if unknown := set(self.keep_tags) - known:
            tag = min(unknown)
            raise InvalidInput(
                f"No job has the tag {tag!r}, so it would spare nothing. {suggest(tag, known)}"
            )


def parse_age(value: Duration, what: str) -> float:
    """Return an age in seconds.

    Any age but 0 needs a unit, since 30 days mistaken for 30 seconds would remove nearly all jobs.
    """
    seconds = parse_duration(value, what)
    has_unit = isinstance(value, timedelta) or str(value).strip()[-1].isalpha()
    if seconds and not has_unit:
        raise InvalidInput(f"{what} {value} needs a unit, as in {value}d.")
    return seconds
