"""Workers and their nodes, as the terminal shows them and as JSON."""

from typing import Any

from tasks_pkg.cli.display import print_table
from tasks_pkg.model.record import WorkerInfo
from tasks_pkg.model.resources import WHOLE
from tasks_pkg.model.values.units import show_size
from tasks_pkg.scheduling.packing import headroom_of


def summary(worker: WorkerInfo, workers: list[WorkerInfo]) -> dict[str, Any]:
    names = ("id", "name", "host", "node", "pid", "state", "queues", "slots", "jobs", "python")
    return {name: getattr(worker, name) for name in names} | {
        "resources": _resources(worker, workers)
    }


def print_workers(workers: list[WorkerInfo]) -> None:
    rows = [
        [
            each.name,
            each.node,
            each.state,
            f"{len(each.jobs)}/{each.slots}",
            ",".join(each.queues),
            " ".join(each.jobs),
        ]
        for each in workers
    ]
    print_table(["WORKER", "NODE", "STATE", "SLOTS", "QUEUES", "JOBS"], rows)
    print()

    def shown(name: str, figure: float | None) -> str:
        if figure is None:
            return "-"
        return f"{figure:g}" if name == "cpus" else show_size(int(figure))

    by_node = {
        (each.node, name): found
        for each in workers
        for name, found in _resources(each, workers).items()
    }
    rows = [
        [node, name, *(shown(name, each) for each in found.values())]
        for (node, name), found in by_node.items()
    ]
    print_table(["NODE", "RESOURCE", "CAPACITY", "RESERVED", "USED", "FREE"], rows)


def _resources(worker: WorkerInfo, workers: list[WorkerInfo]) -> dict[str, dict[str, float | None]]:
    """`used` is by the pool's jobs. `free` is what could be promised, given anyone's use."""
    node = worker.view(workers)
    room, grants, usage = (
        headroom_of(node),
        [each.total for each in node.reservations],
        node.usage.values(),
    )

    def figures(
        capacity: float, reserved: float, used: float | None, free: float
    ) -> dict[str, float | None]:
        return {
            "capacity": capacity or None,
            "reserved": reserved,
            "used": used,
            "free": max(0, free),
        }

    found = {
        "cpus": figures(node.capacity.cpus, sum(each.cpus for each in grants), None, room.cpus),
        "memory": figures(
            node.capacity.memory,
            sum(each.memory for each in grants),
            sum(each.memory for each in usage),
            room.memory,
        ),
    }
    for gpu in node.capacity.gpus:
        shares = [each.gpus[gpu.index] for each in grants if gpu.index in each.gpus]
        used = sum(each.gpus.get(gpu.index, 0) for each in usage)
        reserved = gpu.memory if WHOLE in shares else sum(shares)
        found[f"gpu {gpu.index}"] = figures(
            gpu.memory, reserved, used, room.shares.get(gpu.index, 0)
        )
    return found
