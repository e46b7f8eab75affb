"""Listens, and runs the application until it is told to stop."""

import contextlib
import errno
import ipaddress
import socket
from collections.abc import Sequence

import uvicorn

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.service.connection import Connection
from tasks_pkg.web.access import Access
from tasks_pkg.web.api.changes import Streams
from tasks_pkg.web.app import make_app

USUAL_PORT = 8765
_SECONDS_TO_FINISH = 5


def listen(host: str, port: int | None) -> socket.socket:
    """Open a port. With None that is the usual one, or any free one if that is taken."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return listen(host, 0)
        reason = (error.strerror or "").partition(" (")[0]
        raise JobyardError(
            f"Cannot listen on {host}, port {port or USUAL_PORT}: {reason}. "
            "Choose another --host or --port."
        ) from None


class Server(uvicorn.Server):
    """Serves the API and the dashboard of one pool on an open socket."""

    def __init__(
        self, connection: Connection, listener: socket.socket, token: str, names: Sequence[str]
    ) -> None:
        """`names` are those under which it may be reached, beside localhost and its addresses."""
        host, self._port = listener.getsockname()[:2]
        self._address = ipaddress.ip_address(host)
        self.is_public = not self._address.is_loopback
        own_names = [socket.gethostname()] if self.is_public else []
        self.access = Access(token, [*names, *own_names], is_public=self.is_public)
        # asyncio does not set this for a socket that it is given. Each answer would take 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._listener, self._streams = listener, Streams()
        config = uvicorn.Config(
            make_app(connection, self.access, self._streams),
            interface="asgi3",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            access_log=False,  # It would have the token.
            log_level="warning",
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        super().__init__(config)

    def link(self, token: str) -> str:
        address = self._address
        if address.is_unspecified:
            address = ipaddress.ip_address("::1" if address.version == 6 else "127.0.0.1")
        host = f"[{address}]" if address.version == 6 else address
        return f"http://{host}:{self._port}/?token={token}"

    def run_until_stopped(self) -> None:
        with contextlib.suppress(KeyboardInterrupt):
            self.run([self._listener])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._streams.close()
        await super().shutdown(sockets)
