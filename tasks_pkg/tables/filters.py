"""Defines a choice of jobs by their labels, their dates and conditions on their values."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from msgspec import Struct, structs

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import check_choice
from tasks_pkg.model.record import JobState
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.units import Moment, parse_moment
from tasks_pkg.tables.conditions import Condition

OneOrMany = str | Iterable[str] | None


class JobFilter(Struct, frozen=True):
    """Matches the jobs that have any of the statuses, all of the tags, and each other value.

    An empty filter matches every job.
    """

    statuses: tuple[Status, ...] = ()
    queue: str | None = None
    project: str | None = None
    tags: tuple[str, ...] = ()
    batch: str | None = None
    """A batch's full id."""
    name: str | None = None
    """A name, or a pattern with the wildcards of a shell."""
    owner: str | None = None
    since: float | None = None
    before: float | None = None
    conditions: tuple[Condition, ...] = ()
    must_have_run: bool = False
    below_seq: int | None = None
    """The jobs must have been submitted before the one with this `seq`. It is a list's cursor."""

    @classmethod
    def of(
        cls,
        *,
        status: OneOrMany = None,
        queue: str | None = None,
        project: str | None = None,
        tag: OneOrMany = None,
        name: str | None = None,
        owner: str | None = None,
        since: Moment | None = None,
        before: Moment | None = None,
        where: OneOrMany = None,
    ) -> "JobFilter":
        """Check a user's values, and make a filter of them."""
        if not isinstance(name, str | None):
            raise InvalidInput(f"name={name!r:.80} is invalid. Give a name or a pattern, as text.")
        return cls(
            statuses=tuple(check_choice(Status, word, "status") for word in as_tuple(status)),
            queue=queue,
            project=project,
            tags=as_tuple(tag),
            name=name,
            owner=owner,
            since=None if since is None else parse_moment(since, "since"),
            before=None if before is None else parse_moment(before, "before"),
            conditions=Condition.all_of(where),
        )

    @property
    def looks_at_state(self) -> bool:
        return structs.replace(self, conditions=()) != JobFilter()

    def accepts_state(self, state: JobState) -> bool:
        """Return whether a job matches all but the conditions."""
        return (
            (not self.statuses or state.status in self.statuses)
            and self.queue in (None, state.queue)
            and self.project in (None, state.project)
            and self.batch in (None, state.batch)
            and self.owner in (None, state.owner)
            and (not self.tags or set(self.tags) <= set(state.tags))
            and (self.since is None or state.created >= self.since)
            and (self.before is None or state.created < self.before)
            and (not self.must_have_run or bool(state.logged))
            and (self.below_seq is None or state.seq < self.below_seq)
            and (self.name is None or self.name == state.name or fnmatchcase(state.name, self.name))
        )


def as_tuple(value: OneOrMany) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value or ())
