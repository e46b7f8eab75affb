"""Lets a worker's jobs use a pool that has a password, without telling them the password."""

import contextlib
import logging
import os
import re
import select
import socket
import ssl
import threading
from pathlib import Path

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.address import Address
from tasks_pkg.network.link import discard_unsent_on_close
from tasks_pkg.store.connection.client import RedisClient

logger = logging.getLogger("jobyard.worker")

_SOCKET_NAME = "pool.sock"
_FITS_A_SOCKET_AND_A_URL = re.compile(r"[\w./+-]{1,100}", re.ASCII)
_BLOCK = 256_000
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_SECONDS_AFTER_ERROR = 0.1


class Relay:
    """Listens on a socket file, and joins each connection to the pool once it has logged in.

    Only the worker's user may enter `folder`, and that is all that protects the socket. Making a
    relay starts its thread, and does not touch the pool.
    """

    def __init__(self, client: RedisClient, folder: Path) -> None:
        self._client = client
        self._closed = threading.Event()
        self._folder_descriptor = os.open(folder, os.O_PATH)
        path = str(folder / _SOCKET_NAME)
        if not _FITS_A_SOCKET_AND_A_URL.fullmatch(path):
            path = f"/proc/{os.getpid()}/fd/{self._folder_descriptor}/{_SOCKET_NAME}"
        self._listener = socket.create_server(path, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
        self.address = Address.parse(f"redis+socket://{path}?db={client.address.db}")
        """The pool's address for a job. It has no password."""
        threading.Thread(target=self._accept, name="relay", daemon=True).start()

    def close(self) -> None:
        """Stop listening. A connection ends with the job that made it."""
        self._closed.set()
        with self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)  # Closing alone would not end `accept`.
        os.close(self._folder_descriptor)

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                job = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(job,), name="relay", daemon=True).start()
            except (OSError, RuntimeError):  # Descriptors or threads have run out, for now.
                self._closed.wait(_SECONDS_AFTER_ERROR)

    def _serve(self, job: socket.socket) -> None:
        """Hang up if the pool does, or cannot be reached. The job's client will connect again."""
        with job, contextlib.suppress(OSError, JobyardError), self._client.logged_in() as pool:
            discard_unsent_on_close(pool)
            _join(job, pool)


def open_relay(client: RedisClient, folder: Path) -> Relay | None:
    """Return a relay, or None if the pool has no password or the folder cannot hold a socket."""
    if not client.address.has_password:
        return None
    try:
        return Relay(client, folder)
    except OSError as error:
        logger.warning(
            "Jobs cannot use the pool, because %s cannot hold a socket (%s). "
            "Set JOBYARD_HOME to a folder on a local disk.",
            folder,
            error.strerror,
        )
        return None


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


def _join(one: socket.socket, other: socket.socket) -> None:
    """Carry bytes both ways, until either end closes, which may raise `OSError`.

    One thread does both, because a TLS socket must not be used by two at once.
    """
    one.setblocking(False)
    other.setblocking(False)
    streams = _Stream(one, other), _Stream(other, one)
    while True:
        moved = [stream.move() for stream in streams]
        if any(moved):
            continue
        events = {one: 0, other: 0}
        for stream in streams:
            if stream.unsent:
                events[stream.sink] |= select.POLLOUT
            else:
                events[stream.source] |= select.POLLIN
        poll = select.poll()
        for end, wanted in events.items():
            poll.register(end, wanted)
        if any(found & (select.POLLHUP | select.POLLERR) for _, found in poll.poll()):
            return
