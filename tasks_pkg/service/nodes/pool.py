"""Opens the embedded pool for a command that changes its nodes."""

from tasks_pkg.files.served.listing import socket_beside
from tasks_pkg.local.control.embedded import EmbeddedPool
from tasks_pkg.local.layout import Layout
from tasks_pkg.local.nodes.account import NodeError
from tasks_pkg.local.nodes.records import (
    Goal,
    LinkState,
    NodeRecord,
    NodeRecords,
    NodeStatus,
    find_worker,
)
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.network.sockets import connect_to_file
from tasks_pkg.service.connection import Say
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store


def records_of(settings: Settings) -> NodeRecords:
    return NodeRecords(Layout(settings))


def nodes_left_running(settings: Settings) -> list[str]:
    """Return the hosts whose workers the pool could not stop as it went down."""
    records = records_of(settings)
    return [
        host
        for host, record in records.all().items()
        if record.goal is not Goal.NOTHING and records.status(host).state is not LinkState.STOPPED
    ]


class PoolOfNodes:
    """The embedded pool and its records of nodes. Making one starts the pool if it is down."""

    def __init__(self, settings: Settings, say: Say) -> None:
        self.settings = settings
        self._embedded = EmbeddedPool(settings, say)
        if self._embedded.start():
            say(f"Started a pool on this machine, in {settings.home}. `jobyard down` stops it.")
        self._require_links()
        self.store = Store.of(settings)
        self.records = records_of(settings)

    def look_at(self, record: NodeRecord) -> tuple[NodeStatus, WorkerInfo | None]:
        """Return what the link says of this revision of a record, and the node's worker."""
        if not self._embedded.is_up():
            raise NodeError("The pool has stopped meanwhile. Run this command again.")
        status = self.records.status(record.host)
        if status.revision != record.revision:
            return NodeStatus(), None
        return status, find_worker(record, status, self.store.workers.read().workers)

    def _require_links(self) -> None:
        """Refuse a daemon that knows no nodes. Such a one has no HTTP socket either."""
        try:
            connect_to_file(socket_beside(self.settings.socket)).close()
        except OSError:
            raise InvalidInput(
                "The pool was started by an older Jobyard. Run `jobyard down`, and try again."
            ) from None
