"""Defines what a user of the file server needs from the pool's Redis and its address."""

import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from tasks_pkg.files.served.listing import ServerListing

Connect = Callable[[], socket.socket]


class Unreachable(OSError):
    """This machine reaches the pool's Redis, but not its file server."""


@dataclass
class Reachability:
    """What a process has learnt of how to reach one file server."""

    connect: Connect | None = None
    problem: str | None = None
    """Why the last try to connect failed."""
    failed_at: float = 0.0


class ServerDirectory(Protocol):
    """Says where the pool's file server is. The store implements this, from the layer above."""

    @property
    def reachability(self) -> Reachability: ...

    @property
    def is_awaited(self) -> bool:
        """Whether a call of `await_pool` is under way."""

    def listing(self) -> ServerListing | None: ...

    def await_pool(self) -> None:
        """Wait out an outage as any call to Redis would, and read the listing again."""

    def candidates(self) -> dict[str, Connect]:
        """Return a function that connects to each of the server's addresses, the best first."""

    def has_older_workers(self, *, without_file_store: bool) -> bool:
        """Return whether a live worker has a version of Jobyard that knows no file server."""

    def read_through_redis(self, name: str, offset: int, length: int) -> tuple[int, bytes]:
        """Return a file's size and a part of it, which the server sends as a message."""
