"""Defines the commands that submit single jobs."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from tasks_pkg.cli.arguments import (
    JobId,
    JobIds,
    NewQueue,
    Yes,
    connect,
    open_pool,
)
from tasks_pkg.cli.filters import Filters, Selection, takes_filters
from tasks_pkg.cli.help import SUBMIT, Commands
from tasks_pkg.cli.job_options import takes_job_options
from tasks_pkg.cli.submission import DryRun, parse_command, parse_params, print_preview
from tasks_pkg.client.display.console import say
from tasks_pkg.client.named_dependencies import resolve_after
from tasks_pkg.client.pool_internals import connection_of, defaults_of
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places.systems import require_linux
from tasks_pkg.model.states import CacheMode

if TYPE_CHECKING:
    from tasks_pkg.client.job import Job
    from tasks_pkg.client.pool import Pool
    from tasks_pkg.service.connection import Connection

commands = Commands(SUBMIT)

Wait = Annotated[
    bool, Option("--wait", "-w", help="Follow the log, and exit with 1 unless the job completes.")
]
Here = Annotated[bool, Option("--here", help="Run it in this terminal, where a debugger works.")]


@commands.add(
    "jobyard run --wait lr=0.01 -- python train.py",
    "jobyard run --gpus 1 --timeout 2h seed=3 -- 'python train.py {seed} | tee log'",
)
@takes_job_options()
def run(
    context: typer.Context,
    options: dict[str, Any],
    params: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME=VALUE]... -- COMMAND", help="The job's parameters, and its command."
        ),
    ] = None,
    wait: Wait = False,
    here: Here = False,
    dry_run: DryRun = False,
) -> None:
    """Submit a command, and print the job's id.

    Each NAME=VALUE fills {NAME} in the command, or else is appended as --NAME VALUE. A command of
    one word with spaces in it is a shell line, to which nothing is appended.
    """
    from tasks_pkg.model.values.literals import parse_value

    _check_here(here)
    if options.get("draft") and (wait or here):
        raise InvalidInput("A draft does not run until it is launched. Drop --draft.")
    command = parse_command(context.obj)
    values = parse_params(params, parse_value)
    pool = open_pool()
    if here:
        options["draft"] = True
    pool = pool.options(**resolve_after(pool, options))
    if dry_run:
        print_preview(pool.options(cache=_cache_of_single_job(pool)), command, [values])
    else:
        _announce_and_follow(connection_of(pool), pool.run(command, values), wait=wait, here=here)


@commands.add("jobyard clone 3f2a lr=0.1 --launch", "jobyard clone 3f2a --current-code --here")
@takes_job_options(of_clone=True)
def clone(
    options: dict[str, Any],
    job_id: JobId,
    params: Annotated[
        list[str] | None, Argument(metavar="[NAME=VALUE]...", help="The parameters to change.")
    ] = None,
    current_code: Annotated[
        bool, Option("--current-code", help="Use this project's files as they are now.")
    ] = False,
    launch: Annotated[bool, Option("--launch", help="Queue the clone at once.")] = False,
    wait: Wait = False,
    here: Here = False,
) -> None:
    """Make a draft from a job and its snapshot, and print the draft's id."""
    from tasks_pkg.model.values.literals import parse_value

    _check_here(here)
    values = parse_params(params, parse_value)
    pool = open_pool()
    job = pool.get_job(job_id).clone(
        values, current_code=current_code, **resolve_after(pool, options)
    )
    if not here:
        if launch or wait:
            job.launch()
        else:
            say(f"It is a draft. Queue it with: jobyard launch {job.id}")
    _announce_and_follow(connection_of(pool), job, wait=wait, here=here)


@commands.add("jobyard launch 3f2a --wait", "jobyard launch --tag ablation --queue gpu")
@takes_filters(without=["status", "queue"])
def launch(
    filters: Filters,
    ids: JobIds = None,
    queue: NewQueue = None,
    wait: Annotated[
        bool,
        Option(
            "--wait",
            "-w",
            help="Wait, and exit with 1 unless all complete. A single job's log is followed.",
        ),
    ] = False,
    yes: Yes = False,
) -> None:
    """Queue drafts."""
    from tasks_pkg.cli.following import detach_on_ctrl_c, wait_for_jobs
    from tasks_pkg.cli.outcomes import printing_outcomes
    from tasks_pkg.client.job import Job
    from tasks_pkg.service import control

    selection = Selection(ids, filters)
    connection = connect()
    jobs = selection.jobs(connection, control.LAUNCHABLE)
    selection.confirm_others(connection, jobs, "Launch", yes=yes)
    with printing_outcomes(len(jobs), quiet=wait) as report:
        control.launch_jobs(connection, jobs, queue, report)
    if wait and len(jobs) == 1:
        _announce_and_follow(connection, Job(connection, jobs[0]), wait=True, here=False)
    elif wait:
        with detach_on_ctrl_c(jobs):
            wait_for_jobs(connection, jobs, None)


def _check_here(here: bool) -> None:
    """Refuse --here where it cannot work, before that would leave a draft behind."""
    if here:
        require_linux("--here", "Use --wait to run the job on the pool and follow its log.")


def _announce_and_follow(connection: "Connection", job: "Job", *, wait: bool, here: bool) -> None:
    """Print a job's id, and then run it here or follow its log if the flags ask for that."""
    print(job.id, flush=True)
    if not (wait or here):
        return

    from tasks_pkg.cli.following import detach_on_ctrl_c, follow_log, report_end

    if here:
        job.run_here()
    with detach_on_ctrl_c([job.id]):
        if not here:
            follow_log(connection, job)
        report_end(connection, job, log_shown=not here)


def _cache_of_single_job(pool: "Pool") -> Any:
    """Return the option `cache` as a single job has it, since a preview's default is on."""
    mode = defaults_of(pool).cache
    return "refresh" if mode is CacheMode.REFRESH else mode is CacheMode.ON
