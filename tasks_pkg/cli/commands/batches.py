"""Verbs that submit batches and show them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.cli.arguments import AsJson, ByStatus, open_pool, split_commas
from tasks_pkg.cli.commands.submit import Draft, DryRun, command_of, typed
from tasks_pkg.cli.job_options import Many, resolved, takes_job_options
from tasks_pkg.model.errors import InvalidInput

if TYPE_CHECKING:
    from tasks_pkg import Point

commands = typer.Typer()

_UNTIL_WAITING = 600

BatchName = Annotated[
    str,
    Argument(
        metavar="BATCH",
        help="A name, for its newest batch, or an id.",
        autocompletion=completions.batches,
    ),
]
Wait = Annotated[
    bool, Option("--wait", "-w", help="Show progress; exit with 1 unless all complete.")
]
MaxParallel = Annotated[
    int | None, Option("--max-parallel", "-j", min=1, help="At most so many at once.")
]
Shuffle = Annotated[int | None, Option(metavar="SEED", min=0, help="Start them in a seeded order.")]
PauseFile = Annotated[Path | None, Option(help="With --wait, start no job while this file exists.")]
Most = Annotated[str | None, Option("--max", metavar="METRIC", help="The best has the most of it.")]
Least = Annotated[
    str | None, Option("--min", metavar="METRIC", help="The best has the least of it.")
]


@commands.command()
@takes_job_options
def sweep(
    context: typer.Context,
    options: dict[str, Any],
    axes: Annotated[Many, Argument(metavar="NAME=A,B,... -- COMMAND")] = None,
    wait: Wait = False,
    max_parallel: MaxParallel = None,
    shuffle: Shuffle = None,
    pause_file: PauseFile = None,
    draft: Draft = False,
    dry_run: DryRun = False,
) -> None:
    """Run a command for every combination of values, and print the batch's id."""
    from tasks_pkg.model.points import grid
    from tasks_pkg.model.values.literals import parse_axis

    command, points = command_of(context.obj), grid(typed(axes, parse_axis))
    options |= _given(max_parallel=max_parallel, shuffle=shuffle, draft=draft or None)
    _submit(command, points, options, wait, pause_file, dry_run)


@commands.command()
@takes_job_options
def batch(
    context: typer.Context,
    options: dict[str, Any],
    file: Annotated[
        Path, Argument(metavar="FILE [-- COMMAND]", help="YAML, JSON, TOML, CSV or TSV.")
    ],
    wait: Wait = False,
    max_parallel: MaxParallel = None,
    shuffle: Shuffle = None,
    pause_file: PauseFile = None,
    draft: Draft = False,
    dry_run: DryRun = False,
) -> None:
    """Run the points of a file, and print the batch's id. Flags go over the file's options."""
    from tasks_pkg.batchfile import read_batch_file

    plan = read_batch_file(file)
    if not (context.obj or plan.command):
        raise InvalidInput(
            f"{file} has no command. Add one: jobyard batch {file} -- python train.py"
        )
    options = {"name": file.stem} | plan.options | options
    options |= _given(max_parallel=max_parallel, shuffle=shuffle, draft=draft or None)
    command = command_of(context.obj) if context.obj else plan.command
    _submit(command, plan.points, options, wait, pause_file, dry_run)


@commands.command("batches")
def list_batches(as_json: AsJson = False) -> None:
    """List batches, the newest last."""
    from tasks_pkg.cli.render import jobs as views

    views.print_batches(open_pool()._store.batches.all()[::-1], as_json)


@commands.command()
def table(
    name: BatchName,
    sort: Annotated[str | None, Option(metavar="COLUMN", help="The least first.")] = None,
    descending: Annotated[bool, Option("--desc", "-r", help="The greatest first.")] = False,
    where: Annotated[
        Many, Option(metavar="CONDITION", help="Such as 'acc>0.9', with = != < <= > >=.")
    ] = None,
    status: ByStatus = None,
    most: Most = None,
    least: Least = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Show a row for each job of a batch; with --max or --min, only the best."""
    from tasks_pkg.cli import display
    from tasks_pkg.cli.render import jobs as views
    from tasks_pkg.model.options import check_choice
    from tasks_pkg.model.states import Status
    from tasks_pkg.report.goals import Goal
    from tasks_pkg.report.table import arrange, rows_of, write_csv

    if as_json and as_csv:
        raise InvalidInput("Choose one of --json and --csv.")
    statuses = [check_choice(Status, word, "--status") for word in split_commas(status)] or list(
        Status
    )
    records = open_pool().get_batch(name)._records()
    every = rows_of(records)
    rows = [
        row for row in arrange(every, sort, descending, where or ()) if row["status"] in statuses
    ]
    if most or least:
        left = {row["id"] for row in rows}
        best = Goal.of(most, least).require_best(
            [each for each in records if each.state.id in left]
        )
        rows = [row for row in rows if row["id"] == best.state.id]
    if as_json:
        display.print_json(rows)
    elif as_csv:
        write_csv(
            views.printable_rows(rows) if sys.stdout.isatty() else rows, list(every[0]), sys.stdout
        )
    else:
        views.print_rows(rows, several_names=len({row["name"] for row in every}) > 1)


@commands.command()
def report(
    name: BatchName,
    path: Annotated[str, Argument(metavar="[FILE]")] = "report.html",
    most: Most = None,
    least: Least = None,
) -> None:
    """Write a batch's report, as one HTML file."""
    print(open_pool().get_batch(name).report(path, max=most, min=least))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _submit(
    command: Any,
    points: "list[dict[str, Any]] | list[Point]",
    options: dict[str, Any],
    wait: bool,
    pause_file: Path | None,
    dry_run: bool,
) -> None:
    from tasks_pkg.cli.following import await_batch, detachable
    from tasks_pkg.cli.render.jobs import print_preview

    if pause_file and not wait:
        raise InvalidInput("--pause-file works only while --wait runs. Add --wait.")
    if options.get("draft") and wait:
        raise InvalidInput("Drafts do not run until they are launched. Drop --draft or --wait.")
    pool = open_pool()
    pool = pool.options(**resolved(pool, options))
    if dry_run:
        return print_preview(pool, command, points)
    # A file that is there already holds back even the first job.
    held = pause_file is not None and pause_file.exists()
    submitted = pool._submit_batch(command, points, paused_for=_UNTIL_WAITING if held else None)
    print(submitted.id, flush=True)
    if wait:
        with detachable([]):
            await_batch(submitted, None, pause_file)
    return None
