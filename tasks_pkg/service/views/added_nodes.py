"""Defines the JSON form of a node that was added over SSH."""

import contextlib

from msgspec import Struct

from tasks_pkg.local.control.embedded import EmbeddedPool
from tasks_pkg.local.layout import Layout
from tasks_pkg.local.nodes.build import Build
from tasks_pkg.local.nodes.records import (
    Goal,
    LinkState,
    NodeRecord,
    NodeRecords,
    NodeStatus,
    find_worker,
)
from tasks_pkg.model.errors import PoolUnreachable
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store

UNREACHABLE = "down"


class AddedNodeView(Struct, frozen=True):
    """Describes an added node. Its figures are None while the pool lists no worker of it."""

    host: str
    state: str
    worker: str | None
    queues: tuple[str, ...]
    slots: int | None
    jobs: tuple[str, ...]
    cpus: float | None
    memory: int | None
    gpus: tuple[int, ...] | None
    """The memory of each GPU."""
    folder: str
    is_outdated: bool
    """Whether it has another build of Jobyard than this machine."""
    error: str | None
    """Its last error, even if it has recovered since."""
    error_at: float | None

    @property
    def upgrade_advice(self) -> str:
        return f"{self.host} has another build of Jobyard. Run: jobyard add {self.host}"


def describe_added_nodes(settings: Settings) -> list[AddedNodeView]:
    """Describe the embedded pool's nodes. This does not start the pool."""
    records = NodeRecords(Layout(settings))
    if not records.exist():
        return []
    workers: list[WorkerInfo] | None = None
    if EmbeddedPool(settings, lambda _: None).is_up():
        with contextlib.suppress(PoolUnreachable):
            workers = Store.of(settings).workers.read().workers
    build = Build().name
    return [
        _describe(record, records.status(host), workers, build)
        for host, record in records.all().items()
    ]


def _describe(
    record: NodeRecord, status: NodeStatus, workers: list[WorkerInfo] | None, build: str
) -> AddedNodeView:
    worker = find_worker(record, status, workers or ())
    return AddedNodeView(
        host=record.host,
        state="pool down" if workers is None else _state_of(record, status, worker),
        worker=worker.name if worker else None,
        queues=record.queues,
        slots=worker.slots if worker else record.slots,
        jobs=worker.jobs if worker else (),
        cpus=worker.capacity.cpus if worker else None,
        memory=worker.capacity.memory if worker else None,
        gpus=tuple(gpu.memory for gpu in worker.capacity.gpus) if worker else None,
        folder=record.folder,
        is_outdated=record.build != build,
        error=(worker and worker.problem) or status.error,
        error_at=None if worker and worker.problem else status.error_at,
    )


def _state_of(record: NodeRecord, status: NodeStatus, worker: WorkerInfo | None) -> str:
    if record.goal is Goal.NOTHING:
        return "unfinished"
    if status.is_failing:
        return UNREACHABLE
    if record.goal is not Goal.RUN:
        return "leaving"
    if status.state is LinkState.DRAINING:
        return "restarting"
    return worker.state if worker and status.state is LinkState.CONNECTED else "starting"
