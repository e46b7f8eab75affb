"""Prints the nodes that were added over SSH."""

from collections import Counter
from collections.abc import Sequence

from tasks_pkg.cli.display import print_table, print_text
from tasks_pkg.model.values.units import show_size, show_time
from tasks_pkg.service.views.added_nodes import UNREACHABLE, AddedNodeView


def print_added_nodes(nodes: Sequence[AddedNodeView]) -> None:
    """Print a table with a row for each node."""
    header = ["HOST", "STATE", "SLOTS", "QUEUES", "CPUS", "MEMORY", "GPUS"]
    print_table(header, list(map(_cells, nodes)))


def print_remarks(nodes: Sequence[AddedNodeView]) -> None:
    """Print each node's last error, and say which have another build."""
    for node in nodes:
        if node.error:
            when = f", at {show_time(node.error_at)}" if node.error_at else ""
            is_past = node.error_at and node.state != UNREACHABLE
            print_text(f"{node.host}{', an earlier error' if is_past else ''}{when}: {node.error}")
        if node.is_outdated:
            print_text(node.upgrade_advice)


def _cells(node: AddedNodeView) -> list[str]:
    cells = [node.host, node.state, f"{len(node.jobs)}/{node.slots or '-'}", ",".join(node.queues)]
    if node.cpus is None or node.memory is None or node.gpus is None:
        return [*cells, "-", "-", "-"]
    gpus = [f"{count} x {show_size(memory)}" for memory, count in Counter(node.gpus).items()]
    return [*cells, f"{node.cpus:g}", show_size(node.memory), ", ".join(gpus) or "0"]
