"""Defines the commands that give back what a job ran with, and that compare two jobs."""

import shlex
from typing import Annotated

from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.cli.arguments import AsJson, JobId, connect, open_pool
from tasks_pkg.cli.help import INSPECT, Commands
from tasks_pkg.client.display.console import say
from tasks_pkg.model.values.text import printable

commands = Commands(INSPECT)


@commands.add("jobyard lock 3f2a", "jobyard lock 3f2a requirements.txt")
def lock(
    job_id: JobId,
    to: Annotated[
        str | None, Argument(metavar="[FILE]", help="The file to write, instead of printing it.")
    ] = None,
) -> None:
    """Print a job's environment as a lock file, which --environment can take."""
    text = open_pool().get_job(job_id).lock_file(to)
    print(printable(to or text.rstrip()))


@commands.add("jobyard diff 3f2a 9c1d", "jobyard diff 3f2a 9c1d --brief")
def diff(
    first: Annotated[
        str, Argument(metavar="A", help="A job's id.", autocompletion=completions.jobs)
    ],
    second: Annotated[
        str, Argument(metavar="B", help="Another job's id.", autocompletion=completions.jobs)
    ],
    brief: Annotated[
        bool, Option("--brief", help="Name the files that differ, without their lines.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what differs between two jobs.

    It compares their parameters, configs, options, packages, metrics and code.
    """
    from tasks_pkg.cli.display import print_json

    found = open_pool().get_job(first).diff(second)
    if as_json:
        print_json(found)
        return
    print(found.text(patches=not brief))
    for caveat in found.caveats:
        say(caveat)


@commands.add("jobyard checkout 3f2a figure2")
def checkout(
    job_id: JobId,
    to: Annotated[str, Argument(metavar="FOLDER", help="A new or empty folder.")],
) -> None:
    """Write the code that a job ran to a folder.

    It also writes the job's lock file, and a script that runs it again without the pool.
    """
    from tasks_pkg.service.provenance.checkout import checkout
    from tasks_pkg.service.reading.query import resolve_job

    connection = connect()
    written = checkout(connection, resolve_job(connection, job_id), to)
    print(printable(str(written.root)))
    for caveat in written.caveats:
        say(caveat)
    if written.lock_file:
        say(f"Its packages are listed in {written.lock_file}.")
    if written.script:
        say(f"Run it again with: sh {shlex.quote(str(written.script))}")
