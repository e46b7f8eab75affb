"""Subscribes to Redis's channels. A message only wakes its listener, which then reads the store."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from redis import exceptions

from tasks_pkg.store.connection.client import PAGE, TIMEOUT, RedisClient


class PubSubMessage(NamedTuple):
    channel: str
    data: bytes


class Subscription:
    """Messages on some channels, for one thread. Those sent while it is disconnected are lost."""

    def __init__(self, client: RedisClient, channels: Sequence[str]) -> None:
        self._client = client
        self._channels = channels
        self._pubsub: Any = None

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
                if self._pubsub is not None:
                    return self._receive(timeout)
                self._pubsub = redis.pubsub()
                self._pubsub.subscribe(*self._channels)
                if self._pubsub.get_message(timeout=TIMEOUT) is None:
                    raise exceptions.TimeoutError("no answer")
                return self._receive(0)
            except BaseException:
                self.close()
                raise

        return self._client.call(receive)

    def _receive(self, timeout: float) -> list[PubSubMessage]:
        messages: list[PubSubMessage] = []
        while len(messages) < PAGE and (found := self._pubsub.get_message(timeout=timeout)):
            if found["type"] == "message":
                messages.append(PubSubMessage(found["channel"].decode(), found["data"]))
            timeout = 0
        return messages
