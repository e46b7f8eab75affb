"""Tries a file store by writing, reading and deleting a small file."""

import io
import os
from collections.abc import Callable

from tasks_pkg.files.hashing_reader import HashingReader
from tasks_pkg.files.served.client import FileServer
from tasks_pkg.files.served.directory import Unreachable
from tasks_pkg.files.store import describe_error
from tasks_pkg.files.time_limits import within
from tasks_pkg.files.urls import locate, write_at
from tasks_pkg.model.errors import PoolUnreachable

_SECONDS = 20
_CONTENT = b"probe"


def probe(store: str) -> str | None:
    """Return what is wrong with a folder or an fsspec URL, or None."""
    url = f"{store.rstrip('/')}/probe-{os.urandom(6).hex()}"

    def write_and_read() -> bytes:
        write_at(url, len(_CONTENT), [_CONTENT])
        filesystem, path = locate(url)
        data: bytes = filesystem.cat_file(path)
        filesystem.rm_file(path)
        return data

    return _problem_of(write_and_read)


def probe_server(server: FileServer) -> str | None:
    """Return what is wrong with the pool's file server, or None.

    It is no problem if there is none, or if it is out of reach, since Redis then takes its place.
    """
    name = f"probe-{os.urandom(6).hex()}/of/server"

    def write_and_read() -> bytes:
        try:
            if server.pool.listing() is None:
                return _CONTENT
            server.send(name, HashingReader(io.BytesIO(_CONTENT), len(_CONTENT)))
            data = b"".join(server.read(name))
            server.delete(name)
        except (Unreachable, PoolUnreachable):
            return _CONTENT
        return data

    return _problem_of(write_and_read)


def _problem_of(write_and_read: Callable[[], bytes]) -> str | None:
    try:
        data = within(_SECONDS)(write_and_read)
    except Exception as error:  # noqa: BLE001 - each fsspec backend has errors of its own
        return describe_error(error)
    return None if data == _CONTENT else "a test file was read back with different content"
