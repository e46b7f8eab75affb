"""Opens the sockets of the pool's HTTP server, and tells the pool where its files are served."""

import contextlib
import socket

from tasks_pkg.files.served.listing import socket_beside
from tasks_pkg.local.layout import Trouble
from tasks_pkg.local.listening import Endpoint
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store


class HttpSockets:
    """A private socket file, and a port for files if the pool is open to other machines."""

    def __init__(self, settings: Settings, endpoint: Endpoint | None) -> None:
        self._settings = settings
        self._path = socket_beside(settings.socket)
        self._path.unlink(missing_ok=True)
        self._listeners = [socket.create_server(str(self._path), family=socket.AF_UNIX)]
        self._path.chmod(0o600)
        self._port: int | None = None
        if endpoint:
            self._listeners.append(_listen_beside(endpoint))
            self._port = self._listeners[-1].getsockname()[1]
        self.is_announced = False
        self.trouble: Trouble | None = None

    @property
    def descriptors(self) -> tuple[int, ...]:
        return tuple(listener.fileno() for listener in self._listeners)

    def announce(self, store: Store) -> None:
        """Tell the pool of the server, unless that has been done."""
        if self.is_announced:
            return
        folders, limit = self._settings.served_folders, self._settings.redis_total_limit
        try:
            store.file_directory.announce(folders, limit, socket_file=self._path, port=self._port)
        except JobyardError:
            return
        except OSError as error:
            self.trouble = Trouble(
                f"The pool cannot serve its files from {folders[0]}: {error.strerror}. Put that "
                "right, or set JOBYARD_FILES to another folder and restart the pool."
            )
        else:
            self.is_announced, self.trouble = True, None


def _listen_beside(endpoint: Endpoint) -> socket.socket:
    """Open the port after Redis's, or any free one if that is taken."""
    family, *_, (host, port, *_) = socket.getaddrinfo(*endpoint, type=socket.SOCK_STREAM)[0]
    with contextlib.suppress(OSError, OverflowError):
        return socket.create_server((host, int(port) + 1), family=family)
    return socket.create_server((host, 0), family=family)
