"""Overlaps calls to a file store, each of which spends most of its time waiting for a reply."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")

_THREADS = 16


def in_parallel(action: Callable[[_T], _R], items: Sequence[_T]) -> Generator[_R, None, None]:
    """Yield `action(item)` for each item, in order. Closing it waits for the calls under way."""
    if len(items) <= 1:
        yield from map(action, items)
        return
    threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="file-store")
    under_way: deque[Future[_R]] = deque()
    try:
        for item in items:
            under_way.append(threads.submit(action, item))
            if len(under_way) > 4 * _THREADS:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)
