"""Checks a command against Linux's limit on all its words and variables together."""

import os
from collections.abc import Mapping, Sequence

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places import systems
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.units import counted, show_size

_BYTES_AROUND_TEXT = 9
"""Linux counts a pointer to each text, and the NUL that ends it."""


def check_words_fit(argv: Sequence[str]) -> None:
    """Refuse a command that neither this machine nor one with the usual limit could start."""
    limit = max(_limit_here(), limits.USUAL_COMMAND)
    _check(argv, limit, f"The command's {counted(len(argv), 'word')}")


def check_fits_here(argv: Sequence[str] | None, variables: Mapping[str, str]) -> None:
    """Refuse a command that this machine cannot start with these variables. None is a function."""
    if argv is not None:
        texts = [*argv, *(f"{name}={value}" for name, value in variables.items())]
        _check(texts, _limit_here(), "The command's words and environment variables")


def _limit_here() -> int:
    if not systems.IS_LINUX:  # No job starts on this machine.
        return limits.USUAL_COMMAND
    return min(os.sysconf("SC_ARG_MAX"), limits.LARGEST_COMMAND)


def _check(texts: Sequence[str], limit: int, what: str) -> None:
    size = len(os.fsencode("".join(texts))) + _BYTES_AROUND_TEXT * len(texts)
    if size > limit:
        raise InvalidInput(
            f"{what} take {show_size(size)} together, and Linux starts no program with more than "
            f"{show_size(limit)}. Pass the long ones in a file."
        )
