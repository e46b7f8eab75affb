"""Reads the streams of changes that hooks.lua writes."""

from collections.abc import Iterator
from typing import Any

from tasks_pkg.model.codec import convert
from tasks_pkg.model.record import Change
from tasks_pkg.model.states import Cause, Status
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import PAGE, RedisClient
from tasks_pkg.store.connection.pubsub import PubSubMessage, Subscription


class Events:
    """The pool's stream of changes of status, and each batch's."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def changes(self, batch: str | None, after: str) -> Iterator[Change]:
        """Yield a batch's changes, or with None the pool's, from just after a position."""
        stream = keys.batch_events(batch) if batch else keys.events()

        def next_page(redis: Any) -> list[tuple[bytes, dict[bytes, bytes]]]:
            return list(redis.xrange(stream, f"({after}", "+", PAGE))

        while page := self._client.call(next_page):
            for position, fields in page:
                after = position.decode()
                yield _change(after, fields)
            if len(page) < PAGE:
                return

    def last_position(self) -> str:
        """Return the position of the pool's newest change."""
        found = self._client.call(lambda redis: redis.xrevrange(keys.events(), count=1))
        return str(found[0][0].decode()) if found else "0-0"

    def watch_everything(self) -> Subscription:
        """Subscribe to the changes of every job, batch and shard set. Submissions send none."""
        return Subscription(self._client, [keys.updates("*")], are_patterns=True)

    def await_change(self, after: str, seconds: float) -> None:
        """Wait until the pool has a change after a position, or the time is up."""
        milliseconds = int(1000 * seconds)
        self._client.call(lambda redis: redis.xread({keys.events(): after}, 1, milliseconds))


def subject_of(message: PubSubMessage) -> str:
    """Return the id of what has changed, for a message of `watch_everything`."""
    return message.channel.removeprefix(keys.updates(""))


def announces_output(message: PubSubMessage) -> bool:
    """Return whether a message only says that a job has printed or logged."""
    return message.data == b"output"


def _change(position: str, fields: dict[bytes, bytes]) -> Change:
    cause = fields[b"cause"].decode()
    return Change(
        position,
        job=fields[b"job"].decode(),
        status=convert(fields[b"status"].decode(), Status),
        cause=convert(cause, Cause) if cause else None,
        elapsed=float(fields[b"elapsed"]),
    )
