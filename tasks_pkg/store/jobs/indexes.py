"""Reads the indexes that list jobs in the order of their submission."""

from collections.abc import Sequence
from typing import NamedTuple

from tasks_pkg.store.connection.client import RedisClient, decoded


class IdPage(NamedTuple):
    jobs: list[str]
    last_seq: float
    """The next page lies below this."""


def count_in(client: RedisClient, indexes: Sequence[str]) -> int:
    return sum(client.pipeline([("ZCARD", index) for index in indexes]))


def ids_below(client: RedisClient, indexes: Sequence[str], seq: float, size: int) -> IdPage | None:
    """Return the newest jobs of some indexes that came before a `seq`, if there are any."""
    if len(indexes) == 1:
        return _ids_of_one(client, indexes[0], seq, size)
    span = (f"({seq}", "-inf", "WITHSCORES", "LIMIT", 0, size)
    replies = client.read_together(*(("ZREVRANGEBYSCORE", index, *span) for index in indexes))
    rows = [
        row for reply in replies for row in zip(map(float, reply[1::2]), reply[::2], strict=True)
    ]
    newest = sorted(rows, reverse=True)[:size]
    return IdPage(decoded([job for _, job in newest]), newest[-1][0]) if newest else None


def _ids_of_one(client: RedisClient, index: str, seq: float, size: int) -> IdPage | None:
    """Read only the last job's score. With nothing to merge, the others would only take time."""
    command = ("ZREVRANGEBYSCORE", index, f"({seq}", "-inf")
    jobs, last = client.read_together(
        (*command, "LIMIT", 0, size), (*command, "WITHSCORES", "LIMIT", size - 1, 1)
    )
    return IdPage(decoded(jobs), float(last[1]) if last else 0) if jobs else None
