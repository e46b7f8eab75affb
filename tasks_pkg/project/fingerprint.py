"""All that a walk of a project looked at. While none of it changes, another would find the same."""

import os
import time
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

_T = TypeVar("_T")

# A file may change again within one tick of its filesystem's clock, and keep its times.
SETTLED_NS = 2 * 10**9


stamp_of: Callable[[os.stat_result], tuple[int, ...]] = attrgetter(
    "st_dev", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns"
)
"""What any write to a file changes, even one that puts its modification time back."""


class WalkFingerprint:
    def __init__(self) -> None:
        self._settled_before = time.time_ns() - SETTLED_NS
        self._is_settled = True
        self._stamps: dict[bytes, tuple[int, ...] | None] = {}
        self._answers: list[tuple[Callable[[Any], object], object, object]] = []

    def record_path(self, path: str | os.PathLike[str]) -> None:
        """Before the path is read. A folder's stamp vouches for the names in it."""
        name = os.fsencode(path)
        self._stamps[name] = stamp = _look(name)
        self._is_settled &= stamp is None or stamp[-1] < self._settled_before

    def record_call(self, question: Callable[[Any], _T], about: object) -> _T:
        self._answers.append((question, about, answer := question(about)))
        return answer

    def is_current(self) -> bool:
        return (
            self._is_settled
            and all(question(about) == answer for question, about, answer in self._answers)
            and list(map(_look, self._stamps)) == list(self._stamps.values())
        )


def _look(path: bytes) -> tuple[int, ...] | None:
    try:
        return stamp_of(os.stat(path))
    except OSError:
        return None
