"""Reads, writes and deletes the files of a pool's file server, from any machine."""

import http.client
import json
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tasks_pkg.files import urls
from tasks_pkg.files.hashing_reader import HashingReader
from tasks_pkg.files.served.connection import BROKEN, ServerConnection
from tasks_pkg.files.served.directory import ServerDirectory, Unreachable
from tasks_pkg.files.served.listing import OFFSET_HEADER, ServerListing
from tasks_pkg.files.urls import BLOCK
from tasks_pkg.model.record import Stored
from tasks_pkg.model.values.units import MB

_LARGEST_REQUEST = 64 * MB
"""A refusal, such as for a full disk, is heard only when a request has been sent."""


class ServedPath(NamedTuple):
    """A path in one of the server's folders."""

    url: str
    name: str
    listing: ServerListing

    def is_visible(self) -> bool:
        """Return whether this machine can do without the server. Like any disk, it may hang."""
        return self.listing.is_here() or os.path.exists(self.url)


class FileServer:
    """A pool's file server, if it has one. Any thread may use it.

    A transfer goes on from where it was after a broken connection. A machine that reaches only
    Redis can still read, through that.
    """

    def __init__(self, pool: ServerDirectory) -> None:
        self.pool = pool
        self.connection = ServerConnection(pool)

    def locate(self, url: str) -> ServedPath | None:
        """Return a file's place on the server, or None if the server does not have that folder."""
        listing = self.pool.listing() if url.startswith("/") else None
        name = listing and listing.name_of(url)
        return ServedPath(url, name, listing) if listing and name else None

    def size(self, name: str) -> int:
        try:
            return int(self._ask("HEAD", name)[0]["content-length"])
        except Unreachable:
            return self.pool.read_through_redis(name, 0, 0)[0]

    def delete(self, name: str) -> None:
        self._ask("DELETE", name)

    def list_folder(self, folder: ServedPath) -> list[Stored]:
        sizes = json.loads(self._ask("GET", f"{folder.name}?list=true")[1])
        host = folder.listing.host
        return [Stored(f"{folder.url}/{name}", size, "", host) for name, size in sizes.items()]

    def read(self, name: str, offset: int = 0) -> Iterator[bytes]:
        retries = self.connection.retries()
        while True:
            try:
                headers = {"Range": f"bytes={offset}-"} if offset else None
                with self.connection.request("GET", name, headers=headers) as response:
                    while block := response.read(BLOCK):
                        offset += len(block)
                        yield block
                    if response.length:
                        raise http.client.IncompleteRead(b"")
                    return
            except Unreachable:
                yield from self._read_through_redis(name, offset)
                return
            except BROKEN as error:
                retries.after(error, offset)

    def write(self, listing: ServerListing, name: str, reader: HashingReader) -> Stored:
        """Store a new file. When this returns, the file is on the disk of the pool's host."""
        url = f"{listing.folder}/{name}"
        if listing.is_here():
            urls.write_at(url, reader.expected_size, reader)
        else:
            self.send(name, reader)
        return Stored(url, reader.size, reader.hasher.hexdigest(), listing.host)

    def send(self, name: str, reader: HashingReader) -> None:
        """Upload a new file over HTTP. The server checks it against its digest, and syncs it."""
        retries, offset, is_in_doubt = self.connection.retries(), 0, False
        while True:
            try:
                if is_in_doubt:
                    offset, is_in_doubt = self._put(name, offset, None)[1], False
                if offset > reader.size:
                    raise FileExistsError("the file server has another file of that name")
                if reader.expected_size - offset > BLOCK:
                    blocks = reader.between(offset, offset + _LARGEST_REQUEST)
                    offset = self._put(name, offset, blocks)[1]
                    continue
                rest = list(reader.between(offset, reader.expected_size))
                is_stored, offset = self._put(name, offset, rest, reader)
                if is_stored:
                    return
            except BROKEN as error:
                retries.after(error, offset)
                is_in_doubt = True

    def _put(
        self,
        name: str,
        offset: int,
        blocks: Iterable[bytes] | None,
        finished: HashingReader | None = None,
    ) -> tuple[bool, int]:
        """Send blocks, and return whether the file is now stored, and how much the server has."""
        target = f"{name}?offset={offset}"
        if finished:
            target += f"&size={finished.size}&sha256={finished.hasher.hexdigest()}"
        with self.connection.request("PUT", target, blocks) as response:
            return response.status == 201, int(response.headers[OFFSET_HEADER])

    def _ask(self, method: str, target: str) -> tuple[http.client.HTTPMessage, bytes]:
        retries = self.connection.retries()
        while True:
            try:
                with self.connection.request(method, target) as response:
                    return response.headers, response.read()
            except BROKEN as error:
                retries.after(error)

    def _read_through_redis(self, name: str, offset: int) -> Iterator[bytes]:
        while True:
            size, block = self.pool.read_through_redis(name, offset, BLOCK)
            offset += len(block)
            yield block
            if offset >= size or not block:
                return
