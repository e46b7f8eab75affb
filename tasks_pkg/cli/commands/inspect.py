"""Defines the commands that read jobs."""

import sys
from typing import Annotated

from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.cli.arguments import (
    FILTERS,
    AsJson,
    ByProject,
    ByQueue,
    ByStatus,
    ByTag,
    Everything,
    JobId,
    JobIds,
    JobOrBatch,
    Limit,
    Selection,
    connect,
    open_pool,
    split_commas,
)
from tasks_pkg.cli.help import INSPECT, Commands
from tasks_pkg.client.display.console import say
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.values.text import printable

commands = Commands(INSPECT)


@commands.add("jobyard ls", "jobyard ls --status failed,stopped --tag ablation --json")
def ls(
    status: ByStatus = None,
    queue: ByQueue = None,
    project: ByProject = None,
    tag: ByTag = None,
    batch: Annotated[
        str | None,
        Option(
            "--batch",
            "-b",
            metavar="BATCH",
            help="Only jobs of this batch.",
            autocompletion=completions.batches,
            rich_help_panel=FILTERS,
        ),
    ] = None,
    limit: Limit = 50,
    everything: Annotated[bool, Option("--all", "-a", help="List every match.")] = False,
    as_json: AsJson = False,
) -> None:
    """List jobs, with the newest last."""
    from tasks_pkg.cli.display import print_json
    from tasks_pkg.cli.render.jobs import print_jobs
    from tasks_pkg.service.reading.query import JobFilter, find_jobs
    from tasks_pkg.service.views.jobs import describe_jobs

    pool = open_pool()
    wanted = JobFilter.of(
        status=split_commas(status),
        queue=queue,
        project=project,
        tag=tag,
        batch=None if batch is None else pool.get_batch(batch).id,
    )
    # One more than the limit is read, to learn whether there are others.
    records = find_jobs(pool.connection, wanted, None if everything else limit + 1)
    if not everything and len(records) > limit:
        records.pop()
        say(f"These are the newest {limit}; --all lists the rest.")
    jobs = describe_jobs(pool.connection, records[::-1])
    if as_json:
        print_json(jobs)
    elif jobs:
        print_jobs(jobs)
    else:
        say("There are no jobs yet." if wanted == JobFilter() else "No job matches.")


@commands.add("jobyard show 3f2a", "jobyard show grid")
def show(job_id: JobOrBatch, as_json: AsJson = False) -> None:
    """Show a job's state, parameters and results, or a batch's jobs."""
    from tasks_pkg.cli.display import print_json
    from tasks_pkg.cli.render.batches import print_batch_details
    from tasks_pkg.cli.render.jobs import print_details
    from tasks_pkg.service.reading.query import resolve_job_before_batch
    from tasks_pkg.service.views.batches import describe_batch_in_full
    from tasks_pkg.service.views.jobs import describe_job_in_full

    connection = connect()
    named = resolve_job_before_batch(connection, job_id)
    if named.kind == "batch":
        batch = describe_batch_in_full(connection, named.id)
        (print_json if as_json else print_batch_details)(batch)
    else:
        job = describe_job_in_full(connection, named.id)
        (print_json if as_json else print_details)(job)


@commands.add(
    "jobyard logs 3f2a --follow --tail 20", "jobyard logs 3f2a --attempt 1", "jobyard logs -f grid"
)
def logs(
    job_id: JobOrBatch,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Print new output until the job ends.")
    ] = False,
    tail: Annotated[
        int | None, Option("--tail", "-n", metavar="N", min=0, help="Print only the last N lines.")
    ] = None,
    attempt: Annotated[
        int | None, Option(metavar="N", help="Print the log of this attempt, counting from 1.")
    ] = None,
) -> None:
    """Print a job's output, or that of a batch's jobs.

    In a batch, each line starts with the parameters that tell its job apart.
    """
    from tasks_pkg.cli.following import detach_on_ctrl_c, follow_log, print_batch_logs
    from tasks_pkg.service.reading.logs import find_attempt, read
    from tasks_pkg.service.reading.query import resolve_job_before_batch

    if follow and attempt is not None:
        raise InvalidInput("Only the latest attempt can be followed. Drop --attempt or --follow.")
    pool = open_pool()
    named = resolve_job_before_batch(pool.connection, job_id)
    if named.kind == "batch":
        if attempt is not None:
            raise InvalidInput("--attempt is for one job. Drop it, or give a job's id.")
        print_batch_logs(pool.connection, named.id, tail, follow=follow)
        return
    job = pool.get_job(named.id)
    if follow:
        with detach_on_ctrl_c([job.id]):
            follow_log(pool.connection, job, tail)
    elif chosen := find_attempt(pool.connection, job.id, attempt):
        sys.stdout.writelines(map(printable, read(pool.connection, chosen, tail)))
    else:
        say(f"It has not started. {job.why()}")


