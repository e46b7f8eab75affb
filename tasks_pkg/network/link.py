"""Tells a connection that the network has dropped in silence from one that is only slow.

A NAT or a VPN can forget a connection without telling either end. No timeout is both short enough
for that and long enough for a busy server or a slow link. So when a reply is late, a second
connection asks the server too. Redis serves its clients in turn, so if it answers the newcomer and
the first connection still shows no progress, that one is lost. A prompt reply costs nothing.
"""

import contextlib
import math
import socket
import struct
import sys
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from tasks_pkg.model.values.units import MB
from tasks_pkg.network.probe import Probe

if sys.platform == "linux":
    import fcntl
    import termios

_T = TypeVar("_T")

_TICK = 0.05
_SECONDS_BETWEEN_PROBES = 1
_LARGE_REQUEST = 64_000
_FASTEST_UPLOAD = 1 * MB
_SLOWEST_UPLOAD = 8_000


class ConnectionLost(ConnectionError):
    """A connection carries nothing any more, although its server answers on a new one."""


class Link:
    """What a client's connections to one server have learnt of the network between them.

    `patience` is how many seconds a reply may take before a probe is sent, and again after the
    probe's answer. A command that blocks must do so for less than twice that. `unreachable_after`
    ends any wait, however long its timeout, during which new connections fail too.
    """

    def __init__(self, patience: float, unreachable_after: float) -> None:
        self.patience = patience
        self.unreachable_after = unreachable_after
        self.losses = 0
        """How many connections have been found lost. Each loss makes the older ones suspect."""
        self.upload_rate: float = _FASTEST_UPLOAD
        """The expected bytes a second of an upload, whose progress a tunnel may hide."""

    def watched(self, connection_class: Any) -> Any:
        """Return a subclass of one of redis-py's connections, which can raise `ConnectionLost`."""
        link, connect = self, connection_class._connect  # noqa: SLF001 - it is meant for subclasses

        class WatchedConnection(connection_class):  # type: ignore[misc]
            def _connect(self) -> WatchedSocket:
                owner = weakref.ref(self)  # A cycle would keep a forgotten connection open.
                return WatchedSocket(lambda: connect(owner()), link)

        return WatchedConnection

    def expect_uploads_at(self, rate: float) -> None:
        self.upload_rate = min(max(rate, _SLOWEST_UPLOAD), _FASTEST_UPLOAD)


class WatchedSocket:
    """Stands in for a socket to Redis. Its timeout counts from the last sign of progress."""

    def __init__(self, connect: Callable[[], socket.socket], link: Link) -> None:
        self._socket = connect()
        self._connect = connect
        self._link = link
        self._reply_timeout = self._timeout = self._socket.gettimeout()
        self._request_size = 0
        self._sent_at = time.monotonic()
        self._replied_at: float | None = None
        self._fastest_reply: float | None = None
        self.settimeout(self._timeout)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)

    def unwatched(self) -> socket.socket:
        """Return the socket itself, for traffic that is not requests and their replies."""
        return self._socket

    def gettimeout(self) -> float | None:
        return self._timeout

    def settimeout(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._socket.settimeout(_TICK if self._expects_reply else timeout)

    def sendall(self, data: bytes) -> None:
        if self._replied_at is not None:
            self._begin_request(self._replied_at - self._sent_at)
        rest = memoryview(data)
        while rest:
            sent = self._carry_out(self._socket.send, rest[:_LARGE_REQUEST])
            self._request_size += sent
            rest = rest[sent:]

    def recv(self, *args: Any) -> bytes:
        data = self._carry_out(self._socket.recv, *args)
        self._replied_at = time.monotonic()
        return data

    def recv_into(self, *args: Any) -> int:
        size = self._carry_out(self._socket.recv_into, *args)
        self._replied_at = time.monotonic()
        return size

    @property
    def _expects_reply(self) -> bool:
        """redis-py sets a timeout of another length when it only looks for a published message."""
        return self._timeout == self._reply_timeout

    def _begin_request(self, last_took: float) -> None:
        self._fastest_reply = min(last_took, self._fastest_reply or math.inf)
        if self._request_size >= _LARGE_REQUEST:
            self._link.expect_uploads_at(self._request_size / max(last_took, _TICK) / 4)
        self._request_size, self._sent_at, self._replied_at = 0, time.monotonic(), None

    def _carry_out(self, operation: Callable[..., _T], *args: Any) -> _T:
        wait = None
        try:
            while True:
                try:
                    return operation(*args)
                except TimeoutError as error:
                    if error.errno or not self._expects_reply:  # The kernel's own has an errno.
                        raise
                unsent = _unsent_bytes(self._socket)
                if wait is None or unsent < wait.unsent:
                    if wait is not None:
                        wait.close()
                    wait = self._begin_wait(unsent)
                if wait.is_in_vain():
                    self._give_up()
        finally:
            if wait is not None:
                wait.close()

    def _begin_wait(self, unsent: int) -> "_Wait":
        link = self._link
        late_after = max(link.patience, 2 * (self._fastest_reply or 0))
        late_after += self._request_size / link.upload_rate
        return _Wait(self._connect, link, late_after, self._timeout or math.inf, unsent)

    def _give_up(self) -> None:
        self._link.losses += 1
        if self._request_size >= _LARGE_REQUEST:  # It may only be slow, so the next gets longer.
            self._link.expect_uploads_at(self._link.upload_rate / 4)
        discard_unsent_on_close(self._socket)
        raise ConnectionLost("the connection has gone silent")


def discard_unsent_on_close(connection: socket.socket) -> None:
    """Keep a request that was given up from arriving late, after its repeat."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class _Wait:
    """A stretch of time in which a connection has made no progress."""

    def __init__(
        self,
        connect: Callable[[], socket.socket],
        link: Link,
        late_after: float,
        timeout: float,
        unsent: int,
    ) -> None:
        self.unsent = unsent
        self._connect = connect
        self._link = link
        self._timeout = timeout
        self._began = time.monotonic() - _TICK
        self._probe: Probe | None = None
        self._probe_at = self._began + late_after
        self._lost_at = math.inf

    def is_in_vain(self) -> bool:
        """Return whether the connection is lost. Raise `TimeoutError` if the server may be."""
        now, probe = time.monotonic(), self._probe
        waited = now - self._began
        if self._lost_at < math.inf:
            return now >= self._lost_at
        if probe and probe.is_answered():
            self._lost_at = now + max(self._link.patience, now - probe.began)
        elif waited >= self._timeout or (
            probe and probe.has_failed and waited >= self._link.unreachable_after
        ):
            raise TimeoutError("timed out")
        elif now >= self._probe_at:
            # The network may have dropped the last probe too.
            self.close()
            self._probe = Probe(self._connect)
            self._probe_at = time.monotonic() + max(_SECONDS_BETWEEN_PROBES, waited)
        return False

    def close(self) -> None:
        if self._probe is not None:
            self._probe.close()


def _unsent_bytes(connection: socket.socket) -> int:
    """Return how much the other end has yet to take, or 0 on a system that does not tell."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return int(struct.unpack("i", fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)))[0])
    return 0
