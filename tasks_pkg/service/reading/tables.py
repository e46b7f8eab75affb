"""Makes a batch's table, which has a row for each job."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from tasks_pkg.model.states import Status
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import query
from tasks_pkg.tables.goals import Goal
from tasks_pkg.tables.table import arrange, rows_of


class Table(Struct, frozen=True):
    """Holds the chosen rows of a batch's table."""

    columns: list[str]
    rows: list[dict[str, Any]]
    names_differ: bool
    """Whether the batch's jobs have different names, counting those that were not chosen."""


def batch_table(
    connection: Connection,
    batch: str,
    *,
    sort: str | None = None,
    descending: bool = False,
    where: str | Iterable[str] = (),
    statuses: Sequence[Status] = (),
    best_by: Goal | None = None,
) -> Table:
    """Return the rows that meet the conditions and have one of the statuses, if any are given.

    With `best_by`, only the best of those rows is returned.
    """
    records = query.batch_records(connection, batch)
    all_rows = rows_of(records)
    rows = arrange(all_rows, sort, descending, where)
    if statuses:
        rows = [row for row in rows if row["status"] in statuses]
    if best_by:
        chosen = {row["id"] for row in rows}
        best = best_by.require_best([record for record in records if record.state.id in chosen])
        rows = [row for row in rows if row["id"] == best.state.id]
    return Table(
        columns=list(all_rows[0]) if all_rows else [],
        rows=rows,
        names_differ=len({row["name"] for row in all_rows}) > 1,
    )
