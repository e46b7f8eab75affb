"""Prints the list of batches, and a batch's table."""

import sys
from collections.abc import Sequence
from typing import Any

from tasks_pkg.cli.display import print_table, show_time
from tasks_pkg.cli.render.jobs import print_jobs, print_sections
from tasks_pkg.model.values.text import show_value
from tasks_pkg.model.values.units import show_duration
from tasks_pkg.service.reading.tables import Table
from tasks_pkg.service.views.batches import BatchDetails, BatchView
from tasks_pkg.tables.table import write_csv

_JOBS_SHOWN = 50


def print_batches(batches: Sequence[BatchView]) -> None:
    """Print a table with a row for each batch."""
    rows = [[batch.id, batch.name, show_time(batch.created), batch.summary] for batch in batches]
    print_table(["ID", "NAME", "SUBMITTED", "JOBS"], rows)


def print_batch_details(batch: BatchDetails) -> None:
    """Print what a batch runs and how far it is, and then its first jobs."""
    print_sections(
        {
            "batch": [f"{batch.id}  {batch.name}"],
            "jobs": [batch.summary],
            "runs": [batch.target],
            "at once": [f"at most {batch.max_parallel}"] if batch.max_parallel else [],
            "created": [show_time(batch.created)],
        }
    )
    print()
    print_jobs(batch.jobs[:_JOBS_SHOWN])
    if (hidden := len(batch.jobs) - _JOBS_SHOWN) > 0:
        print(f"and {hidden:,} more; see jobyard table {batch.id}")


def print_batch_table(table: Table) -> None:
    """Print a batch's table, without the names of its jobs if they are all the same."""
    columns = [column for column in table.columns if column != "name" or table.names_differ]
    print_table(columns, [[_cell(column, row[column]) for column in columns] for row in table.rows])


def print_csv(table: Table) -> None:
    """Print a batch's table as CSV."""
    write_csv(table.rows, table.columns, sys.stdout)


def _cell(column: str, value: Any) -> str:
    if value is None:
        return ""
    if column == "cached":
        return "yes" if value else ""
    return show_duration(value) if column == "time" else show_value(value)
