"""Carries parts of the file server's files as messages, which Redis does not keep.

This is for a machine that a firewall or a tunnel lets reach only Redis.
"""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct

from tasks_pkg.files.urls import BLOCK
from tasks_pkg.model.errors import InvalidInput, NotFound
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.connection.pubsub import Subscription
from tasks_pkg.store.scripting.script import new_token

Find = Callable[[str], Path]
"""Returns the path of the file that has a name."""

_SHORTEST_OUTAGE, _LONGEST_OUTAGE = 5, 600
_SECONDS_FOR_A_REPLY = 30
_SECONDS_TO_ASK_AGAIN = 0.5


class _Request(Struct, frozen=True):
    reader: str
    name: str
    offset: int
    length: int


class _Reply(Struct, frozen=True):
    size: int | None = None
    """It is None if there is no such file."""
    data: bytes = b""
    error: str | None = None


def ask(client: RedisClient, token: str, name: str, offset: int, length: int) -> tuple[int, bytes]:
    """Return a file's size and a part of it.

    A read waits out an outage of the server as the client would one of Redis. Asking for the size
    alone does not, because its callers can do without the answer.
    """
    request, began = _Request(new_token(), name, offset, length), time.monotonic()

    def may_wait() -> bool:
        spent = time.monotonic() - began
        is_patient = length > 0 and spent < _LONGEST_OUTAGE and client.may_retry(spent)
        return spent < _SHORTEST_OUTAGE or is_patient

    with Subscription(client, [keys.file_replies(request.reader)]) as replies:
        replies.wait(0)
        while may_wait():
            is_heard = _publish(client, keys.file_requests(token), request)
            if messages := replies.wait(
                _SECONDS_FOR_A_REPLY if is_heard else _SECONDS_TO_ASK_AGAIN
            ):
                reply = msgspec.msgpack.decode(messages[0].data, type=_Reply)
                if reply.error:
                    raise OSError(reply.error)
                if reply.size is None:
                    raise FileNotFoundError("the pool's file store does not have it")
                return reply.size, reply.data
    raise OSError("the pool's file server does not answer")


def answer(client: RedisClient, token: str, find: Find) -> None:
    """Answer requests, until the pool is out of reach."""
    with Subscription(client, [keys.file_requests(token)]) as requests:
        while True:
            for message in requests.wait(60):
                with contextlib.suppress(msgspec.DecodeError):
                    request = msgspec.msgpack.decode(message.data, type=_Request)
                    _publish(client, keys.file_replies(request.reader), _reply_to(request, find))


def _reply_to(request: _Request, find: Find) -> _Reply:
    try:
        path = find(request.name)
        with open(path, "rb") as file:
            file.seek(request.offset)
            return _Reply(path.stat().st_size, file.read(min(max(request.length, 0), BLOCK)))
    except (NotFound, FileNotFoundError):
        return _Reply()
    except (InvalidInput, OSError) as error:
        return _Reply(error=str(error))


def _publish(client: RedisClient, channel: str, message: Struct) -> int:
    """Return how many listeners got the message."""
    return int(client.call(lambda redis: redis.publish(channel, msgspec.msgpack.encode(message))))
