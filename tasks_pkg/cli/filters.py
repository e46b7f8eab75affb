"""Declares the flags that choose jobs, which mean the same in every command that has them."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tasks_pkg.cli import completions
from tasks_pkg.cli.arguments import split_commas
from tasks_pkg.cli.confirmation import confirm_others
from tasks_pkg.cli.signatures import Command, with_flags
from tasks_pkg.client.display.console import say
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.states import Status

if TYPE_CHECKING:
    from tasks_pkg.service.connection import Connection
    from tasks_pkg.tables.filters import JobFilter

FILTERS = "Filters"


def _flag(spelling: str, help: str, **settings: Any) -> Any:
    """Declare a filter from its names and the word for its value, as in `--tag -t TAG`."""
    *names, metavar = spelling.split()
    return Option(*names, metavar=metavar, help=help, rich_help_panel=FILTERS, **settings)


ByProject = Annotated[str | None, _flag("--project -p PROJECT", "Only jobs of this project.")]


@dataclass(frozen=True)
class Filters:
    """Holds the values of the flags."""

    where: Annotated[
        list[str] | None,
        _flag(
            "--where CONDITION",
            "Only jobs that meet this, such as 'acc>0.9', 'loss:min<=1' or lr=0.1. Repeatable.",
        ),
    ] = None
    status: Annotated[
        list[str] | None,
        _flag(
            "--status -s STATUS",
            "Only jobs in one of these states, as in failed,stopped.",
            autocompletion=lambda: list(Status),
        ),
    ] = None
    name: Annotated[
        str | None, _flag("--name -n NAME", "Only jobs with this name, which may have a *.")
    ] = None
    tag: Annotated[
        list[str] | None,
        _flag("--tag -t TAG", "Only jobs with this tag. If it is repeated, a job needs every tag."),
    ] = None
    project: ByProject = None
    queue: Annotated[
        str | None,
        _flag("--queue -q -Q QUEUE", "Only jobs in this queue.", autocompletion=completions.queues),
    ] = None
    owner: Annotated[
        str | None, _flag("--owner OWNER", "Only jobs that this person submitted.")
    ] = None
    mine: Annotated[bool, Option("--mine", help="Only your own jobs.", rich_help_panel=FILTERS)] = (
        False
    )
    since: Annotated[
        str | None,
        _flag("--since TIME", "Only jobs submitted since then, as in 7d or 2025-03-31."),
    ] = None
    before: Annotated[str | None, _flag("--before TIME", "Only jobs submitted before then.")] = None
    everything: Annotated[bool, Option("--all", "-a", help="Take every job.")] = False

    def checked(self) -> "JobFilter":
        """Check the values, and return them as a filter. This starts no pool."""
        from tasks_pkg.settings import Settings
        from tasks_pkg.tables.filters import JobFilter

        if self.mine and self.owner is not None:
            raise InvalidInput("Choose one of --mine and --owner.")
        return JobFilter.of(
            status=split_commas(self.status),
            queue=self.queue,
            project=self.project,
            tag=self.tag,
            name=self.name,
            owner=Settings.load().owner if self.mine else self.owner,
            since=self.since,
            before=self.before,
            where=self.where,
        )

    def checked_beside(self, ids: Sequence[str] | None) -> "JobFilter":
        """Return `checked()`, for a command that needs either some ids or some filter."""
        if (ids and self.everything) or not (ids or self != Filters()):
            raise InvalidInput(
                "Give either ids, or filters such as --where and --status, or --all."
            )
        return self.checked()


def takes_filters(*, without: Sequence[str] = ()) -> Callable[[Command], Command]:
    """Return a decorator that gives a command these flags, in its parameter `filters`."""
    fields = inspect.signature(Filters).parameters
    flags = [field for name, field in fields.items() if name not in without]
    return lambda command: with_flags(command, "filters", flags, lambda values: Filters(**values))


class Selection:
    """Holds a command's choice of jobs, by ids and by filters.

    It is checked as it is made, so that a wrong call starts no pool.
    """

    def __init__(self, ids: list[str] | None, filters: Filters) -> None:
        self._ids = ids
        self._has_filters = filters != Filters()
        self._filter = filters.checked_beside(ids)

    def is_named_in_full(self, jobs: Sequence[str]) -> bool:
        """Return whether the user gave the id of each of the chosen jobs."""
        return not self._has_filters and len(jobs) <= len(self._ids or ())

    def whole_batches(self, connection: "Connection") -> list[str]:
        """Return the batches that are chosen with all their jobs."""
        from tasks_pkg.service.reading.query import resolve_job_or_batch

        named = [resolve_job_or_batch(connection, word) for word in self._ids or ()]
        return [its_id for kind, its_id in named if kind == "batch" and not self._has_filters]

    def confirm_others(
        self, connection: "Connection", jobs: Sequence[str], action: str, *, yes: bool
    ) -> None:
        """Mention other people's jobs, and ask unless the user has named just one job."""
        is_single = len(jobs) == 1 and self.is_named_in_full(jobs)
        confirm_others(connection, jobs, action, yes=yes or is_single)

    def jobs(self, connection: "Connection", default_statuses: Sequence[Status] = ()) -> list[str]:
        """Return the chosen jobs' ids, oldest first, and say so if a filter matches none.

        A batch, or a filter without --status, gives only the jobs in `default_statuses`.
        """
        from tasks_pkg.service.reading import query

        if self._ids:
            jobs = query.select_named(connection, self._ids, self._filter, default_statuses)
        else:
            jobs = query.select_matching(connection, self._filter, default_statuses)
        if not jobs:
            say("No job matches.")
        return jobs
