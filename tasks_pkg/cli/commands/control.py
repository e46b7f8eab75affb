"""Verbs that change jobs and workers."""

import contextlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.cli.arguments import (
    ByProject,
    ByQueue,
    ByStatus,
    ByTag,
    Everything,
    JobIds,
    Yes,
    confirm,
    open_pool,
    pick_jobs,
)
from tasks_pkg.model.errors import InvalidInput, JobNotFound, NotFound, WrongState
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import printable

if TYPE_CHECKING:
    from tasks_pkg import Job

commands = typer.Typer()

_SHOWN = 20

Paused = Annotated[
    str, Argument(metavar="QUEUE|BATCH", autocompletion=completions.queues_and_batches)
]
AsQueue = Annotated[bool, Option("--queue", "-q", "-Q", help="The name is a queue's.")]


@commands.command()
def stop(
    ids: JobIds = None,
    status: ByStatus = None,
    queue: ByQueue = None,
    project: ByProject = None,
    tag: ByTag = None,
    everything: Everything = False,
    grace: Annotated[str | None, Option(help="From SIGTERM to SIGKILL, such as 2m or 0.")] = None,
) -> None:
    """Stop jobs, keeping their files and curves."""
    from tasks_pkg.model.values.units import parse_duration

    seconds = None if grace is None else parse_duration(grace, "--grace")
    unended = [each for each in Status if not each.final]
    jobs = pick_jobs(ids, status, queue, project, tag, everything, only=unended)
    apply_to_each(_last_first(jobs), lambda job: job.stop(seconds))


@commands.command()
def resume(
    ids: JobIds = None,
    status: ByStatus = None,
    queue: ByQueue = None,
    project: ByProject = None,
    tag: ByTag = None,
    everything: Everything = False,
) -> None:
    """Queue stopped or failed jobs again."""
    jobs = pick_jobs(
        ids, status, queue, project, tag, everything, only=[Status.STOPPED, Status.FAILED]
    )
    apply_to_each(jobs, lambda job: job.resume())


@commands.command()
def reset(
    ids: JobIds = None,
    status: ByStatus = None,
    queue: ByQueue = None,
    project: ByProject = None,
    tag: ByTag = None,
    everything: Everything = False,
    yes: Yes = False,
) -> None:
    """Kill jobs, clear what they made, and make them drafts."""
    jobs = pick_jobs(ids, status, queue, project, tag, everything)
    if jobs and not yes:
        _confirm("Reset", jobs)
    apply_to_each(_last_first(jobs), lambda job: job.reset())


@commands.command()
def rm(
    ids: JobIds = None,
    status: ByStatus = None,
    queue: ByQueue = None,
    project: ByProject = None,
    tag: ByTag = None,
    everything: Everything = False,
    force: Annotated[bool, Option("--force", "-f", help="Kill those that run.")] = False,
    yes: Yes = False,
) -> None:
    """Delete jobs, with their logs and files. For a batch or a filter, it asks first."""
    jobs = pick_jobs(ids, status, queue, project, tag, everything)
    if jobs and not (yes or len(jobs) <= len(ids or ())):
        _confirm("Delete", jobs)
    apply_to_each(_last_first(jobs), lambda job: job.delete(force=force))


@commands.command()
def pause(what: Paused, queue: AsQueue = False) -> None:
    """Start no more jobs of a queue or a batch. Those that run go on."""
    _set_paused(what, queue, True)


@commands.command()
def unpause(what: Paused, queue: AsQueue = False) -> None:
    """Let a queue or a batch go on."""
    _set_paused(what, queue, False)


def _set_paused(what: str, as_queue: bool, paused: bool) -> None:
    pool, batch = open_pool(), None
    with contextlib.suppress(NotFound):
        batch = None if as_queue else pool.get_batch(what)
    is_queue = as_queue or (
        what in pool._store.queues.paused()
        or any(what in worker.queues for worker in pool.list_workers())
        or bool(pool.list_jobs(queue=what, limit=1))
    )
    if batch is not None and is_queue:
        raise InvalidInput(
            f"{what!r} is a queue and a batch. Add --queue, or use the id {batch.id}."
        )
    if batch is not None:
        batch.pause() if paused else batch.unpause()
    elif is_queue:
        pool.pause(what) if paused else pool.unpause(what)
    else:
        raise NotFound(
            f"No batch or queue is called {what!r}. For a queue yet to come, add --queue."
        )
    print(
        f"The queue {what}" if batch is None else f"Batch {batch.id}",
        "is paused." if paused else "goes on.",
    )


@commands.command()
def drain(
    worker: Annotated[
        str, Argument(help="A worker's name, or a host's.", autocompletion=completions.workers)
    ],
    undo: Annotated[bool, Option("--undo", help="Let it take jobs again.")] = False,
) -> None:
    """Let a worker finish its jobs and take no more."""
    from tasks_pkg.model.values.units import counted

    for each in open_pool().drain(worker, undo=undo):
        left = f"takes no more jobs, and has {counted(len(each.jobs), 'job')} to finish"
        print(printable(f"{each.name} {'takes jobs again' if undo else left}"))


def apply_to_each(
    jobs: list["Job"], act: Callable[["Job"], object], *, quiet: bool = False
) -> None:
    """Print each job's new status. One that refuses does not hold up the rest."""
    from tasks_pkg.client.console import say

    refused = False
    for job in jobs:
        try:
            gone = act(job) is None
            if not quiet:
                print(job.id, "deleted" if gone else job.status)
        except (WrongState, JobNotFound) as error:
            refused = True
            say(str(error))
    if refused:
        raise typer.Exit(2)


def _last_first(jobs: list["Job"]) -> list["Job"]:
    """So that no freed slot starts a job whose own turn to be stopped is yet to come."""
    return sorted(jobs, key=lambda job: not job.status.active)[::-1]


def _confirm(verb: str, jobs: list["Job"]) -> None:
    from tasks_pkg.model.values.units import counted

    for job in jobs[:_SHOWN]:
        status = job.status
        goes = ["its running attempt"] * status.active + ["its result"] * (
            status is Status.COMPLETED
        )
        goes += [counted(len(job.metrics), "metric"), counted(len(job.files()), "file")]
        goes += ["its logs"] * (verb == "Delete")
        print(printable(f"{job.id} {job.name} ({status}) loses {', '.join(goes)}"), file=sys.stderr)
    if len(jobs) > _SHOWN:
        print(f"and {len(jobs) - _SHOWN} more", file=sys.stderr)
    confirm(f"{verb} {counted(len(jobs), 'job')}?")
