"""Makes the table of some batches and jobs, or of the jobs that a search finds."""

from collections.abc import Sequence
from itertools import chain

from more_itertools import take, unique_everseen
from msgspec import structs

from tasks_pkg.model.record import Record
from tasks_pkg.model.states import Status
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
    most: int | None = None,
) -> Table:
    """Return the table of the named jobs that match a filter.

    None names the whole pool, of which `most` limits how many matches are read.
    """
    caveats: tuple[str, ...] = ()
    searched: tuple[Condition, ...] = ()
    if named is None:
        searched = _conditions_on_jobs(connection, wanted, layout)
        for_search = structs.replace(wanted, conditions=searched)
        jobs = search.find_ids(connection.store, for_search, most and most + 1)
        if most and len(jobs) > most:
            jobs = _running_first(connection, for_search, most)
            caveats = (
                f"Only {most:,} jobs are included: first the running ones, then the newest that "
                "have run. Narrow the search for others.",
            )
        records = search.read_found(connection.store, jobs, for_search)
        records.sort(key=lambda record: record.state.seq)
        rest = (condition for condition in wanted.conditions if condition not in searched)
        wanted = JobFilter(conditions=tuple(rest))
    else:
        records = _read_named(connection, named)
    names = batch_names_of(connection, records) if layout.over else {}
    table = make_table(records, wanted, layout, names, searched)
    return structs.replace(table, caveats=(*caveats, *table.caveats))


def batch_names_of(connection: Connection, records: Sequence[Record]) -> dict[str, str]:
    """Return the names of some jobs' batches, by their ids."""
    batches = {record.state.batch for record in records}
    return {batch: connection.store.batches.state(batch).name for batch in batches if batch}


def _running_first(connection: Connection, wanted: JobFilter, most: int) -> list[str]:
    """Choose `most` of the matches: first the running jobs, and then those that have run.

    The newest would not do, because in a large sweep they have not started yet.
    """
    statuses = wanted.statuses or tuple(Status)
    stages = [
        structs.replace(wanted, statuses=tuple(status for status in statuses if status.active)),
        structs.replace(
            wanted,
            statuses=tuple(status for status in statuses if status.final),
            must_have_run=True,
        ),
        structs.replace(wanted, statuses=statuses),
    ]
    found = (search.find_ids(connection.store, stage, most) for stage in stages if stage.statuses)
    return take(most, unique_everseen(chain.from_iterable(found)))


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
