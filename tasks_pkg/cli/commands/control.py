"""Defines the commands that change jobs, and that pause queues and batches."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.cli.arguments import (
    JobIds,
    Yes,
    connect,
)
from tasks_pkg.cli.confirmation import confirm
from tasks_pkg.cli.filters import Filters, Selection, takes_filters
from tasks_pkg.cli.help import CONTROL, Commands
from tasks_pkg.client.display.console import say
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import printable

if TYPE_CHECKING:
    from tasks_pkg.service.connection import Connection
    from tasks_pkg.service.reading.query import Named

commands = Commands(CONTROL)

_JOBS_LISTED = 20

QueueOrBatch = Annotated[
    str,
    Argument(
        metavar="QUEUE|BATCH",
        help="A queue's name, or a batch's name or id.",
        autocompletion=completions.queues_and_batches,
    ),
]
AsQueue = Annotated[
    bool,
    Option("--queue", "-q", "-Q", help="Take the name as a queue's, even if nothing uses it yet."),
]


@commands.add("jobyard stop 3f2a", "jobyard stop --queue gpu --grace 2m")
@takes_filters()
def stop(
    filters: Filters,
    ids: JobIds = None,
    grace: Annotated[
        str | None,
        Option(metavar="DURATION", help="The time from SIGTERM to SIGKILL, such as 2m or 0."),
    ] = None,
) -> None:
    """Stop jobs, and keep their files and metrics."""
    from tasks_pkg.cli.outcomes import printing_outcomes
    from tasks_pkg.model.values.units import parse_duration
    from tasks_pkg.service import control

    seconds = None if grace is None else parse_duration(grace, "--grace")
    selection = Selection(ids, filters)
    connection = connect()
    jobs = selection.jobs(connection, control.STOPPABLE)
    with printing_outcomes(len(jobs)) as report:
        control.stop_jobs(connection, jobs, seconds, report)


@commands.add("jobyard resume 3f2a --queue gpu", "jobyard resume --status failed --tag ablation")
@takes_filters()
def resume(
    filters: Filters,
    ids: JobIds = None,
    to_queue: Annotated[
        str | None,
        Option(metavar="QUEUE", help="Move them to this queue.", autocompletion=completions.queues),
    ] = None,
) -> None:
    """Queue stopped or failed jobs again.

    After ids, --queue moves the jobs to that queue, as --to-queue does.
    """
    from tasks_pkg.cli.outcomes import printing_outcomes
    from tasks_pkg.service import control

    if ids and to_queue is None:
        filters, to_queue = dataclasses.replace(filters, queue=None), filters.queue
    selection = Selection(ids, filters)
    connection = connect()
    jobs = selection.jobs(connection, control.RESUMABLE)
    with printing_outcomes(len(jobs)) as report:
        control.resume_jobs(connection, jobs, to_queue, report)


@commands.add("jobyard reset 3f2a", "jobyard reset grid --yes")
@takes_filters()
def reset(
    filters: Filters,
    ids: JobIds = None,
    yes: Yes = False,
) -> None:
    """Kill jobs, discard their output, and make them drafts.

    It lists what would be lost, and asks first.
    """
    from tasks_pkg.cli.outcomes import printing_outcomes
    from tasks_pkg.service import control

    selection = Selection(ids, filters)
    connection = connect()
    jobs = selection.jobs(connection)
    if jobs and not yes:
        _confirm_loss(connection, "Reset", jobs, loses_logs=False)
    with printing_outcomes(len(jobs)) as report:
        control.reset_jobs(connection, jobs, report)


@commands.add(
    "jobyard rm 3f2a", "jobyard rm --status failed --yes", "jobyard rm grid --where 'acc<0.5'"
)
@takes_filters()
def rm(
    filters: Filters,
    ids: JobIds = None,
    force: Annotated[
        bool, Option("--force", "-f", help="Kill and delete running jobs too.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Delete jobs, with their logs and files.

    For a filter, or a batch of several jobs, it lists what would be lost, and asks first.
    """
    from tasks_pkg.cli.outcomes import printing_outcomes
    from tasks_pkg.service import control

    selection = Selection(ids, filters)
    connection = connect()
    jobs = selection.jobs(connection)
    is_named_in_full = filters == Filters() and len(jobs) <= len(ids or ())
    if jobs and not (is_named_in_full or yes):
        _confirm_loss(connection, "Delete", jobs, loses_logs=True)
    with printing_outcomes(len(jobs)) as report:
        control.delete_jobs(connection, jobs, report, force=force)


