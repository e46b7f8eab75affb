"""Remarks for the user. They go to stderr, so that stdout holds only data."""

import sys

from tasks_pkg.model.values.text import printable


def say(text: str) -> None:
    print(f"jobyard: {printable(text)}", file=sys.stderr, flush=True)
