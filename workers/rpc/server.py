"""The supervisor's end of the socket that `current_job()` talks to."""

import contextlib
import functools
import json
import os
import secrets
import selectors
import socket
import struct
import threading
from collections.abc import Callable, Mapping

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.runtime import protocol
from tasks_pkg.store.attempts.writer import Superseded
from workers.output.buffer import OutputBuffer

_MESSAGES_A_TURN = 500

Requests = Mapping[str, Callable[..., object]]
"""What a job may ask for and wait on. Each connection that asks has a thread of its own."""


class JobRpcServer:
    """Any process of the job may connect, and so may no other user's."""

    def __init__(self, output: OutputBuffer, requests: Requests) -> None:
        self.name = f"jobyard-{secrets.token_hex(12)}"
        self._output = output
        self._requests = requests
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(f"\0{self.name}")
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)
        self._connections: set[socket.socket] = set()
        self._answering: dict[threading.Thread, socket.socket] = {}

    @functools.cached_property
    def _buffer(self) -> bytearray:
        return bytearray(protocol.LARGEST_MESSAGE)

    def register(self, selector: selectors.BaseSelector) -> None:
        self._selector = selector
        selector.register(self._listener, selectors.EVENT_READ, self._accept)

    def drain(self) -> None:
        """Read what the job sent just before it ended."""
        self._accept()
        for connection in list(self._connections):
            while self._read(connection):
                pass

    def close(self) -> None:
        for thread, connection in self._answering.items():
            # Its other end may be in a process that could not be killed.
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()
        for each in (self._listener, *self._connections):
            each.close()

    def _accept(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                self._admit(self._listener.accept()[0])

    def _admit(self, connection: socket.socket) -> None:
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if struct.unpack("3I", credentials)[1] != os.geteuid():
            connection.close()
            return
        connection.setblocking(False)
        self._connections.add(connection)
        self._selector.register(connection, selectors.EVENT_READ, lambda: self._read(connection))

    def _read(self, connection: socket.socket) -> bool:
        """Whether there may be more."""
        for _ in range(_MESSAGES_A_TURN):
            try:
                size = connection.recv_into(self._buffer)
            except BlockingIOError:
                return False
            except OSError:
                size = 0
            if not size:
                self._let_go(connection).close()
                return False
            if (message := self._buffer[:size]) == protocol.ASKING:
                self._answering = {k: v for k, v in self._answering.items() if k.is_alive()}
                thread = threading.Thread(target=self._answer, args=[self._let_go(connection)])
                self._answering[thread] = connection
                thread.start()
                return False
            kind, *args = json.loads(message)
            stages = self._output.stages
            {"log": self._output.log, "enter": stages.enter, "leave": stages.leave}[kind](*args)  # type: ignore[operator]
        return True

    def _let_go(self, connection: socket.socket) -> socket.socket:
        self._selector.unregister(connection)
        self._connections.remove(connection)
        return connection

    def _answer(self, connection: socket.socket) -> None:
        connection.setblocking(True)
        with connection, contextlib.suppress(OSError, Superseded):
            while request := protocol.receive(connection):
                try:
                    reply = None, self._requests[request[0]](*request[1:])
                except (JobyardError, OSError) as error:
                    reply = type(error).__name__, str(error)  # type: ignore[assignment]
                protocol.send(connection, reply)
