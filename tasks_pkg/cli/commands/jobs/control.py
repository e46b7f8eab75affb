"""Defines the commands that change jobs, and that pause queues and batches."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.cli.arguments import (
    JobIds,
    NewQueue,
    Yes,
    connect,
)
from tasks_pkg.cli.confirmation import confirm, confirm_others, mention_others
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
    yes: Yes = False,
) -> None:
    """Stop jobs, and keep their files and metrics."""
    from tasks_pkg.cli.outcomes import printing_outcomes
    from tasks_pkg.model.values.units import parse_duration
    from tasks_pkg.service import control

    seconds = None if grace is None else parse_duration(grace, "--grace")
    selection = Selection(ids, filters)
    connection = connect()
    jobs = selection.jobs(connection, control.STOPPABLE)
    selection.confirm_others(connection, jobs, "Stop", yes=yes)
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
    yes: Yes = False,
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
    selection.confirm_others(connection, jobs, "Resume", yes=yes)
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
    else:
        selection.confirm_others(connection, jobs, "Reset", yes=yes)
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
    if jobs and not (selection.is_named_in_full(jobs) or yes):
        _confirm_loss(connection, "Delete", jobs, loses_logs=True)
    else:
        selection.confirm_others(connection, jobs, "Delete", yes=yes)
    with printing_outcomes(len(jobs)) as report:
        control.delete_jobs(connection, jobs, report, force=force)


@commands.add(
    "jobyard set 3f2a --name baseline --note 'The run of figure 2' --tag paper",
    "jobyard set grid --where 'acc<0.5' --tag diverged --untag paper",
    "jobyard set grid --priority low --queue gpu",
    name="set",
)
@takes_filters(without=["name", "tag", "queue"])
def set_fields(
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
    priority: Annotated[
        str | None, Option(metavar="LEVEL", help="Give them the priority high, normal or low.")
    ] = None,
    queue: NewQueue = None,
    yes: Yes = False,
) -> None:
    """Change the labels, priorities and queues of jobs or batches.

    To choose jobs by their name, tag or queue, write --where name=NAME and so on. It asks before
    it replaces the names or notes of several jobs that a filter has chosen. Jobs that are running
    or have completed keep their priorities and queues.
    """
    from tasks_pkg.cli.outcomes import printing_outcomes
    from tasks_pkg.model.values.units import counted
    from tasks_pkg.service import labels, moves

    destination = moves.Move.of(priority, queue)
    change = labels.check_labels(name, note, add_tags=tag or (), remove_tags=untag or ())
    if not (destination or change):
        raise InvalidInput(
            "Say what to change, with --name, --note, --tag, --untag, --priority or --queue."
        )
    selection = Selection(ids, filters)
    connection = connect()
    jobs = selection.jobs(connection, () if change else moves.MOVABLE)
    selection.confirm_others(connection, jobs, "Change", yes=yes)
    if len(jobs) > 1 and filters != Filters() and not yes:
        for label, text in (("name", name), ("note", note)):
            if text is not None:
                confirm(f"Replace the {label}s of {len(jobs):,} jobs by {text!r:.80}?")
    if destination:
        movable = selection.jobs(connection, moves.MOVABLE) if change else jobs
        with printing_outcomes(len(movable), quiet=True) as report:
            moves.move_jobs(connection, movable, destination, report)
    if change:
        with printing_outcomes(len(jobs), quiet=True) as report:
            labels.relabel_jobs(
                connection, jobs, change, report, selection.whole_batches(connection)
            )
    if jobs:
        say(f"Changed {counted(len(jobs), 'job')}.")


@commands.add("jobyard pause grid", "jobyard pause --queue gpu")
def pause(name: QueueOrBatch, as_queue: AsQueue = False, yes: Yes = False) -> None:
    """Start no more jobs of a queue or a batch.

    Running jobs continue.
    """
    from tasks_pkg.service import control

    connection = connect()
    target = _find_queue_or_batch(connection, name, as_queue)
    confirm_others(connection, control.queued_in(connection, target), "Hold", yes=yes)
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
    mention_others(connection, jobs)
    confirm(f"{action} {counted(len(jobs), 'job')}?")
