"""Listens, and runs the application until it is told to stop."""

import contextlib
import errno
import ipaddress
import socket
from collections.abc import Sequence

import uvicorn

from tasks_pkg.files.served.folder import ServedFolder
from tasks_pkg.files.served.listing import ServerListing
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.serving_files import start_file_threads
from tasks_pkg.web.access import Access
from tasks_pkg.web.api.changes import Streams
from tasks_pkg.web.app import make_app
from tasks_pkg.web.files import FileRoutes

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


def access_for(listener: socket.socket, token: str, names: Sequence[str]) -> Access:
    """`names` are those under which it may be reached, beside localhost and its addresses."""
    is_public = not ipaddress.ip_address(listener.getsockname()[0]).is_loopback
    own_names = [socket.gethostname()] if is_public else []
    return Access(token, [*names, *own_names], is_public=is_public)


def link_to(listener: socket.socket, token: str) -> str:
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    if address.is_unspecified:
        address = ipaddress.ip_address("::1" if address.version == 6 else "127.0.0.1")
    host = f"[{address}]" if address.version == 6 else address
    return f"http://{host}:{port}/?token={token}"


class Server(uvicorn.Server):
    """Serves the API and the dashboard of one pool on open sockets, and perhaps its files."""

    def __init__(
        self,
        connection: Connection,
        listeners: Sequence[socket.socket],
        access: Access,
        files: ServerListing | None = None,
    ) -> None:
        self._listeners, self._streams = list(listeners), Streams()
        for listener in listeners:
            if listener.family in (socket.AF_INET, socket.AF_INET6):
                # asyncio does not set this on a socket that it is given. Answers would take 40 ms.
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = make_app(connection, access, self._streams)
        if files:
            folder = ServedFolder(files.folders)
            start_file_threads(connection, files, folder)
            app = FileRoutes(folder, files.token, app, files.port)
        config = uvicorn.Config(
            app,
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

    def run_until_stopped(self) -> None:
        with contextlib.suppress(KeyboardInterrupt):
            self.run(self._listeners)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._streams.close()
        await super().shutdown(sockets)
