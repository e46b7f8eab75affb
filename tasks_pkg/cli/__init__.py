"""Defines the `jobyard` command.

Each command imports the client and the services only when it runs, so that `--help` is quick.
"""

import atexit
import gc
import os
import re
import sys
from typing import Annotated

import typer

from tasks_pkg.cli.commands.jobs import (
    batches,
    cache,
    control,
    inspect,
    provenance,
    shards,
    submit,
    submit_batches,
)
from tasks_pkg.cli.commands.pool import admin, dashboard, nodes, services, sharing, workers
from tasks_pkg.cli.help import Group
from tasks_pkg.cli.submission import parse_command
from tasks_pkg.client.display.console import say
from tasks_pkg.model.errors import InvalidInput, JobyardError, NotFound, WrongState
from tasks_pkg.model.places import systems
from tasks_pkg.model.places.address import STARTS

_MODULES_IN_HELP_ORDER = (
    submit,
    submit_batches,
    inspect,
    dashboard,
    provenance,
    batches,
    shards,
    control,
    services,
    nodes,
    workers,
    sharing,
    admin,
    cache,
)

app = typer.Typer(
    cls=Group,
    help="Run long experiments on a pool of machines.",
    epilog="jobyard run --wait -- python train.py\njobyard ls\njobyard sweep --help",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in _MODULES_IN_HELP_ORDER:
    app.add_typer(module.commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"jobyard {version('jobyard')}")
        raise typer.Exit


@app.callback()
def _jobyard(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print Jobyard's version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command in `sys.argv`, and turn Jobyard's errors into messages and exit statuses."""
    # A short command spends most of its time on imports, and a fifth of that on garbage collection.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Windows would write to a pipe or a file in a code page that lacks most characters.
    encoding = "utf-8" if systems.IS_WINDOWS and "PYTHONIOENCODING" not in os.environ else None
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            args, job_command = _split_off_job_command(sys.argv[1:])
            _refuse_addresses(args)
            app(args, prog_name="jobyard", obj=job_command)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python flushes stdout again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (JobyardError, OSError) as error:
        say(str(error))
        sys.exit(2 if isinstance(error, InvalidInput | NotFound | WrongState) else 1)


def _split_off_job_command(args: list[str]) -> tuple[list[str], list[str] | None]:
    """Return Jobyard's own arguments, and the job's command if one follows "--".

    Typer would drop the "--", which is all that separates a job's parameters from its command.
    """
    name = args[0] if args else None
    if name in ("run", "sweep", "batch") and "--" in args:
        separator = args.index("--")
        return args[:separator], args[separator + 1 :]
    if name in ("run", "sweep") and "-h" not in args and "--help" not in args:
        # Report the missing "--" now, before Typer complains of the job's own flags.
        parse_command(None)
    return args, None


def _refuse_addresses(args: list[str]) -> None:
    """Refuse a misplaced address, since any other error would quote it with its password."""
    addresses = [word for word in args if re.sub(r"^--[\w-]+=", "", word).startswith(STARTS)]
    allowed = 1 if args[:1] == ["worker"] else 0
    if len(addresses) > allowed:
        raise InvalidInput(
            "Only `jobyard worker` takes a pool's address. Set JOBYARD_URL to it for the other "
            "commands, and give --listen a HOST:PORT."
        )
