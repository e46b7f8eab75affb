"""Reads the command and the parameters that the submitting commands share, and previews them."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tasks_pkg.client.display.console import say
from tasks_pkg.client.pool_internals import connection_of, defaults_of
from tasks_pkg.model.errors import InvalidInput

if TYPE_CHECKING:
    from tasks_pkg.client.pool import Pool
    from tasks_pkg.client.submitting import Points, Target

DryRun = Annotated[bool, Option("--dry-run", help="Say what would run, and submit nothing.")]


def parse_command(words: list[str] | None) -> str | list[str]:
    """Return the words after "--" as argv, or as a shell line if they are one word with spaces."""
    if not words:
        raise InvalidInput("Put the command after --, as in: jobyard run -- python train.py")
    is_shell_line = len(words) == 1 and len(words[0].split()) > 1
    return words[0] if is_shell_line else words


def parse_params(words: list[str] | None, parse: Callable[[str], Any]) -> dict[str, Any]:
    """Parse NAME=VALUE words, and warn of a value that is a number but may be meant as text."""
    from tasks_pkg.model.values.literals import reads_oddly, split_pairs

    pairs = split_pairs(words or (), "parameter")
    for name, text in pairs.items():
        if odd := next(filter(reads_oddly, text.split(",")), None):
            say(f"{name}={odd} is the number {float(odd)}. For text, write {name}='\"{odd}\"'.")
    return {name: parse(text) for name, text in pairs.items()}


def print_preview(pool: "Pool", target: "Target", points: "Points") -> None:
    """Print what submitting each point would do."""
    from tasks_pkg.cli.display import print_table
    from tasks_pkg.client.submitting import prepare_batch

    submission = prepare_batch(connection_of(pool), defaults_of(pool), target, points, dry=True)
    rows = [[row.verdict, _in_json(row.params), row.reason] for row in submission.preview_rows()]
    print_table(["WOULD BE", "PARAMS", "WHY"], rows)
    say(f"Nothing was submitted. It would be {submission.tally()}.")


def _in_json(params: dict[str, object]) -> str:
    """Write each value as JSON, so that the preview shows whether it is a number or text."""
    return " ".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in params.items()
    )
