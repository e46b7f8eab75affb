"""Defines what the pool and a node's attendant say to each other, a line at a time.

A node may have an older build than its pool. So add fields, with defaults, and change none.
"""

from typing import Any, cast

from msgspec import Struct

from tasks_pkg.model.codec import decode, encode

_MARK = b"jobyard-node: "
"""It tells a message from whatever a login shell prints."""


class Start(Struct, frozen=True, tag="start"):
    """The pool has forwarded its sockets. The node is to have this worker, unless it has one."""

    worker_name: str
    queues: tuple[str, ...]
    slots: int | None
    variables: dict[str, str]
    only_if_running: bool = False


class Stop(Struct, frozen=True, tag="stop"):
    """The worker is to have had so many SIGTERMs in all. The second ends its jobs' grace."""

    count: int


class Joined(Struct, frozen=True, tag="joined"):
    """The pool lists the worker, so an upgrade has worked, and older builds can go."""


class Ready(Struct, frozen=True, tag="ready"):
    """The node has made room for the pool's sockets."""

    socket: str


class Running(Struct, frozen=True, tag="running"):
    pid: int
    host: str
    is_as_ordered: bool
    """It is false for a worker of another build, or with other queues or slots."""


class Ended(Struct, frozen=True, tag="ended"):
    last_words: str
    signal: int | None = None


Message = Start | Stop | Joined | Ready | Running | Ended
_MESSAGE: Any = Message


def to_line(message: Message) -> bytes:
    return _MARK + encode(message) + b"\n"


def from_line(line: bytes) -> Message | None:
    """Return None for other text, for a line that was cut off, and for a later build's message."""
    try:
        return cast(Message, decode(line.partition(_MARK)[2], _MESSAGE))
    except ValueError:
        return None
