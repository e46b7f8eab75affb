"""Lets others use a pool and its file server, without telling them the pool's password."""

import contextlib
import os
import re
import socket
from collections.abc import Iterator
from pathlib import Path

from tasks_pkg.model.places.address import Address
from tasks_pkg.network.link import discard_unsent_on_close
from tasks_pkg.network.relay import Relay
from tasks_pkg.network.tunnel import HTTP_SOCKET, REDIS_SOCKET
from tasks_pkg.store import Store

_FITS_A_SOCKET_AND_A_URL = re.compile(r"[\w./+-]{1,90}", re.ASCII)


class PoolRelay:
    """Listens on two socket files. It joins a connection to Redis once it has logged in there.

    Only this user may enter `folder`. Making a relay does not touch the pool.
    """

    def __init__(self, store: Store, folder: Path, secret: bytes = b"") -> None:
        self._store = store.without_retries()
        self._folder_descriptor = os.open(folder, os.O_PATH)
        if not _FITS_A_SOCKET_AND_A_URL.fullmatch(str(folder)):
            folder = Path(f"/proc/{os.getpid()}/fd/{self._folder_descriptor}")
        self.socket = folder / REDIS_SOCKET
        self._relays = [
            Relay(str(self.socket), self._open_redis, secret),
            Relay(
                str(folder / HTTP_SOCKET), self._store.file_server.connection.open_socket, secret
            ),
        ]
        self.address = Address.parse(f"redis+socket://{self.socket}?db={store.client.address.db}")
        """The pool's address for those who use the relay. It has no password."""

    def close(self) -> None:
        for relay in self._relays:
            relay.close()
        os.close(self._folder_descriptor)

    @contextlib.contextmanager
    def _open_redis(self) -> Iterator[socket.socket]:
        with self._store.client.logged_in() as connection:
            discard_unsent_on_close(connection)
            yield connection
