"""Records where the pool's file server is, and lists the addresses at which to try it."""

import functools
import math
import os
import secrets
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tasks_pkg.files.served.directory import Connect, Reachability
from tasks_pkg.files.served.listing import ServerListing, identity_of, socket_beside
from tasks_pkg.model import capabilities
from tasks_pkg.model.codec import decode, encode
from tasks_pkg.network.sockets import connect_to_file, connect_to_port
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.file_server import through_redis
from tasks_pkg.store.scripting.script import Script
from tasks_pkg.store.workers.registry import WorkerRegistry

_SECONDS_TO_TRUST_LISTING = 2


class Announce(Script, frozen=True):
    listing: bytes


@dataclass
class _Known:
    """What this process knows of one pool's file server."""

    listing: ServerListing | None = None
    read_at: float = -math.inf
    reachability: Reachability = field(default_factory=Reachability)


@functools.lru_cache(maxsize=64)
def _known(_url: str) -> _Known:
    return _Known()


class FileServerDirectory:
    """Keeps one pool's listing of its file server in Redis. It implements `ServerDirectory`."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client
        self._known = _known(client.address.url)
        self._reading = threading.Lock()
        """Lets many transfers that start at once share one reading of the listing."""
        self._waits: list[None] = []
        """It has an item for each call of `await_pool` that is under way."""

    @property
    def reachability(self) -> Reachability:
        return self._known.reachability

    @property
    def is_awaited(self) -> bool:
        return bool(self._waits)

    @property
    def usable_listing(self) -> ServerListing | None:
        """The listing as last read, unless the server was out of reach. It makes no request."""
        return None if self.reachability.problem else self._known.listing

    def announce(
        self,
        folders: Sequence[str],
        redis_total_limit: int,
        *,
        socket_file: Path | None = None,
        port: int | None = None,
    ) -> ServerListing:
        """Make this machine's folders the pool's file store.

        An earlier server's token stays, and so do its folders, whose files jobs may still need.
        """
        os.makedirs(folders[0], exist_ok=True)
        earlier = self._read_listing()
        listing = ServerListing(
            earlier.token if earlier else secrets.token_hex(24),
            socket.gethostname(),
            tuple(dict.fromkeys([*folders, *(earlier.folders if earlier else ())])),
            identity_of(folders[0]),
            redis_total_limit,
            str(socket_file) if socket_file else None,
            port,
        )
        self._client.run(Announce(encode(listing)))
        self._known.read_at = -math.inf
        return listing

    def listing(self) -> ServerListing | None:
        with self._reading:
            if time.monotonic() < self._known.read_at + _SECONDS_TO_TRUST_LISTING:
                return self._known.listing
            return self._read_listing()

    def await_pool(self) -> None:
        self._waits.append(None)
        try:
            self._read_listing()
        finally:
            self._waits.pop()

    def candidates(self) -> dict[str, Connect]:
        listing, address = self.listing(), self._client.address
        if listing is None:
            return {}
        if tunnel := self._client.tunnel:
            return {str(address): tunnel.connect_to_http}
        found: dict[str, Connect] = {}
        if path := address.socket_file:
            found[str(socket_beside(path))] = functools.partial(_connect_beside, path)
        if listing.socket and listing.is_here():
            found[listing.socket] = functools.partial(connect_to_file, Path(listing.socket))
        # The host that has Redis comes first, since this machine is known to reach that.
        if port := listing.port:
            for host in filter(None, [address.host, listing.host]):
                found[f"{host}:{port}"] = functools.partial(connect_to_port, host, port)
        return found

    def has_older_workers(self, *, without_file_store: bool) -> bool:
        return any(
            capabilities.FILE_SERVER not in worker.supports
            for worker in WorkerRegistry(self._client).read().workers
            if not (without_file_store and worker.files)
        )

    def read_through_redis(self, name: str, offset: int, length: int) -> tuple[int, bytes]:
        listing = self.listing()
        assert listing is not None
        return through_redis.ask(self._client.bulk, listing.token, name, offset, length)

    def answer_through_redis(self, listing: ServerListing, find: through_redis.Find) -> None:
        """Serve those who reach only Redis, until the pool is out of reach."""
        through_redis.answer(self._client.bulk, listing.token, find)

    def _read_listing(self) -> ServerListing | None:
        text = self._client.call(lambda redis: redis.get(keys.file_server()))
        known, listing = self._known, decode(text, ServerListing) if text else None
        if listing != known.listing:
            known.reachability.connect = known.reachability.problem = None
        known.listing, known.read_at = listing, time.monotonic()
        return listing


def _connect_beside(redis_socket: Path) -> socket.socket:
    """Connect to the HTTP socket, unless another user has put it there, as any can in /tmp."""
    path = socket_beside(redis_socket)
    if path.stat().st_uid != redis_socket.stat().st_uid:
        raise PermissionError("it has another owner than the pool's socket")
    return connect_to_file(path)
