"""Calls a job's function, which may be asynchronous."""

import types
from typing import Any


def call_and_await(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function and return its result. If that is a coroutine, run it first."""
    result = function(*args, **kwargs)
    if isinstance(result, types.CoroutineType):
        import asyncio

        return asyncio.run(result)
    return result
