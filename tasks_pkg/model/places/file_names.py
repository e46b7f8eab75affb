"""Fits the names of a node's files to this machine, whose system may allow fewer."""

import re
from collections.abc import Iterable

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places import systems

_NOT_ON_WINDOWS = re.compile(
    r"""
    [\\:*?"<>|\x00-\x1f]
    | [. ](?=/|\Z)  # Windows drops these from the end of a name, so ".. " would be "..".
    | (?<![^/])(?=(?:CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(?:COM|LPT)[\d¹²³])[ ]*(?:[./]|\Z)).
    """,
    re.VERBOSE | re.IGNORECASE,
)
"""The last choice is the first letter of a device's name, which counts in any folder."""


def fit_for_here(relative: str) -> str:
    """Return a relative path in which what Windows would misread is escaped, as ":" is by "%3A"."""
    if not systems.IS_WINDOWS:
        return relative
    return _NOT_ON_WINDOWS.sub(lambda found: f"%{ord(found[0]):02X}", relative)


def check_distinct(names: Iterable[str], fix: str) -> None:
    """Refuse names that would be one file here. The disks of macOS and Windows ignore case."""
    if systems.IS_LINUX:
        return
    seen: dict[str, str] = {}
    for name in names:
        other = seen.setdefault(fit_for_here(name).lower(), name)
        if other != name:
            raise InvalidInput(f"{other!r} and {name!r} would be one file on this machine. {fix}")
