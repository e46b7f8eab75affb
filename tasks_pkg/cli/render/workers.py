"""Prints workers and their nodes."""

from collections.abc import Sequence

from tasks_pkg.cli.display import print_table
from tasks_pkg.model.values.text import printable
from tasks_pkg.model.values.units import show_size
from tasks_pkg.scheduling.explain import explain_unwell
from tasks_pkg.service.views.workers import NodeView, WorkerView


def print_workers(workers: Sequence[WorkerView]) -> None:
    """Print a table with a row for each worker."""
    rows = [
        [
            worker.name,
            worker.node,
            worker.state,
            _show_slots(worker),
            ",".join(worker.queues),
            ", ".join(f"{owner} ({count})" for owner, count in worker.owners.items()),
            " ".join(worker.jobs),
        ]
        for worker in workers
    ]
    print_table(["WORKER", "NODE", "STATE", "SLOTS", "QUEUES", "OWNERS", "JOBS"], rows)
    for worker in workers:
        if worker.problem:
            print(printable(explain_unwell(worker.name, worker.problem)))


def print_nodes(nodes: Sequence[NodeView]) -> None:
    """Print a table with a row for each resource of each node."""
    rows = []
    for node in nodes:
        for name, resource in node.resources.items():
            amounts = [resource.capacity, resource.reserved, resource.used, resource.free]
            rows.append([node.name, name, *(_show_amount(name, amount) for amount in amounts)])
    print_table(["NODE", "RESOURCE", "CAPACITY", "RESERVED", "USED", "FREE"], rows)


def _show_slots(worker: WorkerView) -> str:
    waiting = f" +{worker.lent_slots} waiting" if worker.lent_slots else ""
    return f"{max(0, len(worker.jobs) - worker.lent_slots)}/{worker.slots}{waiting}"


def _show_amount(resource: str, amount: float | None) -> str:
    if amount is None:
        return "-"
    return f"{amount:g}" if resource == "cpus" else show_size(int(amount))
