"""The `jobyard` command. Verbs import the client only when they run, so `--help` is quick."""

import atexit
import gc
import os
import re
import sys
from typing import Annotated

import typer

from tasks_pkg.cli.commands import admin, batches, cache, control, inspect, services, shards, submit
from tasks_pkg.model.errors import InvalidInput, JobyardError, NotFound, WrongState
from tasks_pkg.model.values.address import STARTS

app = typer.Typer(
    help="Run long experiments on a pool of machines.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (submit, batches, inspect, shards, control, cache, services, admin):
    app.add_typer(group.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"jobyard {version('jobyard')}")
        raise typer.Exit


@app.callback()
def _jobyard(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print it.")
    ] = False,
) -> None:
    pass


def _refuse_addresses(args: list[str]) -> None:
    """Any other error would quote it, password and all."""
    addresses = [word for word in args if re.sub(r"^--[\w-]+=", "", word).startswith(STARTS)]
    if len(addresses) > (args[:1] == ["worker"]):
        raise InvalidInput(
            "Only `jobyard worker` takes a pool's address. Set JOBYARD_URL to it for the other "
            "verbs, and give --listen a HOST:PORT."
        )


def main() -> None:
    # Most of a short verb's time is imports, and a fifth of that would be collections.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # The parser would drop the "--" that parts a job's parameters from its command.
    args, command = sys.argv[1:], None
    if "--" in args and args[0] in ("run", "sweep", "batch"):
        args, command = args[: args.index("--")], args[args.index("--") + 1 :]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            if (
                command is None
                and args[:1] in (["run"], ["sweep"])
                and not {"-h", "--help"} & set(args)
            ):
                submit.command_of(None)
            _refuse_addresses(args)
            app(args, prog_name="jobyard", obj=command)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (JobyardError, OSError) as error:
        from tasks_pkg.client.console import say

        say(str(error))
        sys.exit(2 if isinstance(error, InvalidInput | NotFound | WrongState) else 1)
