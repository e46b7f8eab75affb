"""Matches many glob patterns against many paths, without trying every pattern on every path."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from tasks_pkg.model.places.paths import folders_of

_WILDCARD = re.compile(r"[*?\[\]]")
_LAST_CHARACTER = chr(0x10FFFF)


def matches(patterns: Iterable[str], paths: Iterable[str]) -> Iterator[str]:
    """Yield each path that a pattern matches. A `**` stands for any number of folders."""
    unmatched = sorted(paths)
    for pattern in patterns:
        literals, parts = _WILDCARD.split(pattern), pattern.split("/")
        end = literals[-1].lstrip("/")
        for path in _starting_with(literals[0], unmatched):
            if path.endswith(end) and _fits(parts, path.split("/")):
                unmatched.remove(path)
                yield path


def entered(patterns: Iterable[str], folders: Iterable[str]) -> list[str]:
    """Return the folders that a pattern may enter. Their paths end with a slash."""
    ordered, found = sorted(folders), set[str]()
    for parent in {pattern.rpartition("/")[0] + "/" for pattern in patterns}:
        start, *rest = _WILDCARD.split(parent)
        found.update(f"{folder}/" for folder in folders_of(start))
        found.update(_starting_with(start, ordered) if rest else ())
    return [folder for folder in ordered if folder in found]


def _starting_with(start: str, ordered: Sequence[str]) -> Sequence[str]:
    return ordered[bisect_left(ordered, start) : bisect_left(ordered, start + _LAST_CHARACTER)]


def _fits(parts: Sequence[str], names: Sequence[str]) -> bool:
    if not parts or not names:
        return not parts and not names
    if parts[0] == "**":
        return any(_fits(parts[1:], names[skipped:]) for skipped in range(len(names) + 1))
    return fnmatchcase(names[0], parts[0]) and _fits(parts[1:], names[1:])
