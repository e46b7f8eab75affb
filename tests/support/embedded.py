"""Reaches the processes and the server of an embedded pool."""

import psutil
import redis

from tasks_pkg.settings import Settings


def daemon_of(home):
    return psutil.Process(int((home / "pool/steward.pid").read_text()))


def processes_of(home):
    daemon = daemon_of(home)
    return [daemon, *daemon.children(recursive=True)]


def server_client():
    return redis.Redis.from_url(Settings.load().address.for_redis)


def read_until(stream, words):
    """Return the first line that has these words."""
    lines = []
    for line in stream:
        if words in line:
            return line
        lines.append(line)
    raise AssertionError(f"{words!r} is not in {lines}")
