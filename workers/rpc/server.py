"""Serves the socket that `current_job()` talks to."""

import contextlib
import functools
import os
import secrets
import selectors
import socket
import struct
import threading
import traceback
from collections.abc import Callable, Mapping

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.runtime.wire import legacy, messages, protocol
from tasks_pkg.runtime.wire.messages import BadMessage, Kind, Message
from tasks_pkg.store.attempts.writer import Superseded
from workers.output.buffer import OutputBuffer

_MESSAGES_PER_TURN = 500
"""After this many, the attempt's thread attends to its other work before it reads on."""
_PEER_CREDENTIALS = struct.Struct("3I")

Handlers = Mapping[str, Callable[..., object]]
"""The requests that a job can make, by name. A handler may block. If it returns a context manager,
that stays entered until the request's connection closes."""


class JobRpcServer:
    """Takes notifications and requests from the job's processes, and refuses other users'.

    The attempt's thread owns this object, and reads the notifications. Each connection that makes
    requests is handed to a thread of its own, which uses only that connection and the handlers.
    """

    def __init__(
        self,
        output: OutputBuffer,
        handlers: Handlers,
        around_request: Callable[[], contextlib.AbstractContextManager[None]],
    ) -> None:
        self._around_request = around_request
        self.address = protocol.CHANNEL_PREFIX + secrets.token_hex(12)
        """The socket's name in Linux's abstract namespace."""
        self._output = output
        self._handlers = handlers
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(f"\0{self.address}")
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)
        self._connections: set[socket.socket] = set()
        self._request_threads: dict[threading.Thread, socket.socket] = {}

    @functools.cached_property
    def _buffer(self) -> bytearray:
        """It is made at the first message, since many jobs send none."""
        return bytearray(messages.LARGEST_PACKET)

    def register(self, selector: selectors.BaseSelector) -> None:
        """Add the socket to a selector, whose owner calls the `data` of each key that is ready."""
        selector.register(self._listener, selectors.EVENT_READ, lambda: self._accept(selector))

    def drain(self, selector: selectors.BaseSelector) -> None:
        """Read what the job sent just before it ended."""
        self._accept(selector)
        for connection in list(self._connections):
            while connection in self._connections and self._read(connection, selector):
                pass

    def close(self) -> None:
        """Close every connection, and wait for the requests that are being handled."""
        for thread, connection in self._request_threads.items():
            # Its other end may be in a process that could not be killed.
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()
        for connection in (self._listener, *self._connections):
            connection.close()

    def _accept(self, selector: selectors.BaseSelector) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                connection, _ = self._listener.accept()
                if _peer_uid(connection) != os.geteuid():
                    connection.close()
                    continue
                connection.setblocking(False)
                self._connections.add(connection)
                read = functools.partial(self._read, connection, selector)
                selector.register(connection, selectors.EVENT_READ, read)

    def _read(self, connection: socket.socket, selector: selectors.BaseSelector) -> bool:
        """Handle the notifications that are waiting. Return whether there may be more."""
        for _ in range(_MESSAGES_PER_TURN):
            try:
                size = connection.recv_into(self._buffer)
            except BlockingIOError:
                return False
            except OSError:
                size = 0
            packet = bytes(self._buffer[:size])
            is_legacy = not packet.startswith(messages.MAGIC)
            message = self._decode(packet, is_legacy) if packet else None
            if message is None:
                self._unregister(connection, selector)
                connection.close()
                return False
            if message.kind is Kind.OPEN_REQUESTS:
                self._unregister(connection, selector)
                self._start_request_thread(connection, is_legacy)
                return False
            self._handle_notification(message)
        return True

    def _decode(self, packet: bytes, is_legacy: bool) -> Message | None:
        """Return a packet's message, or say in the job's log why it cannot be read."""
        try:
            return legacy.decode(packet) if is_legacy else messages.decode(packet)
        except BadMessage as error:
            self._output.note(f"A process of the job was disconnected. {error}")
            return None

    def _handle_notification(self, message: Message) -> None:
        match message.kind:
            case Kind.LOG:
                self._output.log(*message.body)
            case Kind.ENTER_STAGE:
                self._output.stages.enter(*message.body)
            case Kind.LEAVE_STAGE:
                self._output.stages.leave(*message.body)

    def _unregister(self, connection: socket.socket, selector: selectors.BaseSelector) -> None:
        selector.unregister(connection)
        self._connections.remove(connection)

    def _start_request_thread(self, connection: socket.socket, is_legacy: bool) -> None:
        for ended in [thread for thread in self._request_threads if not thread.is_alive()]:
            del self._request_threads[ended]
        thread = threading.Thread(
            target=self._serve_requests, args=[connection, is_legacy], name="job-rpc"
        )
        self._request_threads[thread] = connection
        thread.start()

    def _serve_requests(self, connection: socket.socket, is_legacy: bool) -> None:
        connection.setblocking(True)
        with connection, contextlib.suppress(OSError, Superseded), contextlib.ExitStack() as held:
            if is_legacy:
                while request := legacy.receive(connection, Kind.REQUEST):
                    legacy.send(connection, self._reply_to(request, held))
            else:
                while request := messages.receive(connection):
                    messages.send(connection, self._reply_to(request, held))

    def _reply_to(self, request: Message, held: contextlib.ExitStack) -> Message:
        name, *arguments = request.body
        try:
            with self._around_request():
                result = self._handlers[name](*arguments)
            if isinstance(result, contextlib.AbstractContextManager):
                result = held.enter_context(result)
        except Superseded:
            raise
        except (JobyardError, OSError) as error:
            return Message(Kind.REPLY, (type(error).__name__, str(error)))
        except Exception:  # noqa: BLE001 - the job raises it, and so ends with this traceback
            text = f"Jobyard itself failed. Please report this.\n{traceback.format_exc()}"
            return Message(Kind.REPLY, (JobyardError.__name__, text))
        return Message(Kind.REPLY, (None, result))


def _peer_uid(connection: socket.socket) -> int:
    data = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
    _pid, uid, _gid = _PEER_CREDENTIALS.unpack(data)
    return int(uid)
