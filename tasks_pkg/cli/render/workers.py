"""Prints workers and their nodes."""

from collections.abc import Sequence

from tasks_pkg.cli.display import print_table
from tasks_pkg.model.values.units import show_size
from tasks_pkg.service.views.workers import NodeView, WorkerView


def print_workers(workers: Sequence[WorkerView]) -> None:
    """Print a table with a row for each worker."""
    rows = [
        [
            worker.name,
            worker.node,
            worker.state,
            f"{len(worker.jobs)}/{worker.slots}",
            ",".join(worker.queues),
            " ".join(worker.jobs),
        ]
        for worker in workers
    ]
    print_table(["WORKER", "NODE", "STATE", "SLOTS", "QUEUES", "JOBS"], rows)


def print_nodes(nodes: Sequence[NodeView]) -> None:
    """Print a table with a row for each resource of each node."""
    rows = []
    for node in nodes:
        for name, resource in node.resources.items():
            amounts = [resource.capacity, resource.reserved, resource.used, resource.free]
            rows.append([node.name, name, *(_show_amount(name, amount) for amount in amounts)])
    print_table(["NODE", "RESOURCE", "CAPACITY", "RESERVED", "USED", "FREE"], rows)


def _show_amount(resource: str, amount: float | None) -> str:
    if amount is None:
        return "-"
    return f"{amount:g}" if resource == "cpus" else show_size(int(amount))
