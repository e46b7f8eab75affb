"""Makes the table of some batches and jobs, or of the jobs that a search finds."""

from collections.abc import Sequence

from msgspec import structs

from tasks_pkg.model.record import Record
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import search
from tasks_pkg.service.reading.query import Named
from tasks_pkg.tables.filters import JobFilter
from tasks_pkg.tables.groups import is_only_of_groups
from tasks_pkg.tables.names import Kind
from tasks_pkg.tables.table import Layout, Table, make_table


def read_table(
    connection: Connection, named: Sequence[Named] | None, wanted: JobFilter, layout: Layout
) -> Table:
    """Return the table of the named jobs that match a filter. None names the whole pool."""
    if named is None:
        records = _search(connection, wanted, layout)
        # The jobs that lack a name may leave the table with no such column.
        conditions = tuple(item for item in wanted.conditions if not item.asks_for_null)
        wanted = structs.replace(wanted, conditions=conditions)
    else:
        records = _read_named(connection, named)
    batches = {record.state.batch for record in records} if layout.over else ()
    names = {batch: connection.store.batches.state(batch).name for batch in batches if batch}
    return make_table(records, wanted, layout, names)


def _read_named(connection: Connection, named: Sequence[Named]) -> list[Record]:
    store, jobs = connection.store, []
    for kind, its_id in named:
        if kind == "batch":
            store.batches.state(its_id)  # This raises NotFound if the batch is gone.
        jobs += store.batches.members(its_id) if kind == "batch" else [its_id]
    return list(store.records.get_many(list(dict.fromkeys(jobs))))


def _search(connection: Connection, wanted: JobFilter, layout: Layout) -> list[Record]:
    """Find jobs, oldest first. For groups, the conditions on metrics wait for the means."""
    store = connection.store
    if layout.over:
        of_jobs = (
            item
            for item in wanted.conditions
            if not is_only_of_groups(item.name) and search.kind_of(store, item) is not Kind.METRIC
        )
        wanted = structs.replace(wanted, conditions=tuple(of_jobs))
    return search.find_jobs(store, wanted)[::-1]
