"""Pushed notices. They only wake the listener, which then reads the truth from the store."""

import base64
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import redis

from tasks_pkg.model.record import ID_LENGTH
from tasks_pkg.store.connection.client import RedisClient


class PubSubMessage(NamedTuple):
    channel: str
    data: bytes


class Revoke(NamedTuple):
    """A job named in one of Celery's revoke broadcasts."""

    job: str
    request: str
    """The same for everyone who hears it, so that it takes effect once."""


class Subscription:
    """Notices on some channels. Those sent while the connection is down are lost."""

    def __init__(self, client: RedisClient, channels: Sequence[str]) -> None:
        self._client = client
        self._channels = channels
        self._connection: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            try:
                connection.send_command("UNSUBSCRIBE")
            except redis.RedisError:
                self._client.for_notices.drop(connection)
            else:
                self._client.for_notices.keep(connection)

    def wait(self, timeout: float) -> list[PubSubMessage]:
        """The notices so far, or else the next within `timeout`.

        It returns at once when it has had to connect, the first time included. The caller reads
        the store after each return, and so misses nothing.
        """
        return self._client.call(lambda _: self._wait(timeout))

    def _wait(self, timeout: float) -> list[PubSubMessage]:
        notices: list[PubSubMessage] = []
        was_used = False
        try:
            if self._connection is None:
                self._connection, was_used = self._client.for_notices.take()
                self._connection.send_command("SUBSCRIBE", *self._channels)
                # What comes before this was meant for the connection's last user.
                while self._connection.read_response()[::2] != [b"subscribe", len(self._channels)]:
                    pass
                timeout = 0
            while len(notices) < 1000 and self._connection.can_read(0 if notices else timeout):
                _, channel, data = self._connection.read_response()
                notices.append(PubSubMessage(channel.decode(), data))
        except BaseException as error:
            connection, self._connection = self._connection, None
            if connection is not None:
                self._client.for_notices.drop(connection)
            if was_used and isinstance(error, redis.ConnectionError):
                return self._wait(timeout)
            raise
        return notices


def control_channel(client: RedisClient) -> str:
    """Where kombu broadcasts Celery's control commands."""
    return f"/{client.address.db}.celery.pidbox"


def revokes_in(notice: PubSubMessage) -> list[Revoke]:
    """The jobs whose tickets a control command revokes or terminates."""
    try:
        message = json.loads(notice.data)
        command = json.loads(base64.b64decode(message["body"]))
        if command["method"] not in ("revoke", "terminate"):
            return []
        tickets = command["arguments"]["task_id"]
        tag = message["properties"]["delivery_tag"]
        pattern = re.compile(rf"([0-9a-f]{{{ID_LENGTH}}})(\.\d+)?")
        matches = map(pattern.fullmatch, [tickets] if isinstance(tickets, str) else tickets)
        return [Revoke(match[1], f"{tag}:{match[1]}") for match in matches if match]
    except (ValueError, LookupError, TypeError):
        return []
