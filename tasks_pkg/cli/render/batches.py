"""Prints the list of batches, or one batch in full."""

from collections.abc import Sequence

from tasks_pkg.cli.display import print_table
from tasks_pkg.cli.render.jobs import print_jobs, print_sections
from tasks_pkg.model.values.units import show_time
from tasks_pkg.service.views.batches import BatchDetails, BatchView

_JOBS_SHOWN = 50


def print_batches(batches: Sequence[BatchView]) -> None:
    """Print a table with a row for each batch."""
    rows = [
        [batch.id, batch.name, batch.owner or "", show_time(batch.created), batch.summary]
        for batch in batches
    ]
    print_table(["ID", "NAME", "OWNER", "SUBMITTED", "JOBS"], rows)


def print_batch_details(batch: BatchDetails) -> None:
    """Print what a batch runs and how far it is, and then its first jobs."""
    print_sections(
        {
            "batch": [f"{batch.id}  {batch.name}"],
            "jobs": [batch.summary],
            "runs": [batch.target],
            "at once": [f"at most {batch.max_parallel}"] if batch.max_parallel else [],
            "owner": [batch.owner] if batch.owner else [],
            "created": [show_time(batch.created)],
        }
    )
    print()
    print_jobs(batch.jobs[:_JOBS_SHOWN])
    if (hidden := len(batch.jobs) - _JOBS_SHOWN) > 0:
        print(f"and {hidden:,} more; see jobyard table {batch.id}")
