"""Stands in for a pool that has no file server, in tests that have no Redis."""

from types import SimpleNamespace

from tasks_pkg.files.served.client import FileServer
from tasks_pkg.files.served.directory import Reachability


def no_file_server():
    directory = SimpleNamespace(listing=lambda: None, reachability=Reachability(), is_awaited=False)
    return FileServer(directory)