@commands.add(
    "jobyard set 3f2a --name baseline --note 'The run of figure 2' --tag paper",
    "jobyard set grid --where 'acc<0.5' --tag diverged --untag paper",
    name="set",
)
@takes_filters(without=["name", "tag", "queue"])
def set_labels(
    filters: Filters,
    ids: JobIds = None,
    name: Annotated[
        str | None, Option("--name", "-n", metavar="NAME", help="Give them this name.")
    ] = None,
    note: Annotated[
        str | None, Option(metavar="NOTE", help="Replace their note. Empty text removes it.")
    ] = None,
    tag: Annotated[
        list[str] | None, Option("--tag", "-t", metavar="TAG", help="Add this tag. Repeatable.")
    ] = None,
    untag: Annotated[
        list[str] | None, Option(metavar="TAG", help="Remove this tag. Repeatable.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Change the names, notes and tags of jobs or batches.

    To choose jobs by their name or tag, write --where name=NAME or --where tag=TAG. It asks
    before it replaces the names or notes of several jobs that a filter has chosen.
    """
    from tasks_pkg.cli.outcomes import printing_outcomes
    from tasks_pkg.model.values.units import counted
    from tasks_pkg.service import labels
    from tasks_pkg.service.reading.query import resolve_job_or_batch

    if name is None and note is None and not (tag or untag):
        raise InvalidInput("Say what to change, with --name, --note, --tag or --untag.")
    change = labels.check_labels(name, note, add_tags=tag or (), remove_tags=untag or ())
    selection = Selection(ids, filters)
    connection = connect()
    jobs = selection.jobs(connection)
    if len(jobs) > 1 and filters != Filters() and not yes:
        for label, text in (("name", name), ("note", note)):
            if text is not None:
                confirm(f"Replace the {label}s of {len(jobs):,} jobs by {text!r:.80}?")
    named = [resolve_job_or_batch(connection, word) for word in ids or ()]
    batches = [its_id for kind, its_id in named if kind == "batch" and filters == Filters()]
    with printing_outcomes(len(jobs), quiet=True) as report:
        labels.relabel_jobs(connection, jobs, change, report, whole_batches=batches)
    if jobs:
        say(f"Changed {counted(len(jobs), 'job')}.")


@commands.add("jobyard pause grid", "jobyard pause --queue gpu")
def pause(name: QueueOrBatch, as_queue: AsQueue = False) -> None:
    """Start no more jobs of a queue or a batch.

    Running jobs continue.
    """
    from tasks_pkg.service import control

    connection = connect()
    target = _find_queue_or_batch(connection, name, as_queue)
    control.pause(connection, target)
    print(f"{_title(target)} is paused.")


@commands.add("jobyard unpause grid")
def unpause(name: QueueOrBatch, as_queue: AsQueue = False) -> None:
    """Let the jobs of a queue or a batch start again."""
    from tasks_pkg.service import control

    connection = connect()
    target = _find_queue_or_batch(connection, name, as_queue)
    control.unpause(connection, target)
    print(f"{_title(target)} is no longer paused.")


def _find_queue_or_batch(connection: "Connection", name: str, as_queue: bool) -> "Named":
    from tasks_pkg.service.reading.query import Named, resolve_queue_or_batch

    return Named("queue", name) if as_queue else resolve_queue_or_batch(connection, name)


def _title(target: "Named") -> str:
    return f"Batch {target.id}" if target.kind == "batch" else f"The queue {target.id}"


def _confirm_loss(
    connection: "Connection", action: str, jobs: Sequence[str], *, loses_logs: bool
) -> None:
    """List what the first of the jobs would lose, and ask whether to go ahead."""
    from tasks_pkg.model.values.units import counted
    from tasks_pkg.service.reading.outputs import list_files
    from tasks_pkg.service.reading.query import get_record

    for job in jobs[:_JOBS_LISTED]:
        record = get_record(connection, job)
        state = record.state
        losses = []
        if state.status.active:
            losses.append("its running attempt")
        if state.status is Status.COMPLETED:
            losses.append("its result")
        losses.append(counted(len(record.curves), "metric"))
        losses.append(counted(len(list_files(connection, record)), "file"))
        if loses_logs:
            losses.append("its logs")
        line = f"{job} {state.name} ({state.status}) loses {', '.join(losses)}"
        print(printable(line), file=sys.stderr)
    if len(jobs) > _JOBS_LISTED:
        print(f"and {len(jobs) - _JOBS_LISTED} more", file=sys.stderr)
    confirm(f"{action} {counted(len(jobs), 'job')}?")
