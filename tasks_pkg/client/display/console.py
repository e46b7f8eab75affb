"""Prints messages for the user."""

import sys

from tasks_pkg.model.values.text import printable


def say(text: str) -> None:
    """Print a message on stderr, so that stdout holds only data."""
    print(f"jobyard: {printable(text)}", file=sys.stderr, flush=True)
