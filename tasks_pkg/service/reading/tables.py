"""Makes the table of some batches and jobs, or of the jobs that a search finds."""

from collections.abc import Sequence

from msgspec import structs

from tasks_pkg.model.record import Record
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import search
from tasks_pkg.service.reading.query import Named
from tasks_pkg.tables.conditions import Condition
from tasks_pkg.tables.filters import JobFilter
from tasks_pkg.tables.groups import is_only_of_groups
from tasks_pkg.tables.names import Kind
from tasks_pkg.tables.table import Layout, Table, make_table


def read_table(
    connection: Connection,
    named: Sequence[Named] | None,
    wanted: JobFilter,
    layout: Layout,
    newest: int | None = None,
) -> Table:
    """Return the table of the named jobs that match a filter.

    None names the whole pool, of which `newest` limits how many matches are read.
    """
    caveats: tuple[str, ...] = ()
    searched: tuple[Condition, ...] = ()
    if named is None:
        searched = _conditions_on_jobs(connection, wanted, layout)
        for_search = structs.replace(wanted, conditions=searched)
        records = search.find_jobs(connection.store, for_search, newest and newest + 1)
        if newest and len(records) > newest:
            caveats = (f"Only the newest {newest:,} jobs are included. Narrow the search.",)
        records = records[:newest][::-1]
        rest = (condition for condition in wanted.conditions if condition not in searched)
        wanted = JobFilter(conditions=tuple(rest))
    else:
        records = _read_named(connection, named)
    batches = {record.state.batch for record in records} if layout.over else ()
    names = {batch: connection.store.batches.state(batch).name for batch in batches if batch}
    table = make_table(records, wanted, layout, names, searched)
    return structs.replace(table, caveats=(*caveats, *table.caveats))


def _read_named(connection: Connection, named: Sequence[Named]) -> list[Record]:
    store, jobs = connection.store, []
    for kind, its_id in named:
        if kind == "batch":
            store.batches.state(its_id)  # This raises NotFound if the batch is gone.
        jobs += store.batches.members(its_id) if kind == "batch" else [its_id]
    return list(store.records.get_many(list(dict.fromkeys(jobs))))


def _conditions_on_jobs(
    connection: Connection, wanted: JobFilter, layout: Layout
) -> tuple[Condition, ...]:
    """Return the conditions that a search can apply. Those on groups must wait for the means."""
    if not layout.over:
        return wanted.conditions
    return tuple(
        condition
        for condition in wanted.conditions
        if not is_only_of_groups(condition.name)
        and search.look_up_kind(connection.store, condition) is not Kind.METRIC
    )
