"""Stands in for a pool that has no file server, in tests that have no Redis."""

from types import SimpleNamespace

from tasks_pkg.files.served.client import FileServer
from tasks_pkg.files.served.directory import Reachability as Way


def no_file_server():
    return FileServer(SimpleNamespace(listing=lambda: None, way=Way(), is_awaited=False))
