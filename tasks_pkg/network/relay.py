"""Listens on a socket file, and joins each connection to one that it opens elsewhere."""

import contextlib
import secrets
import select
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager

from tasks_pkg.model.errors import JobyardError

_BLOCK = 256_000
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_SECONDS_AFTER_ERROR = 0.1

Open = Callable[[], AbstractContextManager[socket.socket]]


class Relay:
    """Making one starts its thread. If there is a `secret`, each connection must start with it."""

    def __init__(self, path: str, open_far_side: Open, secret: bytes = b"") -> None:
        self._open_far_side = open_far_side
        self._secret = secret
        self._closed = threading.Event()
        self._listener = socket.create_server(path, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
        threading.Thread(target=self._accept, name="relay", daemon=True).start()

    def close(self) -> None:
        """Stop listening. A connection ends with the process that made it."""
        self._closed.set()
        with self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)  # Closing alone would not end `accept`.

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                near = self._listener.accept()[0]
                threading.Thread(
                    target=self._serve, args=(near,), name="relay", daemon=True
                ).start()
            except (OSError, RuntimeError):  # Descriptors or threads have run out, for now.
                self._closed.wait(_SECONDS_AFTER_ERROR)

    def _serve(self, near: socket.socket) -> None:
        """Hang up if the far side does, or cannot be reached. The client will connect again."""
        with near, contextlib.suppress(OSError, JobyardError):
            given = near.recv(len(self._secret), socket.MSG_WAITALL) if self._secret else b""
            if secrets.compare_digest(given, self._secret):
                with self._open_far_side() as far:
                    _join(near, far)


class _Stream:
    """One direction of a relayed connection."""

    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self.source = source
        self.sink = sink
        self.unsent = b""

    def move(self) -> bool:
        """Pass on what is ready, without waiting. Return whether anything was."""
        try:
            self.unsent = self.unsent or self.source.recv(_BLOCK)
            if not self.unsent:
                raise ConnectionResetError
            self.unsent = self.unsent[self.sink.send(self.unsent) :]
        except _NOT_READY:
            return False
        return True


def _join(near: socket.socket, far: socket.socket) -> None:
    """Carry bytes both ways, until either end closes, which may raise `OSError`.

    One thread does both, because a TLS socket must not be used by two at once.
    """
    near.setblocking(False)
    far.setblocking(False)
    streams = _Stream(near, far), _Stream(far, near)
    while True:
        moved = [stream.move() for stream in streams]
        if any(moved):
            continue
        events = {near: 0, far: 0}
        for stream in streams:
            if stream.unsent:
                events[stream.sink] |= select.POLLOUT
            else:
                events[stream.source] |= select.POLLIN
        poll = select.poll()
        for end, wanted in events.items():
            if wanted or end is near:  # What the far side sent before it hung up is passed on.
                poll.register(end, wanted)
        if dict(poll.poll()).get(near.fileno(), 0) & (select.POLLHUP | select.POLLERR):
            return
