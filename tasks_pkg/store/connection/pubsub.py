"""Subscribes to Redis's channels. A message only wakes its listener, which then reads the store."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from tasks_pkg.store.connection.client import PAGE, RedisClient

_SECONDS_BETWEEN_PINGS = 1
"""Only a ping can tell a quiet channel from a connection that the network has dropped."""


class PubSubMessage(NamedTuple):
    channel: str
    data: bytes


class Subscription:
    """Messages on some channels, for one thread. Those sent while it is disconnected are lost."""

    def __init__(
        self, client: RedisClient, channels: Sequence[str], *, are_patterns: bool = False
    ) -> None:
        self.connections = 0
        """How often it has connected."""
        self._client = client
        self._channels = channels
        self._command = "psubscribe" if are_patterns else "subscribe"
        self._pubsub: Any = None
        self._heard_at = 0.0
        self._losses_seen = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Disconnect, until the next `wait`."""
        pubsub, self._pubsub = self._pubsub, None
        if pubsub is not None:
            pubsub.close()

    def wait(self, timeout: float) -> list[PubSubMessage]:
        """Return the messages so far, or else wait up to `timeout` for the next.

        It returns at once when it has had to connect, the first time included. The caller reads
        the store after each return, and so misses nothing.
        """

        def receive(redis: Any) -> list[PubSubMessage]:
            try:
                if self._pubsub is None:
                    return self._subscribe(redis)
                if self._losses_seen != self._client.link.losses:
                    messages = self._receive(0)
                    self.close()
                    return messages + self._subscribe(redis)
                return self._listen(time.monotonic() + timeout)
            except BaseException:
                self.close()
                raise

        return self._client.call(receive)

    def _subscribe(self, redis: Any) -> list[PubSubMessage]:
        self._losses_seen = self._client.link.losses
        self._pubsub = redis.pubsub()
        self.connections += 1
        getattr(self._pubsub, self._command)(*self._channels)
        return self._await_reply(self._command) + self._receive(0)

    def _listen(self, until: float) -> list[PubSubMessage]:
        while True:
            ping_at = self._heard_at + _SECONDS_BETWEEN_PINGS
            messages = self._receive(max(0, min(until, ping_at) - time.monotonic()))
            if not messages and time.monotonic() >= self._heard_at + _SECONDS_BETWEEN_PINGS:
                self._pubsub.ping()
                messages = self._await_reply("pong")
            if messages or time.monotonic() >= until:
                return messages

    def _await_reply(self, kind: str) -> list[PubSubMessage]:
        """Wait for a reply as any command does, and return the messages that came before it."""
        messages: list[PubSubMessage] = []
        while True:
            found = self._pubsub.handle_message(self._pubsub.connection.read_response())
            messages += self._take(found)
            if found["type"] == kind:
                return messages

    def _receive(self, timeout: float) -> list[PubSubMessage]:
        messages: list[PubSubMessage] = []
        while len(messages) < PAGE and (found := self._pubsub.get_message(timeout=timeout)):
            messages += self._take(found)
            timeout = 0
        return messages

    def _take(self, found: dict[str, Any]) -> list[PubSubMessage]:
        """Note that the connection is alive, and return what it brought if that is a message."""
        self._heard_at = time.monotonic()
        if found["type"] not in ("message", "pmessage"):
            return []
        return [PubSubMessage(found["channel"].decode(), found["data"])]
