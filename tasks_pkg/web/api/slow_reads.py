"""Runs the reads that may take seconds, so that they never keep a stop or a status waiting."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")

_threads = ThreadPoolExecutor(2, "slow-read")


async def read_slowly(read: Callable[[], _T]) -> _T:
    return await asyncio.wrap_future(_threads.submit(read))
