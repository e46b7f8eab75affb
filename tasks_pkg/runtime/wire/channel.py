"""Connects any Python process of a job to the job's supervisor."""

import contextlib
import socket
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from tasks_pkg.runtime.wire import legacy, messages, protocol
from tasks_pkg.runtime.wire.messages import Kind, Message

LONGEST_NAME = 800
"""A metric's or a stage's name is cut to this length, of which the supervisor keeps a quarter."""

_PACKET_BYTES = 64 * 1024
"""A notification is one packet, and Linux refuses one that is larger than the socket's buffer."""
_MOST_BYTES_PER_CHARACTER = 12
_MOST_BYTES_PER_NUMBER = 32

_idle_connections: list[socket.socket] = []


class Channel:
    """Sends notifications and requests. Threads, forks and signal handlers may all use it."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._worker_is_legacy = not address.startswith(protocol.CHANNEL_PREFIX)
        self._notifications: socket.socket | None = None
        self._has_reported_loss = False

    def notify(self, kind: Kind, *arguments: object) -> None:
        """Send a message that has no reply. If the supervisor has gone, do nothing."""
        try:
            self._notifications = self._notifications or self._connect()
            self._send_packet(self._notifications, Message(kind, arguments))
        except ConnectionError:
            pass
        except OSError as error:
            self._report_loss(error)

    def log(self, step: float | None, numbers: Mapping[str, float]) -> None:
        """Send the values of some metrics, in as many notifications as their size needs."""
        part: dict[str, float] = {}
        bytes_left = _PACKET_BYTES
        for whole_name, value in numbers.items():
            name = whole_name[:LONGEST_NAME]
            size = _MOST_BYTES_PER_CHARACTER * len(name) + _MOST_BYTES_PER_NUMBER
            if size > bytes_left:
                self.notify(Kind.LOG, step, part)
                part, bytes_left = {}, _PACKET_BYTES
            part[name] = value
            bytes_left -= size
        self.notify(Kind.LOG, step, part)

    def request(self, *request: object) -> Message | None:
        """Make a request, and wait for its reply. Return None if the attempt ends first."""
        # Each request has a connection to itself, since a signal handler may make another.
        try:
            connection = _idle_connections.pop()
        except IndexError:
            connection = self._connect()
            self._send_packet(connection, Message(Kind.OPEN_REQUESTS))
        try:
            reply = self._exchange(connection, Message(Kind.REQUEST, request))
        except BaseException:
            connection.close()
            raise
        if reply is None:
            connection.close()
        else:
            _idle_connections.append(connection)
        return reply

    @contextlib.contextmanager
    def hold_request(self, *request: object) -> Iterator[None]:
        """Make a request that lasts until the context ends, or until this process does."""
        with self._connect() as connection:
            try:
                self._send_packet(connection, Message(Kind.OPEN_REQUESTS))
                self._exchange(connection, Message(Kind.REQUEST, request))
                yield
            finally:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)  # A fork may have a copy of it.

    def read_context(self, folder: str) -> Any:
        """Return the configs and the dependencies that the worker has left in a folder."""
        if self._worker_is_legacy:
            return legacy.read_context(folder)
        return messages.read_file(f"{folder}/{protocol.CONTEXT}").body

    def _report_loss(self, error: OSError) -> None:
        """Say in the job's log that a notification could not be sent, the first time only."""
        if not self._has_reported_loss:
            self._has_reported_loss = True
            with contextlib.suppress(OSError, ValueError):  # The job may have closed stderr.
                print(f"jobyard: Some metrics or stages are lost: {error}.", file=sys.stderr)

    def _connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        connection.settimeout(None)  # The job may have set a default timeout.
        connection.connect(f"\0{self._address}")
        return connection

    def _send_packet(self, connection: socket.socket, message: Message) -> None:
        send_packet = legacy.send_packet if self._worker_is_legacy else messages.send_packet
        send_packet(connection, message)

    def _exchange(self, connection: socket.socket, request: Message) -> Message | None:
        if self._worker_is_legacy:
            legacy.send(connection, request)
            return legacy.receive(connection, Kind.REPLY)
        messages.send(connection, request)
        return messages.receive(connection)


def close_idle_connections() -> None:
    """Close the idle connections. A fork must do this, or it could take its parent's reply."""
    while _idle_connections:
        _idle_connections.pop().close()
