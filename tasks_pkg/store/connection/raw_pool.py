"""Connections that are kept out of redis-py's pool, for scripts and for notices.

Its `execute_command` and `PubSub` cost several times a round trip on a local socket.
"""

import os
from typing import Any


class RawConnectionPool:
    """Idle connections. A fork leaves its parent's alone."""

    def __init__(self, pool: Any, most: int) -> None:
        self._pool = pool
        self._most = most
        self._idle: list[Any] = []
        self._pid = os.getpid()

    def take(self) -> tuple[Any, bool]:
        """A connection, and whether it has been used, in which case it may have died since."""
        if self._pid != os.getpid():
            self._idle, self._pid = [], os.getpid()
        try:
            return self._idle.pop(), True
        except IndexError:
            return self._pool.get_connection(), False

    def keep(self, connection: Any) -> None:
        if len(self._idle) < self._most:
            self._idle.append(connection)
        else:
            self.drop(connection)

    def drop(self, connection: Any) -> None:
        connection.disconnect()
        self._pool.release(connection)
