"""Defines the JSON form of a worker and of a node."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.record import JobState
from tasks_pkg.model.resources import WHOLE, Node
from tasks_pkg.scheduling.packing import headroom_of
from tasks_pkg.service.connection import Connection


class ResourceView(Struct, frozen=True):
    """Describes a node's CPUs, its memory, or one GPU's memory."""

    capacity: float | None
    """This is None if it is not known."""
    reserved: float
    used: float | None
    """What the pool's jobs use. It is None for CPUs, whose use is not measured."""
    free: float
    """What could still be reserved, given what every process on the node uses."""


class NodeView(Struct, frozen=True):
    """Describes a node by its resources, which are named "cpus", "memory", "gpu 0" and so on."""

    name: str
    resources: dict[str, ResourceView]


class WorkerView(Struct, frozen=True):
    """Describes a live worker, with the resources of its node."""

    id: str
    name: str
    host: str
    node: str
    pid: int
    state: str
    problem: str | None
    """What is wrong with its node, for which it takes no jobs."""
    queues: tuple[str, ...]
    slots: int
    lent_slots: int
    """How many of its jobs have lent their slots, because they wait for other jobs."""
    jobs: tuple[str, ...]
    owners: dict[str, int]
    """How many of those each owner has."""
    python: str
    supports: tuple[str, ...]
    """Its capabilities. It runs only the jobs that require no others."""
    resources: dict[str, ResourceView]


class FleetView(Struct, frozen=True):
    """Describes the pool's live workers and their nodes, and says whether a monitor is alive."""

    workers: list[WorkerView]
    nodes: list[NodeView]
    monitored: bool


def describe_fleet(connection: Connection) -> FleetView:
    """Describe the live workers and their nodes, as of one moment."""
    alive, monitored = connection.store.workers.read()
    return fleet_of(alive, monitored, running_states(connection, alive))


def running_states(connection: Connection, workers: Sequence[WorkerInfo]) -> dict[str, JobState]:
    return connection.store.search.states([job for worker in workers for job in worker.jobs])


def fleet_of(alive: list[WorkerInfo], monitored: bool, states: Mapping[str, JobState]) -> FleetView:
    workers = [_describe_worker(worker, worker.view(alive), states) for worker in alive]
    resources_by_node: dict[str, dict[str, ResourceView]] = {}
    for worker in workers:
        resources_by_node.setdefault(worker.node, {}).update(worker.resources)
    nodes = [NodeView(name, resources) for name, resources in resources_by_node.items()]
    return FleetView(workers, nodes, monitored)


def describe_resources(node: Node) -> dict[str, ResourceView]:
    """Say how much of each resource a node has, and how much is reserved, used and free."""
    headroom = headroom_of(node)
    grants = [reservation.total for reservation in node.reservations]
    usages = node.usage.values()
    resources = {
        "cpus": ResourceView(
            capacity=node.capacity.cpus or None,
            reserved=sum(grant.cpus for grant in grants),
            used=None,
            free=max(0, headroom.cpus),
        ),
        "memory": ResourceView(
            capacity=node.capacity.memory or None,
            reserved=sum(grant.memory for grant in grants),
            used=sum(usage.memory for usage in usages),
            free=max(0, headroom.memory),
        ),
    }
    for gpu in node.capacity.gpus:
        shares = [grant.gpus[gpu.index] for grant in grants if gpu.index in grant.gpus]
        resources[f"gpu {gpu.index}"] = ResourceView(
            capacity=gpu.memory or None,
            reserved=gpu.memory if WHOLE in shares else sum(shares),
            used=sum(usage.gpus.get(gpu.index, 0) for usage in usages),
            free=max(0, headroom.shares.get(gpu.index, 0)),
        )
    return resources


def _describe_worker(worker: WorkerInfo, node: Node, states: Mapping[str, JobState]) -> WorkerView:
    owners = (states[job].owner for job in worker.jobs if job in states)
    return WorkerView(
        id=worker.id,
        name=worker.name,
        host=worker.host,
        node=worker.node,
        pid=worker.pid,
        state=worker.state,
        problem=worker.problem,
        queues=worker.queues,
        slots=worker.slots,
        lent_slots=worker.lent_slots,
        jobs=worker.jobs,
        owners=dict(Counter(filter(None, owners)).most_common()),
        python=worker.python,
        supports=worker.supports,
        resources=describe_resources(node),
    )
