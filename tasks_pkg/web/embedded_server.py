"""Runs the embedded pool's HTTP server: `python -m tasks_pkg.web.embedded_server FD...`.

Each FD is a socket on which the daemon listens, so that requests wait while this process restarts.
"""

import socket
import sys

from tasks_pkg.service.connection import Connection
from tasks_pkg.service.serving_files import own_listing
from tasks_pkg.web.access import Access, load_token
from tasks_pkg.web.server import Server


def main(descriptors: list[int]) -> None:
    connection = Connection(None, print)
    listeners = [socket.socket(fileno=descriptor) for descriptor in descriptors]
    access = Access(load_token(connection.settings.home), (), is_public=False)
    Server(connection, listeners, access, own_listing(connection)).run_until_stopped()


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]])
