"""Prints shard sets."""

from collections.abc import Sequence

from tasks_pkg.cli.display import print_table, print_text
from tasks_pkg.client.display.bars import text_bar
from tasks_pkg.model.shards import Failure
from tasks_pkg.model.values.text import show_value
from tasks_pkg.service.views.shards import ShardSetView


def print_shard_sets(shard_sets: Sequence[ShardSetView]) -> None:
    """Print a table with a row for each shard set."""
    rows = []
    for shard_set in shard_sets:
        counts = [shard_set.todo, shard_set.doing, shard_set.done, shard_set.failed]
        bar = text_bar(shard_set.done + shard_set.failed, sum(counts))
        rows.append([shard_set.id, bar, *(f"{count:,}" for count in counts)])
    print_table(["ID", "PROGRESS", "TO DO", "DOING", "DONE", "FAILED"], rows)


def print_shard_set(shard_set: ShardSetView, first_failures: Sequence[Failure]) -> None:
    """Print one shard set's counts, its counters, and the first of its failures."""
    print_shard_sets([shard_set])
    for name, total in shard_set.counters.items():
        print_text(f"{name} = {show_value(total)}")
    for failure in first_failures:
        print_text(f"failed: {failure}")
    if shard_set.failed > len(first_failures):
        print(f"and {shard_set.failed - len(first_failures):,} more; see --json")
