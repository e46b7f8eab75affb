"""Verbs that read."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.cli.arguments import (
    AsJson,
    ByProject,
    ByQueue,
    ByStatus,
    ByTag,
    Everything,
    JobId,
    JobIds,
    open_pool,
    pick_jobs,
    split_commas,
)
from tasks_pkg.model.errors import InvalidInput

commands = typer.Typer()


@commands.command()
def ls(
    status: ByStatus = None,
    queue: ByQueue = None,
    project: ByProject = None,
    tag: ByTag = None,
    batch: Annotated[
        str | None,
        Option("--batch", "-b", help="Of this batch.", autocompletion=completions.batches),
    ] = None,
    limit: Annotated[int, Option("--limit", "-l", min=1, help="Only the newest.")] = 50,
    everything: Annotated[bool, Option("--all", "-a", help="No limit.")] = False,
    as_json: AsJson = False,
) -> None:
    """List jobs, the newest last."""
    from tasks_pkg.cli import display
    from tasks_pkg.cli.render import jobs as views
    from tasks_pkg.client.console import say

    pool = open_pool()
    most = None if everything else limit + 1
    records = pool._find(
        status=split_commas(status),
        queue=queue,
        project=project,
        tag=tag,
        limit=most,
        batch=batch and pool.get_batch(batch).id,
    )
    if len(records) == most:
        records.pop()
        say(f"These are the newest {limit}; --all lists the rest.")
    jobs = views.summaries(pool, records[::-1])
    if as_json:
        display.print_json(jobs)
    elif jobs:
        views.print_jobs(jobs)
    else:
        say("No job matches." if status or queue or project or tag else "There are no jobs yet.")


@commands.command()
def show(job_id: JobId, as_json: AsJson = False) -> None:
    """Show all that is known of a job."""
    from tasks_pkg.cli import display
    from tasks_pkg.cli.render import jobs as views

    details = views.details(open_pool().get_job(job_id))
    (display.print_json if as_json else views.print_details)(details)


@commands.command()
def logs(
    job_id: JobId,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the job ends.")] = False,
    tail: Annotated[int | None, Option("--tail", "-n", min=0, help="The last lines.")] = None,
    attempt: Annotated[int | None, Option(help="An earlier attempt's, counted from 1.")] = None,
) -> None:
    """Print a job's output."""
    from tasks_pkg.cli.following import detachable, follow_log
    from tasks_pkg.client.console import say
    from tasks_pkg.model.values.text import printable
    from tasks_pkg.service.logs import read_all

    if follow and attempt is not None:
        raise InvalidInput("Only the latest attempt can be followed. Drop --attempt or --follow.")
    job = open_pool().get_job(job_id)
    if follow:
        with detachable([job]):
            follow_log(job, tail)
    elif (chosen := job._attempt(attempt)) is None:
        say(f"It has not started. {job.why()}")
    else:
        texts = (
            read_all(job._connection, chosen) if tail is None else [job.logs(tail, attempt=attempt)]
        )
        sys.stdout.writelines(map(printable, texts))


@commands.command()
def why(job_id: JobId) -> None:
    """Say why a job waits, or why it ended."""
    from tasks_pkg.cli.display import print_text

    print_text(open_pool().get_job(job_id).why())


@commands.command()
def wait(
    ids: JobIds = None,
    status: ByStatus = None,
    queue: ByQueue = None,
    project: ByProject = None,
    tag: ByTag = None,
    everything: Everything = False,
    timeout: Annotated[str | None, Option(help="Give up after this long, such as 10m.")] = None,
) -> None:
    """Wait for jobs or batches; exit with 1 unless all complete."""
    from tasks_pkg import Batch
    from tasks_pkg.cli.following import await_all, await_batch, detachable
    from tasks_pkg.cli.job_options import job_or_batch
    from tasks_pkg.model.values.units import parse_duration

    seconds = None if timeout is None else parse_duration(timeout, "--timeout")
    if ids and len(ids) == 1 and isinstance(batch := job_or_batch(open_pool(), ids[0]), Batch):
        with detachable([]):
            return await_batch(batch, seconds)
    jobs = pick_jobs(ids, status, queue, project, tag, everything)
    with detachable(jobs):
        return await_all(jobs, seconds)


@commands.command()
def cp(
    source: Annotated[
        str, Argument(metavar="ID:PATH", help="A file, folder or pattern; ID: is all.")
    ],
    to: Annotated[str, Argument(metavar="[TO]")] = ".",
) -> None:
    """Copy a job's files here, and print their paths."""
    from tasks_pkg.cli.display import print_text
    from tasks_pkg.files.downloads import download

    job_id, colon, path = source.partition(":")
    if not colon:
        raise InvalidInput(f"{source!r} names no job's file. Write ID:PATH, or ID: for them all.")
    job = open_pool().get_job(job_id)
    for written in download(job._connection.files, job._files(), path, to)[1]:
        print_text(str(written))


@commands.command()
def workers(as_json: AsJson = False) -> None:
    """List the live workers, and what their nodes have, have promised and use."""
    from tasks_pkg.cli import display
    from tasks_pkg.cli.render import workers as nodes
    from tasks_pkg.client.console import say
    from tasks_pkg.scheduling.explain import NO_MONITOR

    alive, monitored = open_pool()._store.workers.read()
    if as_json:
        display.print_json([nodes.summary(worker, alive) for worker in alive])
    elif alive:
        nodes.print_workers(alive)
    else:
        say("No worker is alive. Start one: jobyard worker")
    if not monitored:
        say(NO_MONITOR)
