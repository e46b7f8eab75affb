"""The arguments that several verbs share, and the jobs that they pick out."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.states import Status

if TYPE_CHECKING:
    from tasks_pkg import Job, Pool

JobId = Annotated[
    str,
    Argument(
        metavar="ID", help="A job's id, or the start of one.", autocompletion=completions.jobs
    ),
]
JobIds = Annotated[
    list[str] | None,
    Argument(
        metavar="[ID]...",
        help="Jobs' ids, or batches.",
        autocompletion=completions.jobs_and_batches,
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask.")]

ByStatus = Annotated[
    list[str] | None,
    Option("--status", "-s", help="In one of these states.", autocompletion=lambda: list(Status)),
]
ByQueue = Annotated[
    str | None,
    Option("--queue", "-q", "-Q", help="In this queue.", autocompletion=completions.queues),
]
ByProject = Annotated[str | None, Option("--project", "-p", help="Of this project.")]
ByTag = Annotated[list[str] | None, Option("--tag", "-t", help="With all of these tags.")]
Everything = Annotated[bool, Option("--all", "-a", help="Every job.")]


def open_pool() -> "Pool":
    from tasks_pkg import Pool

    return Pool()


def split_commas(words: list[str] | None) -> list[str]:
    return [part.strip() for word in words or () for part in word.split(",")]


def pick_jobs(
    ids: list[str] | None,
    status: list[str] | None,
    queue: str | None,
    project: str | None,
    tag: list[str] | None,
    everything: bool,
    only: Sequence[Status] = (),
) -> list["Job"]:
    """By id, by batch or by filter, oldest first. One wrong id refuses them all.

    Of a batch's jobs and a filter's, `only` those in these states are taken.
    """
    from tasks_pkg import Job
    from tasks_pkg.cli.job_options import job_or_batch

    filtered = bool(status or tag or everything) or queue is not None or project is not None
    if bool(ids) == filtered:
        raise InvalidInput(
            "Give either ids, or filters: --status, --queue, --project, --tag, --all."
        )
    pool = open_pool()
    if ids:
        jobs: list[Job] = []
        for found in [job_or_batch(pool, word) for word in ids]:
            if isinstance(found, Job):
                jobs.append(found)
            else:
                members = pool._store.records.find(statuses=only, batch=found.id)
                jobs += [Job(pool.connection, each.state.id) for each in reversed(members)]
        return list(dict.fromkeys(jobs))
    asked = split_commas(status)
    jobs = pool.list_jobs(status=asked or only, queue=queue, project=project, tag=tag or ())
    if not jobs:
        typer.echo("jobyard: No job matches.", err=True)
    return jobs[::-1]


def confirm(question: str) -> None:
    """Return only on a yes."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer:
        print(file=sys.stderr)
        raise InvalidInput("There was no answer, so nothing was changed. Pass --yes to go ahead.")
    if answer.strip().lower() not in ("y", "yes"):
        raise typer.Exit(1)
