"""Gives up on calls that hang, as those to a file store, a network disk or a driver can.

Such a call cannot be interrupted. So it runs in a thread of its own, which is left behind.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from typing import Protocol, TypeVar

from tasks_pkg.files.parallel import in_background
from tasks_pkg.model.values.units import show_duration

_T = TypeVar("_T")

_CHECK_PERIOD = 0.1


class Stalled(TimeoutError):
    """A call made no progress for too long, and was given up."""


class TimeLimit(Protocol):
    """Runs a call for as long as it makes progress, and otherwise raises `Stalled`."""

    def __call__(self, action: Callable[[], _T], progress: Callable[[], object] = ..., /) -> _T:
        """`progress` returns a value that changes whenever the call gets further."""


def call_while(
    may_go_on: Callable[[float], bool],
    action: Callable[[], _T],
    progress: Callable[[], object] = lambda: None,
) -> _T:
    """Return the result of `action`, or raise `Stalled` once `may_go_on` returns false.

    `may_go_on` is given the seconds since the value of `progress` last changed.
    """
    answer = in_background(action)
    last_progress, stalled_for = progress(), 0.0
    while wait([answer], _CHECK_PERIOD).not_done:
        # Turns are counted in place of the clock, which runs on while the machine is paused.
        now = progress()
        stalled_for = stalled_for + _CHECK_PERIOD if now == last_progress else 0
        last_progress = now
        if not may_go_on(stalled_for):
            raise Stalled(f"no answer for {show_duration(stalled_for)}")
    return answer.result()


def within(seconds: float) -> TimeLimit:
    """Return a limit that gives up after so many seconds without progress."""
    return functools.partial(call_while, lambda stalled_for: stalled_for < seconds)


def each_within(limit: TimeLimit, items: Iterator[_T]) -> Iterator[_T]:
    """Yield the items of an iterator, each of which must come within the limit."""
    while found := limit(lambda: list(itertools.islice(items, 1))):
        yield from found
