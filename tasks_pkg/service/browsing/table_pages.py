"""Makes one page of the table of jobs or of groups, as a person reads it."""

from typing import Literal

from msgspec import Struct, structs

from tasks_pkg.model.record import Record
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import one_line, show_value
from tasks_pkg.service.browsing.scopes import Scope
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import search
from tasks_pkg.tables.columns import Column
from tasks_pkg.tables.export import TextColumn, with_deviations
from tasks_pkg.tables.filters import JobFilter
from tasks_pkg.tables.names import Kind
from tasks_pkg.tables.table import Layout, Table, make_table, sorted_rows

_ROWS = 100
_MOST_GROUPED = 20_000
_MOST_COLUMNS = 60
_LONGEST_CELL = 200
_IN_EVERY_ROW = ("id", "name", "status", "cached")


class ColumnView(Struct, frozen=True):
    name: str
    kind: Literal["param", "metric", "other"]
    is_numeric: bool


class RowView(Struct, frozen=True):
    """Describes a job, or a group, which has only the first three fields."""

    jobs: list[str]
    name: str
    cells: list[str]
    status: Status | None = None
    cached: bool = False
    tags: tuple[str, ...] = ()
    created: float | None = None
    owner: str | None = None


class TablePage(Struct, frozen=True):
    """Holds some rows, with the parameters that differ between them, or between any groups."""

    columns: list[ColumnView]
    rows: list[RowView]
    first_row: int
    has_more: bool
    shared_params: dict[str, str]
    """Those that have no column, because all the jobs have the same value."""
    caveats: list[str]


def read_page(connection: Connection, scope: Scope, layout: Layout, page: int) -> TablePage:
    """Return a page, counted from 1. Unless the rows are sorted, the newest jobs come first."""
    start, layout = (page - 1) * _ROWS, structs.replace(layout, is_lenient=True)
    if layout.over:
        whole = scope.table(connection, layout, _MOST_GROUPED)
        table = whole.at(range(len(whole.members))[start : start + _ROWS])
        has_more = len(whole.members) > start + _ROWS
    else:
        table, has_more = _page_of_jobs(connection, scope.wanted, layout, start)
        whole = table

    shared = {} if table.layout.columns else _shared_params(whole)
    left_out = {*shared, *(("name",) if layout.over else _IN_EVERY_ROW)}
    texts = [text for text in with_deviations(table) if text.column.name not in left_out]
    caveats = list(whole.caveats)
    if surplus := [text for text in texts[_MOST_COLUMNS:] if text.column.kind is not Kind.FIELD]:
        names = one_line(", ".join(text.column.name for text in surplus), _LONGEST_CELL)
        caveats.append(f"Choose the columns to see {len(surplus):,} more: {names}")
        texts[_MOST_COLUMNS:] = [
            text for text in texts[_MOST_COLUMNS:] if text.column.kind is Kind.FIELD
        ]
    if layout.over and not all(job.state.status.final for jobs in table.members for job in jobs):
        caveats.append("Some jobs have not ended. Means count only those that have completed.")
    return TablePage(
        columns=[
            ColumnView(text.column.name, _kind_of(text.column), text.is_numeric) for text in texts
        ],
        rows=_rows(table, texts),
        first_row=start + 1,
        has_more=has_more,
        shared_params=shared,
        caveats=caveats,
    )


def _page_of_jobs(
    connection: Connection, wanted: JobFilter, layout: Layout, start: int
) -> tuple[Table, bool]:
    """Return a page, and whether there is another. Only the page's own records are read whole."""
    store, end = connection.store, start + _ROWS
    jobs = search.find_ids(store, wanted, None if layout.sort else end + 1)
    if layout.sort:
        values = search.values_of(store, jobs, layout.sort.removeprefix("-"))
        keys, is_descending = [values.get(job) for job in jobs], layout.sort.startswith("-")
        jobs = [jobs[row] for row in sorted_rows(list(range(len(jobs))), keys, is_descending)]
    current = search.read_found(store, jobs[start:end], wanted)
    return make_table(current, JobFilter(), layout, {}, wanted.conditions), len(jobs) > end


def _shared_params(table: Table) -> dict[str, str]:
    return {
        column.name: one_line(show_value(column.values[0]), _LONGEST_CELL)
        for column in table.columns
        if column.kind is Kind.PARAM and column.values and not column.varies
    }


def _kind_of(column: Column) -> Literal["param", "metric", "other"]:
    if column.kind in (Kind.PARAM, Kind.CONFIG):
        return "param"
    return "metric" if column.kind is Kind.METRIC else "other"


def _rows(table: Table, texts: list[TextColumn]) -> list[RowView]:
    def describe(index: int, members: list[Record]) -> RowView:
        jobs, state = [record.state.id for record in members], members[0].state
        cells = [one_line(text.cells[index], _LONGEST_CELL) for text in texts]
        if table.layout.over:
            return RowView(jobs, names[index] if names else state.name, cells)
        return RowView(
            jobs,
            state.name,
            cells,
            state.status,
            bool(state.source),
            state.tags,
            state.created,
            state.owner,
        )

    names = next((column.values for column in table.columns if column.name == "name"), None)
    return [describe(index, members) for index, members in enumerate(table.members)]
