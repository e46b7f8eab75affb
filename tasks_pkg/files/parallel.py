"""Runs calls that may be slow in threads, which do not keep the process from exiting."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")

_THREADS = 16


def in_background(action: Callable[[], _R], name: str = "background") -> Future[_R]:
    """Start a call in a thread of its own. An executor's threads would be waited for at exit."""
    answer: Future[_R] = Future()

    def run() -> None:
        try:
            answer.set_result(action())
        except BaseException as error:  # noqa: BLE001 - the future raises it
            answer.set_exception(error)

    try:
        threading.Thread(target=run, name=name, daemon=True).start()
    except RuntimeError:  # Python starts no thread once it has begun to exit.
        run()
    return answer


def in_parallel(action: Callable[[_T], _R], items: Sequence[_T]) -> Generator[_R, None, None]:
    """Yield `action(item)` for each item, in order. Closing it waits for the calls under way."""
    if len(items) <= 1:
        yield from map(action, items)
        return
    under_way: deque[Future[_R]] = deque()
    try:
        for item in items:
            under_way.append(in_background(partial(action, item)))
            if len(under_way) >= _THREADS:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
    finally:
        wait(under_way)
