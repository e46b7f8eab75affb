"""Asks a Redis, on a connection of its own, whether it is there."""

import socket
import ssl
import time
from collections.abc import Callable


class Probe:
    """One PING on a new connection. It needs no login, because a refusal is an answer too."""

    def __init__(self, connect: Callable[[], socket.socket]) -> None:
        self.began = time.monotonic()
        self.has_failed = False
        """Whether the server could not be reached, as opposed to being slow."""
        self._socket: socket.socket | None = None
        try:
            self._socket = connect()
            self._socket.sendall(b"PING\r\n")
            self._socket.setblocking(False)
        except OSError:
            self.has_failed = True

    def is_answered(self) -> bool:
        """Return whether the answer has come since the last call. This does not wait."""
        if self._socket is None or self.has_failed:
            return False
        try:
            self.has_failed = not self._socket.recv(1024)
        except (BlockingIOError, ssl.SSLWantReadError):
            return False
        except OSError:
            self.has_failed = True
        return not self.has_failed

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
