"""Defines the commands that read jobs."""

import sys
from typing import Annotated

from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.cli.arguments import AsJson, JobIds, JobOrBatch, Limit, connect
from tasks_pkg.cli.filters import Filters, Selection, takes_filters
from tasks_pkg.cli.help import INSPECT, Commands
from tasks_pkg.client.display.console import say
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.values.text import printable

commands = Commands(INSPECT)


@commands.add(
    "jobyard ls",
    "jobyard ls --where 'acc>0.9' --where lr=0.1 --since 30d",
    "jobyard ls --status failed,stopped --tag ablation --json",
)
@takes_filters(without=["everything"])
def ls(
    filters: Filters,
    batch: Annotated[
        str | None,
        Option(
            "--batch",
            "-b",
            metavar="BATCH",
            help="Only jobs of this batch.",
            autocompletion=completions.batches,
        ),
    ] = None,
    limit: Limit = 50,
    everything: Annotated[bool, Option("--all", "-a", help="List every match.")] = False,
    as_json: AsJson = False,
) -> None:
    """List jobs, with the newest last.

    A large batch takes one line, unless you search for jobs or give --all or --json.
    """
    from msgspec import structs

    from tasks_pkg.cli.display import print_json
    from tasks_pkg.cli.render.jobs import print_jobs
    from tasks_pkg.service.reading.query import resolve_batch
    from tasks_pkg.service.views.listing import list_newest

    wanted, connection = filters.checked(), connect()
    if batch is not None:
        wanted = structs.replace(wanted, batch=resolve_batch(connection, batch))
    listing = list_newest(
        connection, wanted, None if everything else limit, may_fold=not (everything or as_json)
    )
    if listing.has_more:
        say(f"These are the newest {limit}; --all lists the rest.")
    if as_json:
        print_json(listing.entries)
    elif listing.entries:
        print_jobs(listing.entries)
    else:
        is_unfiltered = filters == Filters() and batch is None
        say("There are no jobs yet." if is_unfiltered else "No job matches.")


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
    from tasks_pkg.client.job import Job
    from tasks_pkg.service.reading.logs import find_attempt, read
    from tasks_pkg.service.reading.query import resolve_job_before_batch

    if follow and attempt is not None:
        raise InvalidInput("Only the latest attempt can be followed. Drop --attempt or --follow.")
    connection = connect()
    named = resolve_job_before_batch(connection, job_id)
    if named.kind == "batch":
        if attempt is not None:
            raise InvalidInput("--attempt is for one job. Drop it, or give a job's id.")
        print_batch_logs(connection, named.id, tail, follow=follow)
        return
    job = Job(connection, named.id)
    if follow:
        with detach_on_ctrl_c([job.id]):
            follow_log(connection, job, tail)
    elif chosen := find_attempt(connection, job.id, attempt):
        sys.stdout.writelines(map(printable, read(connection, chosen, tail)))
    else:
        say(f"It has not started. {job.why()}")


@commands.add("jobyard why 3f2a", "jobyard why grid")
def why(job_id: JobOrBatch) -> None:
    """Say why a job is waiting, why it ended, or why it missed the cache.

    For a batch, it says so of the first few jobs in each status.
    """
    from tasks_pkg.service.explain import explain_batch, explain_job
    from tasks_pkg.service.reading.query import get_record, resolve_job_before_batch

    connection = connect()
    named = resolve_job_before_batch(connection, job_id)
    if named.kind == "batch":
        print(printable(explain_batch(connection, named.id)))
    else:
        print(printable(explain_job(connection, get_record(connection, named.id))))


@commands.add("jobyard wait 3f2a 9c1d", "jobyard wait grid --timeout 2h")
@takes_filters()
def wait(
    filters: Filters,
    ids: JobIds = None,
    timeout: Annotated[
        str | None, Option(metavar="DURATION", help="Give up after this long, such as 10m.")
    ] = None,
) -> None:
    """Wait for jobs or batches, and exit with 1 unless all complete."""
    from tasks_pkg.cli.following import detach_on_ctrl_c, wait_for_batch, wait_for_jobs
    from tasks_pkg.client.batch import Batch
    from tasks_pkg.model.values.units import parse_duration
    from tasks_pkg.service.reading.query import resolve_job_or_batch

    seconds = None if timeout is None else parse_duration(timeout, "--timeout")
    if ids and len(ids) == 1 and filters == Filters():
        connection = connect()
        named = resolve_job_or_batch(connection, ids[0])
        if named.kind == "batch":
            with detach_on_ctrl_c():
                wait_for_batch(connection, Batch(connection, named.id), seconds)
            return
    selection = Selection(ids, filters)
    connection = connect()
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
