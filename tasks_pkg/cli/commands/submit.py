"""Verbs that put single jobs in the pool."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.cli.arguments import (
    ByProject,
    ByTag,
    Everything,
    JobId,
    JobIds,
    open_pool,
    pick_jobs,
)
from tasks_pkg.cli.job_options import Many, resolved, takes_job_options
from tasks_pkg.model.errors import InvalidInput

if TYPE_CHECKING:
    from tasks_pkg import Job

commands = typer.Typer()

Wait = Annotated[bool, Option("--wait", "-w", help="Follow it; exit with 1 unless it completes.")]
Here = Annotated[bool, Option("--here", help="Run it in this terminal, where a debugger works.")]
Draft = Annotated[bool, Option("--draft", help="Record it, to be launched later.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only tell what would run.")]


@commands.command()
@takes_job_options
def run(
    context: typer.Context,
    options: dict[str, Any],
    params: Annotated[Many, Argument(metavar="[NAME=VALUE]... -- COMMAND")] = None,
    wait: Wait = False,
    here: Here = False,
    draft: Draft = False,
    dry_run: DryRun = False,
) -> None:
    """Submit a command, and print the job's id.

    Each NAME=VALUE fills {NAME} in the command, or else is appended as --NAME VALUE. A command of
    one word with spaces in it is a shell line, to which nothing is appended.
    """
    from tasks_pkg.model.values.literals import parse_value

    if draft and (wait or here):
        raise InvalidInput("A draft does not run until it is launched. Drop --draft.")
    command, values = command_of(context.obj), typed(params, parse_value)
    pool = open_pool()
    pool = pool.options(**resolved(pool, options), draft=draft or here)
    if dry_run:
        from tasks_pkg.cli.render.jobs import print_preview

        print_preview(pool.options(cache=options.get("cache", False)), command, [values])
    else:
        _hand_over(pool.run(command, values), wait=wait, here=here)


@commands.command()
@takes_job_options
def clone(
    options: dict[str, Any],
    job_id: JobId,
    params: Annotated[Many, Argument(metavar="[NAME=VALUE]...")] = None,
    current_code: Annotated[
        bool, Option("--current-code", help="Use this project's files.")
    ] = False,
    launch: Annotated[bool, Option("--launch", help="Queue it at once.")] = False,
    wait: Wait = False,
    here: Here = False,
) -> None:
    """Make a draft from a job and its frozen code, and print the id."""
    from tasks_pkg.model.values.literals import parse_value

    values, pool = typed(params, parse_value), open_pool()
    job = pool.get_job(job_id).clone(values, current_code=current_code, **resolved(pool, options))
    if (launch or wait) and not here:
        job.launch()
    elif not here:
        typer.echo(f"jobyard: It is a draft. Queue it with: jobyard launch {job.id}", err=True)
    _hand_over(job, wait=wait, here=here)


@commands.command()
def launch(
    ids: JobIds = None,
    project: ByProject = None,
    tag: ByTag = None,
    everything: Everything = False,
    queue: Annotated[
        str | None,
        Option("--queue", "-q", "-Q", help="Move them here.", autocompletion=completions.queues),
    ] = None,
    wait: Wait = False,
) -> None:
    """Queue drafts."""
    from tasks_pkg.cli.commands.control import apply_to_each
    from tasks_pkg.cli.following import await_all, detachable
    from tasks_pkg.model.states import Status

    jobs = pick_jobs(ids, None, None, project, tag, everything, only=[Status.CREATED])
    apply_to_each(jobs, lambda job: job.launch(queue), quiet=wait)
    if wait and len(jobs) == 1:
        _hand_over(jobs[0], wait=True, here=False)
    elif wait:
        with detachable(jobs):
            await_all(jobs, None)


def command_of(words: list[str] | None) -> str | list[str]:
    if not words:
        raise InvalidInput("Put the command after --, as in: jobyard run -- python train.py")
    return words[0] if len(words) == 1 and len(words[0].split()) > 1 else words


def typed(words: Many, parse: Callable[[str], Any]) -> dict[str, Any]:
    from tasks_pkg.client.console import say
    from tasks_pkg.model.values.literals import reads_oddly, split_pairs

    pairs = split_pairs(words or (), "parameter")
    for name, text in pairs.items():
        if odd := next(filter(reads_oddly, text.split(",")), None):
            say(f"{name}={odd} is the number {float(odd)}. For text, write {name}='\"{odd}\"'.")
    return {name: parse(text) for name, text in pairs.items()}


def _hand_over(job: "Job", *, wait: bool, here: bool) -> None:
    print(job.id, flush=True)
    if wait or here:
        from tasks_pkg.cli.following import detachable, follow_log, tell_end

        if here:
            job.run_here()
        with detachable([job]):
            if not here:
                follow_log(job)
            tell_end(job, log_shown=not here)
