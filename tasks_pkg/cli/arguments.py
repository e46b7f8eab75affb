"""Declares the arguments and flags that several commands share, and reads them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.client.display.console import say
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.states import Status

if TYPE_CHECKING:
    from tasks_pkg.client.pool import Pool
    from tasks_pkg.service.connection import Connection

FILTERS = "Filters"

JobId = Annotated[
    str,
    Argument(
        metavar="ID", help="A job's id, or the start of one.", autocompletion=completions.jobs
    ),
]
JobOrBatch = Annotated[
    str,
    Argument(
        metavar="ID",
        help="A job's id or the start of one, or a batch's id or name.",
        autocompletion=completions.jobs_and_batches,
    ),
]
JobIds = Annotated[
    list[str] | None,
    Argument(
        metavar="[ID]...",
        help="Ids of jobs, or ids or names of batches. Give either these or filters.",
        autocompletion=completions.jobs_and_batches,
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]
Limit = Annotated[int, Option("--limit", "-l", metavar="N", min=1, help="List only the newest N.")]

ByStatus = Annotated[
    list[str] | None,
    Option(
        "--status",
        "-s",
        metavar="STATUS",
        help="Only jobs in one of these states, as in failed,stopped.",
        autocompletion=lambda: list(Status),
        rich_help_panel=FILTERS,
    ),
]
ByQueue = Annotated[
    str | None,
    Option(
        "--queue",
        "-q",
        "-Q",
        metavar="QUEUE",
        help="Only jobs in this queue.",
        autocompletion=completions.queues,
        rich_help_panel=FILTERS,
    ),
]
ByProject = Annotated[
    str | None,
    Option(
        "--project",
        "-p",
        metavar="PROJECT",
        help="Only jobs of this project.",
        rich_help_panel=FILTERS,
    ),
]
ByTag = Annotated[
    list[str] | None,
    Option(
        "--tag",
        "-t",
        metavar="TAG",
        help="Only jobs with this tag. If it is repeated, a job needs every tag.",
        rich_help_panel=FILTERS,
    ),
]
Everything = Annotated[bool, Option("--all", "-a", help="Every job.", rich_help_panel=FILTERS)]


def open_pool() -> "Pool":
    """Return a handle on the pool, for a command that submits jobs or works with handles."""
    from tasks_pkg.client.pool import Pool

    return Pool()


def connect() -> "Connection":
    """Connect to the pool, for a command that only calls services."""
    from tasks_pkg.service.connection import Connection

    return Connection(None, say)


def split_commas(words: list[str] | None) -> list[str]:
    """Flatten a repeated flag whose values may also be separated by commas."""
    return [part.strip() for word in words or () for part in word.split(",")]


class Selection:
    """Holds a command's choice of jobs, by ids or by filters.

    It is checked as it is made, so that a wrong call starts no pool.
    """

    def __init__(
        self,
        ids: list[str] | None,
        status: list[str] | None = None,
        queue: str | None = None,
        project: str | None = None,
        tag: list[str] | None = None,
        everything: bool = False,
    ) -> None:
        from tasks_pkg.service.reading.query import JobFilter

        has_filter = bool(status or tag or everything) or queue is not None or project is not None
        if bool(ids) == has_filter:
            raise InvalidInput(
                "Give either ids, or filters: --status, --queue, --project, --tag, --all."
            )
        self._ids = ids
        self._filter = JobFilter.of(
            status=split_commas(status), queue=queue, project=project, tag=tag
        )

    def jobs(self, connection: "Connection", default_statuses: Sequence[Status] = ()) -> list[str]:
        """Return the chosen jobs' ids, oldest first, and say so if a filter matches none.

        A batch, or a filter without --status, gives only the jobs in `default_statuses`.
        """
        from tasks_pkg.service.reading import query

        if self._ids:
            return query.select_named(connection, self._ids, default_statuses)
        jobs = query.select_matching(connection, self._filter, default_statuses)
        if not jobs:
            say("No job matches.")
        return jobs
