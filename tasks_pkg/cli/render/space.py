"""Prints the space that jobs take, and what a prune would remove."""

import heapq
from collections import Counter

from tasks_pkg.cli.display import print_table
from tasks_pkg.model.values.units import counted, show_size
from tasks_pkg.service.upkeep.prune import PruneReport
from tasks_pkg.service.upkeep.usage import PoolUsage, UsageRow

_GROUPS_LISTED = 20


def print_usage(usage: PoolUsage) -> None:
    """Print the largest projects, batches and owners, and the totals."""
    for title, rows in (
        ("PROJECT", usage.projects),
        ("BATCH", usage.batches),
        ("OWNER", usage.owners),
    ):
        print_table(
            [title, "ID", "JOBS", "REDIS", "DISK"], list(map(_cells, rows[:_GROUPS_LISTED]))
        )
        if len(rows) > _GROUPS_LISTED:
            print(f"and {len(rows) - _GROUPS_LISTED:,} more; see --json")
        if rows:
            print()
    total = usage.total
    print(
        f"{counted(total.jobs, 'job')}: {show_size(total.redis)} in Redis, and "
        f"{show_size(total.disk)} on disk.\nRedis uses {show_size(usage.redis_used)} in all, of "
        f"which {show_size(usage.code)} is code and arguments."
    )
    if usage.code_on_disk:
        print(f"{show_size(usage.code_on_disk)} more of code and arguments are on disk.")


def _cells(row: UsageRow) -> list[str]:
    sizes = show_size(row.redis), show_size(row.disk)
    return [row.name or "(none)", row.id or "", f"{row.jobs:,}", *sizes]


def print_prune_preview(report: PruneReport) -> None:
    """Print the largest of what would be removed, and the totals."""
    (_print_files if report.files else _print_jobs)(report)
    if report.spared:
        spared = counted(report.spared, "old job")
        print(f"To keep: {spared} that you tagged, or that other jobs need or share a batch with.")


def _print_files(report: PruneReport) -> None:
    largest = heapq.nlargest(_GROUPS_LISTED, report.files, key=lambda file: file.size)
    print_table(
        ["JOB", "FILE", "SIZE"], [[file.job, file.path, show_size(file.size)] for file in largest]
    )
    if len(report.files) > len(largest):
        print(f"and {len(report.files) - len(largest):,} more")
    jobs = counted(len({file.job for file in report.files}), "job")
    print(
        f"To remove: {counted(len(report.files), 'file')} ({show_size(report.file_bytes)}) of "
        f"{jobs}, of which {report.cache_entries:,} will leave the cache."
    )


def _print_jobs(report: PruneReport) -> None:
    groups = Counter((job.project, job.name, job.status) for job in report.jobs)
    rows = [[*group, f"{count:,}"] for group, count in groups.most_common(_GROUPS_LISTED)]
    print_table(["PROJECT", "NAME", "STATUS", "JOBS"], rows)
    if len(groups) > _GROUPS_LISTED:
        print(f"and {len(groups) - _GROUPS_LISTED:,} more groups")
    if report:
        print(
            f"To remove: {counted(len(report.jobs), 'job')} "
            f"({report.cache_entries:,} in the cache), "
            f"{counted(len(report.shard_sets), 'finished set')} of shards, "
            f"{show_size(report.file_bytes)} of files, and "
            f"{show_size(report.blob_bytes)} of code and arguments."
        )
