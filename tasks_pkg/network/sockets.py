"""Opens plain connections, to a socket file or to a port."""

import socket
from pathlib import Path

_SECONDS_TO_CONNECT = 3


def connect_to_file(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    return connection


def connect_to_port(host: str, port: int) -> socket.socket:
    connection = socket.create_connection((host, port), _SECONDS_TO_CONNECT)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection
