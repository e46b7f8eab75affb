"""Asks the user before a command destroys anything."""

import contextlib
import sys

import typer

from tasks_pkg.model.errors import InvalidInput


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
