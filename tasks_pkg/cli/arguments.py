"""Declares the arguments and flags that several commands share, and reads them."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.client.display.console import say

if TYPE_CHECKING:
    from tasks_pkg.client.pool import Pool
    from tasks_pkg.service.connection import Connection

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
        help="Ids of jobs, or ids or names of batches. Filters choose among them.",
        autocompletion=completions.jobs_and_batches,
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]
Limit = Annotated[int, Option("--limit", "-l", metavar="N", min=1, help="List only the newest N.")]
Queues = Annotated[
    list[str] | None,
    Option(
        "--queues",
        "-Q",
        "-q",
        metavar="QUEUES",
        help="The queues to serve, as in gpu,default. Earlier ones go first.",
    ),
]
NewQueue = Annotated[
    str | None,
    Option(
        "--queue",
        "-q",
        "-Q",
        metavar="QUEUE",
        help="Move them to this queue.",
        autocompletion=completions.queues,
    ),
]
Slots = Annotated[
    int | None,
    Option(
        "--slots",
        "--concurrency",
        "-c",
        metavar="N",
        min=1,
        help="Run up to N jobs at once. [default: one for each CPU that it may use]",
    ),
]


def open_pool() -> "Pool":
    """Return a handle on the pool, for a command that needs one of its methods."""
    from tasks_pkg.client.pool import Pool

    return Pool()


def connect() -> "Connection":
    """Connect to the pool, for a command that needs no `Pool`."""
    from tasks_pkg.service.connection import Connection

    return Connection(None, say)


def split_commas(words: list[str] | None) -> list[str]:
    """Flatten a repeated flag whose values may also be separated by commas."""
    return [part.strip() for word in words or () for part in word.split(",")]


def parse_queues(words: list[str] | None) -> list[str]:
    from tasks_pkg.model.options import check_queue

    return list(dict.fromkeys(map(check_queue, split_commas(words))))
