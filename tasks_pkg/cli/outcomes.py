"""Prints the outcomes of an action on many jobs."""

import contextlib
import itertools
import sys
from collections.abc import Iterator

import typer

from tasks_pkg.client.display.console import say
from tasks_pkg.service.control import Changed, Report

_JOBS_WORTH_A_BAR = 1000
_JOBS_BETWEEN_DRAWS = 200


@contextlib.contextmanager
def printing_outcomes(total: int, *, quiet: bool = False) -> Iterator[Report]:
    """Yield a callback that prints each job's new status, and then exit with 2 if any refused.

    With `quiet`, only the refusals are printed. For very many jobs, a terminal also gets a bar.
    """
    refusals = []
    numbers = itertools.count(1)
    with contextlib.ExitStack() as stack:
        draw = None
        if total >= _JOBS_WORTH_A_BAR and sys.stderr.isatty():
            from tasks_pkg.client.display.bars import open_bar  # It imports rich, which is slow.

            draw = stack.enter_context(open_bar())
        lines: list[str] = []

        def report(changed: Changed) -> None:
            if changed.refusal:
                refusals.append(changed)
                say(str(changed.refusal))
            elif not quiet:
                lines.append(f"{changed.job} {changed.status or 'deleted'}")
            # Each print draws the bar again, so the lines are printed in groups.
            done = next(numbers)
            if draw and done % _JOBS_BETWEEN_DRAWS and done < total:
                return
            if lines:
                print("\n".join(lines))
                lines.clear()
            if draw:
                draw(done, total, f"{done:,} of {total:,} jobs")

        yield report
    if refusals:
        raise typer.Exit(2)
