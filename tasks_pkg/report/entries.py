"""Labels the rows of a table for charts, by their own names or by what sets them apart."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from tasks_pkg.model.record import Record
from tasks_pkg.model.values.text import show_pairs
from tasks_pkg.tables.table import Table


@dataclass(frozen=True)
class Entry:
    """One row of a table, which is a job or a group of jobs."""

    label: str
    params: dict[str, Any]
    """Those of its parameters that differ between the rows."""
    records: list[Record]
    is_best: bool

    @property
    def jobs(self) -> list[str]:
        return [record.state.id for record in self.records]


def entries_of(table: Table, best_jobs: set[str], batch_names: Collection[str]) -> list[Entry]:
    varying = table.varying_params
    entries = []
    for row, members in zip(table.rows, table.members, strict=True):
        params = {name: row[name] for name in varying if row[name] is not None}
        name, first = row["name"], members[0]
        if not table.layout.over and name not in (*batch_names, first.spec.title):
            label = name
        elif len(batch_names) > 1 or (table.layout.over and table.shows_names):
            label = f"{name} {show_pairs(params)}".rstrip()
        else:
            label = show_pairs(params) or (name if table.layout.over else first.state.id)
        entries.append(Entry(label, params, members, first.state.id in best_jobs))
    return entries
