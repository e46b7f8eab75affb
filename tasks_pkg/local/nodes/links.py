"""Keeps a link to each added node, in a process that the daemon runs."""

import contextlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tasks_pkg.local.layout import Layout
from tasks_pkg.local.nodes.link import Link
from tasks_pkg.local.nodes.records import Goal, NodeRecords
from tasks_pkg.local.stop_signals import StopSignals
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.relay import PoolRelay

_SECONDS_BETWEEN_LOOKS = 0.25


class Links:
    """Follows the records that `add` and `remove` write."""

    def __init__(self, settings: Settings, redis_socket: Path) -> None:
        self._settings = settings
        self._redis_socket = redis_socket
        self._records = NodeRecords(Layout(settings))
        self._links: dict[str, Link] = {}

    @property
    def are_running(self) -> bool:
        return any(link.is_running for link in self._links.values())

    def follow_records(self) -> None:
        """Close each link whose record has changed, and open the next once it has ended."""
        records = self._records.all()
        for host, link in list(self._links.items()):
            if records.get(host) != link.record:
                link.close()
                if not link.is_running:
                    del self._links[host]
        for host, record in records.items():
            if host not in self._links and record.goal is not Goal.NOTHING:
                self._links[host] = Link(record, self._records, self._settings, self._redis_socket)

    def end(self, *, stop_workers: bool) -> None:
        for link in self._links.values():
            if stop_workers:
                link.stop_worker()
            else:
                link.close()


@contextlib.contextmanager
def _socket_without_password(settings: Settings) -> Iterator[Path]:
    """Yield the socket to forward. The password of an opened pool never leaves this machine."""
    if not settings.address.has_password:
        yield settings.socket
        return
    with (
        tempfile.TemporaryDirectory(prefix="jobyard-", dir="/tmp") as folder,
        contextlib.closing(PoolRelay(Store.of(settings), Path(folder))) as relay,
    ):
        yield relay.socket


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    settings, signals = Settings.load(), StopSignals()
    with _socket_without_password(settings) as redis_socket:
        links = Links(settings, redis_socket)
        links.follow_records()
        while not signals.wait(_SECONDS_BETWEEN_LOOKS):
            links.follow_records()
        # Only `jobyard down` stops the nodes. If the pool has died, their jobs go on.
        is_going_down = not Layout(settings).wanted.exists()
        links.end(stop_workers=is_going_down)
        while links.are_running:
            if signals.wait(_SECONDS_BETWEEN_LOOKS):
                links.end(stop_workers=is_going_down)


if __name__ == "__main__":
    main()
