"""Detects whether files have changed, without reading them again."""

import os
import time
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

from tasks_pkg.model.places import systems

_T = TypeVar("_T")

SETTLED_NS = 2 * 10**9
"""How long ago a file must have changed for its stamp to be trusted.

A file that is written twice within one tick of its filesystem's clock keeps the same times.
"""

Stamp = tuple[int, ...]
"""The fields of a file's status that reveal any write, even one that restores its mtime."""

stamp_of: Callable[[os.stat_result], Stamp] = attrgetter(
    "st_dev", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns"
)


def is_settled(status: os.stat_result) -> bool:
    """Return whether a file changed so long ago that another write would change its stamp."""
    return time.time_ns() - _changed_ns(stamp_of(status)) > SETTLED_NS


def _changed_ns(stamp: Stamp) -> int:
    """Return when a file last changed. On Windows its ctime is when it was created."""
    *_, mtime_ns, ctime_ns = stamp
    return max(mtime_ns, ctime_ns) if systems.IS_WINDOWS else ctime_ns


class WalkFingerprint:
    """Records all that a walk of a project looked at.

    While none of that changes, another walk would find the same files, and so can be skipped.
    """

    def __init__(self) -> None:
        self._settled_before = time.time_ns() - SETTLED_NS
        self._all_settled = True
        self._stamps: dict[bytes, Stamp | None] = {}
        self._calls: list[tuple[Callable[[Any], object], object, object]] = []

    def record_path(self, path: str | os.PathLike[str]) -> None:
        """Record a path's stamp. Call this before reading the path.

        A folder's stamp covers the names in it.
        """
        name = os.fsencode(path)
        stamp = _read_stamp(name)
        self._stamps[name] = stamp
        if stamp is not None and _changed_ns(stamp) >= self._settled_before:
            self._all_settled = False

    def record_call(self, function: Callable[[Any], _T], argument: object) -> _T:
        """Call a function and return its result, which `is_current` will expect again."""
        result = function(argument)
        self._calls.append((function, argument, result))
        return result

    def is_current(self) -> bool:
        """Return whether it is certain that nothing recorded has changed."""
        return (
            self._all_settled
            and all(function(argument) == result for function, argument, result in self._calls)
            and list(map(_read_stamp, self._stamps)) == list(self._stamps.values())
        )


def _read_stamp(path: bytes) -> Stamp | None:
    try:
        return stamp_of(os.stat(path))
    except OSError:
        return None
