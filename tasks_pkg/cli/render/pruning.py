"""Prints what a prune would remove."""

from collections import Counter

from tasks_pkg.cli.display import print_table
from tasks_pkg.model.values.units import counted, show_size
from tasks_pkg.service.upkeep.prune import PruneReport

_GROUPS_LISTED = 20


def print_prune_preview(report: PruneReport) -> None:
    """Print the largest groups of jobs that would be removed, and the totals."""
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
    if report.spared:
        spared = counted(report.spared, "old job")
        print(f"To keep: {spared} that other jobs need, or share a batch with.")
