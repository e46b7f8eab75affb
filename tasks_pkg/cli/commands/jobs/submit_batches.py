"""Defines the commands that submit batches."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from tasks_pkg.cli.arguments import open_pool
from tasks_pkg.cli.help import SUBMIT, Commands
from tasks_pkg.cli.job_options import takes_job_options
from tasks_pkg.cli.submission import DryRun, parse_command, parse_params, print_preview
from tasks_pkg.client.display.console import say
from tasks_pkg.client.named_dependencies import resolve_after
from tasks_pkg.client.pool_internals import connection_of, defaults_of
from tasks_pkg.model.errors import InvalidInput

if TYPE_CHECKING:
    from tasks_pkg.client.submitting import Points

commands = Commands(SUBMIT)

_FIRST_PAUSE_SECONDS = 600
"""A pause file that exists already pauses the batch for up to this long, until the wait begins."""

Wait = Annotated[
    bool, Option("--wait", "-w", help="Show progress, and exit with 1 unless all jobs complete.")
]
PauseFile = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="With --wait, start no job while this file exists.",
    ),
]
Samples = Annotated[
    int | None,
    Option(metavar="N", min=1, help="Draw N points at random, instead of running them all."),
]
Seed = Annotated[int | None, Option(metavar="N", min=0, help="The seed of those draws, if not 0.")]


@commands.add(
    "jobyard sweep --wait -n grid lr=0.1,0.01 'seed=range(3)' -- python train.py",
    "jobyard sweep --samples 20 'lr=log_uniform(1e-5,1e-2)' -- python train.py",
)
@takes_job_options(of_batch=True)
def sweep(
    context: typer.Context,
    options: dict[str, Any],
    axes: Annotated[
        list[str] | None,
        Argument(
            metavar="NAME=A,B,... -- COMMAND", help="Each parameter's values, and the command."
        ),
    ] = None,
    samples: Samples = None,
    seed: Seed = None,
    wait: Wait = False,
    pause_file: PauseFile = None,
    dry_run: DryRun = False,
) -> None:
    """Run a command for every combination of values, as a batch.

    It prints the batch's id. Points that are in the cache are not run again. Values may be given as
    range(START,STOP,STEP), and with --samples as uniform(LOW,HIGH) or log_uniform(LOW,HIGH).
    """
    from tasks_pkg.model.sweeps.axis_text import parse_axis
    from tasks_pkg.model.sweeps.points import Sampling

    if seed is not None and samples is None:
        raise InvalidInput("--seed is for --samples. To give the jobs a seed, write seed=N.")
    command = parse_command(context.obj)
    points = Sampling(samples, seed or 0).points(parse_params(axes, parse_axis))
    _submit(command, points, options, wait, pause_file, dry_run)


@commands.add("jobyard batch --wait plan.yaml", "jobyard batch -j 4 points.csv -- python train.py")
@takes_job_options(of_batch=True)
def batch(
    context: typer.Context,
    options: dict[str, Any],
    file: Annotated[
        Path,
        Argument(
            metavar="FILE [-- COMMAND]",
            help="A YAML, JSON, TOML, CSV or TSV file, and a command to use in place of its own.",
        ),
    ],
    samples: Samples = None,
    seed: Seed = None,
    wait: Wait = False,
    pause_file: PauseFile = None,
    dry_run: DryRun = False,
) -> None:
    """Run the points of a file, as a batch.

    It prints the batch's id. Flags override the file's options. The file may also be a sweep file
    of Weights & Biases, or a batch file of hyperctl.
    """
    from tasks_pkg.batchfile import read_batch_file
    from tasks_pkg.model.sweeps.points import Sampling

    plan = read_batch_file(file, Sampling(samples, seed or 0))
    for warning in dict.fromkeys(plan.warnings):
        say(f"{file}: {warning}")
    command = parse_command(context.obj) if context.obj else plan.command
    if not command:
        raise InvalidInput(
            f"{file} has no command. Add one: jobyard batch {file} -- python train.py"
        )
    options = {"name": file.stem} | plan.options | options
    _submit(command, plan.points, options, wait, pause_file, dry_run)


def _submit(
    command: Any,
    points: "Points",
    options: dict[str, Any],
    wait: bool,
    pause_file: Path | None,
    dry_run: bool,
) -> None:
    from tasks_pkg.cli.following import detach_on_ctrl_c, wait_for_batch
    from tasks_pkg.client.submitting import submit_batch

    if pause_file and not wait:
        raise InvalidInput("--pause-file works only while --wait runs. Add --wait.")
    if options.get("draft") and wait:
        raise InvalidInput("Drafts do not run until they are launched. Drop --draft or --wait.")
    pool = open_pool()
    pool = pool.options(**resolve_after(pool, options))
    if dry_run:
        print_preview(pool, command, points)
        return
    paused_for = _FIRST_PAUSE_SECONDS if pause_file and pause_file.exists() else None
    connection = connection_of(pool)
    submitted = submit_batch(connection, defaults_of(pool), command, points, paused_for)
    print(submitted.id, flush=True)
    if wait:
        with detach_on_ctrl_c():
            wait_for_batch(connection, submitted, None, pause_file)
