"""Prints the outcomes of an action on many jobs."""

import contextlib
from collections.abc import Iterator

import typer

from tasks_pkg.client.console import say
from tasks_pkg.service.control import ActionOutcome, Report


@contextlib.contextmanager
def printing_outcomes(*, quiet: bool = False) -> Iterator[Report]:
    """Yield a callback that prints each job's new status, and then exit with 2 if any refused.

    With `quiet`, only the refusals are printed.
    """
    refusals = []

    def report(outcome: ActionOutcome) -> None:
        if outcome.refusal:
            refusals.append(outcome)
            say(outcome.refusal)
        elif not quiet:
            print(outcome.job, outcome.status or "deleted")

    yield report
    if refusals:
        raise typer.Exit(2)
