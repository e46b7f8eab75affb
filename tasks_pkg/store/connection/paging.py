"""Spreads a long list over as many calls of a script as its budget requires."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from tasks_pkg.store.connection.client import PAGE, RedisClient
from tasks_pkg.store.scripting.script import Script

_T = TypeVar("_T")


def run_paged(
    client: RedisClient, script_for: Callable[[Sequence[_T]], Script], items: Sequence[_T]
) -> Iterator[Any]:
    """Yield the reply for each item. The script must go through its list with `budget.map`."""
    done = 0
    while done < len(items):
        replies = client.run(script_for(items[done : done + PAGE]))
        done += len(replies)
        yield from replies
