"""Asks the user before a command destroys anything."""

import contextlib
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from tasks_pkg.client.display.console import say
from tasks_pkg.model.errors import InvalidInput

if TYPE_CHECKING:
    from tasks_pkg.service.connection import Connection


def mention_others(connection: "Connection", jobs: Sequence[str]) -> bool:
    """Say how many of these jobs are other people's, and return whether any are."""
    from tasks_pkg.service.sharing import whose_jobs

    if sentence := whose_jobs(connection, jobs):
        say(sentence)
    return bool(sentence)


def confirm_others(
    connection: "Connection", jobs: Sequence[str], action: str, *, yes: bool
) -> None:
    """Mention other people's jobs, and in a terminal ask whether to go on."""
    if mention_others(connection, jobs) and not yes and sys.stdin.isatty():
        confirm(f"{action} their jobs?")


def confirm(question: str) -> None:
    """Ask a question on stderr. Return if the answer is yes, and otherwise end the command."""
    try:
        # Even with `err`, Typer would write the prompt's last character to stdout.
        with contextlib.redirect_stdout(sys.stderr):
            agreed = typer.confirm(question, prompt_suffix=" ", err=True)
    except typer.Abort as abort:
        print(file=sys.stderr)
        if isinstance(abort.__context__, KeyboardInterrupt):
            raise typer.Exit(130) from None
        raise InvalidInput(
            "There was no answer, so nothing was changed. Pass --yes to go ahead."
        ) from None
    if not agreed:
        raise typer.Exit(1)