@commands.add("jobyard why 3f2a", "jobyard why grid")
def why(job_id: JobOrBatch) -> None:
    """Say why a job is waiting, why it ended, or why it missed the cache.

    For a batch, it says so of the first few jobs in each status.
    """
    from tasks_pkg.service.explain import explain_batch
    from tasks_pkg.service.reading.query import resolve_job_before_batch

    pool = open_pool()
    named = resolve_job_before_batch(pool.connection, job_id)
    if named.kind == "batch":
        print(printable(explain_batch(pool.connection, named.id)))
    else:
        print(printable(pool.get_job(named.id).why()))


@commands.add("jobyard wait 3f2a 9c1d", "jobyard wait grid --timeout 2h")
def wait(
    ids: JobIds = None,
    status: ByStatus = None,
    queue: ByQueue = None,
    project: ByProject = None,
    tag: ByTag = None,
    everything: Everything = False,
    timeout: Annotated[
        str | None, Option(metavar="DURATION", help="Give up after this long, such as 10m.")
    ] = None,
) -> None:
    """Wait for jobs or batches, and exit with 1 unless all complete."""
    from tasks_pkg.cli.following import detach_on_ctrl_c, wait_for_batch, wait_for_jobs
    from tasks_pkg.model.values.units import parse_duration
    from tasks_pkg.service.reading.query import resolve_job_or_batch

    seconds = None if timeout is None else parse_duration(timeout, "--timeout")
    if ids and len(ids) == 1:
        pool = open_pool()
        named = resolve_job_or_batch(pool.connection, ids[0])
        if named.kind == "batch":
            with detach_on_ctrl_c():
                wait_for_batch(pool.connection, pool.get_batch(named.id), seconds)
            return
    selection = Selection(ids, status, queue, project, tag, everything)
    connection = open_pool().connection
    jobs = selection.jobs(connection)
    with detach_on_ctrl_c(jobs):
        wait_for_jobs(connection, jobs, seconds)


@commands.add(
    "jobyard cp 3f2a:model.pt .",
    "jobyard cp '3f2a:plots/*.png' figures",
    "jobyard cp grid:logs runs",
)
def cp(
    source: Annotated[
        str,
        Argument(
            metavar="ID:PATH",
            help="A job's file, folder or pattern. With no PATH, all its files are copied.",
        ),
    ],
    to: Annotated[str, Argument(metavar="[TO]", help="The file or folder to write.")] = ".",
) -> None:
    """Copy a job's files to this machine, and print their paths.

    For a batch, each job gets a folder in TO that is named by its parameters.
    """
    from tasks_pkg.client.display.transfers import transfer_bar
    from tasks_pkg.service.reading.copying import download, download_batch
    from tasks_pkg.service.reading.query import resolve_job_before_batch

    job_id, colon, path = source.partition(":")
    if not colon:
        raise InvalidInput(f"{source!r} names no job's file. Write ID:PATH, or ID: for them all.")
    connection = connect()
    named = resolve_job_before_batch(connection, job_id)
    copy = download_batch if named.kind == "batch" else download
    with transfer_bar("Downloading") as on_progress:
        copied = copy(connection, named.id, path, to, on_progress)
    for written in copied.written:
        print(printable(str(written)))
    for caveat in copied.caveats:
        say(caveat)


@commands.add("jobyard lock 3f2a", "jobyard lock 3f2a requirements.txt")
def lock(
    job_id: JobId,
    to: Annotated[
        str | None, Argument(metavar="[FILE]", help="The file to write, instead of printing it.")
    ] = None,
) -> None:
    """Print a job's environment as a lock file, which --environment can take."""
    text = open_pool().get_job(job_id).lock_file(to)
    print(printable(to or text.rstrip()))
