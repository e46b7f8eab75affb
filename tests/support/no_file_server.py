"""Stands in for a pool that has no file server, in tests that have no Redis."""

from types import SimpleNamespace

from tasks_pkg.files.served.client import FileServer
from tasks_pkg.files.served.pool_side import Way


def no_file_server():
    return FileServer(SimpleNamespace(listing=lambda: None, way=Way(), is_awaited=False))
