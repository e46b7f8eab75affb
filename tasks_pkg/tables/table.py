"""Builds a table with a row for each job or for each group, and filters and sorts it."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from more_itertools import partition, unique_everseen
from msgspec import Struct, structs

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.record import Record
from tasks_pkg.tables.columns import Column, JobColumns
from tasks_pkg.tables.conditions import Condition
from tasks_pkg.tables.filters import JobFilter, OneOrMany, as_tuple
from tasks_pkg.tables.goals import Goal
from tasks_pkg.tables.groups import GroupColumns, is_only_of_groups
from tasks_pkg.tables.names import Kind

Row = dict[str, Any]


class Layout(Struct, frozen=True):
    """Says how the chosen jobs are to be shown."""

    over: tuple[str, ...] = ()
    """Jobs that differ only in these parameters share a row."""
    columns: tuple[str, ...] = ()
    """If there are none, it has the usual ones, and those that it is filtered or sorted by."""
    sort: str | None = None
    """A "-" before the column's name means descending."""
    descending: bool = False
    goal: Goal | None = None
    is_lenient: bool = False
    """Whether a name that the table lacks gives only a caveat. A live table may yet gain it."""

    @classmethod
    def of(
        cls,
        over: OneOrMany = None,
        columns: OneOrMany = None,
        sort: str | None = None,
        descending: bool = False,
        goal: Goal | None = None,
    ) -> "Layout":
        """Check a user's values, and make a layout of them."""
        layout = cls(as_tuple(over), as_tuple(columns), sort, descending, goal)
        for name in (*layout.over, *layout.columns, sort or ""):
            if not isinstance(name, str):
                raise InvalidInput(f"A column's name is text, not {name!r:.80}.")
        return layout


class Table(Struct, frozen=True):
    """Holds a table's columns, and the jobs behind each of its rows."""

    columns: list[Column]
    members: list[list[Record]]
    layout: Layout
    shows_names: bool = False
    """Whether its column `name` was asked for or tells jobs apart, counting those not chosen."""
    caveats: tuple[str, ...] = ()

    @property
    def rows(self) -> list[Row]:
        names = [column.name for column in self.columns]
        cells = zip(*(column.values for column in self.columns), strict=True)
        return [dict(zip(names, row, strict=True)) for row in cells]

    @property
    def varying_params(self) -> list[str]:
        return [
            column.name for column in self.columns if column.kind is Kind.PARAM and column.varies
        ]

    def at(self, rows: Sequence[int]) -> "Table":
        return structs.replace(
            self,
            columns=[column.at(rows) for column in self.columns],
            members=[self.members[row] for row in rows],
        )

    def only_best(self, goal: Goal) -> "Table":
        """Return the best row alone, or raise NotFound if no row has a value."""
        best = self.at([goal.require_best_row(self.members)])
        size = goal.spread(best.members[0]).size
        most = max(goal.spread(members).size for members in self.members)
        if size == most:
            return best
        caveat = (
            f"The best group has a value from only {size} of its runs, and another from {most}."
        )
        return structs.replace(best, caveats=(*self.caveats, caveat))


def make_table(
    records: Sequence[Record],
    wanted: JobFilter,
    layout: Layout,
    batch_names: Mapping[str, str],
    searched: Sequence[Condition] = (),
) -> Table:
    """Return the table of those records that a filter matches.

    In a grouped table, a condition on a metric or a count chooses among the groups. If it chose
    among the jobs, each group would keep only its lucky seeds. The records are known to meet the
    conditions in `searched`, which only add their columns.
    """
    if not records:
        return Table([], [], layout)
    jobs = JobColumns(records)
    rows = [row for row, record in enumerate(records) if wanted.accepts_state(record.state)]
    conditions = [_fitted(condition, jobs) for condition in wanted.conditions]
    if not layout.over:
        met = (_fitted(condition, jobs) for condition in searched if jobs.find(condition.name))
        mentioned = [condition.name for condition in (*met, *conditions)]
        members = [[record] for record in records]
        return _arrange(jobs, members, _meeting(jobs, rows, conditions), mentioned, layout)

    def is_of_groups(condition: Condition) -> bool:
        return is_only_of_groups(condition.name) or jobs.get(condition.name).kind is Kind.METRIC

    of_jobs, of_groups = map(list, partition(is_of_groups, conditions))
    groups = GroupColumns(jobs, _meeting(jobs, rows, of_jobs), layout.over, batch_names)
    rows = _meeting(groups, list(range(len(groups.members))), of_groups)
    mentioned = [condition.name for condition in of_groups]
    table = _arrange(groups, groups.members, rows, mentioned, layout)
    caveats = (
        *table.caveats,
        *groups.caveats(),
        *_hidden_differences(table, [column.at(rows) for column in groups.labels]),
    )
    return structs.replace(table, caveats=caveats)


def _hidden_differences(table: Table, labels: Sequence[Column]) -> Iterator[str]:
    """Say so if groups look alike, because the chosen columns lack what tells them apart."""
    shown = {column.name for column in table.columns}
    hidden, visible = map(list, partition(lambda column: column.name in shown, labels))
    looks = {
        json.dumps([column.values[row] for column in visible]) for row in range(len(table.members))
    }
    varying = [column.name for column in hidden if column.varies]
    if varying and len(looks) < len(table.members):
        yield f"The groups also differ in {', '.join(varying)}, which these columns leave out."


def _fitted(condition: Condition, jobs: JobColumns) -> Condition:
    """Give `loss>1` a meaning where the column `loss` is text: a metric, or else that text."""
    column = jobs.find(condition.name)
    if not (column and condition.ranks_numbers and column.types == {str}):
        return condition
    metric = f"metrics.{condition.name}"
    return condition.renamed(metric) if jobs.find(metric) else condition.on_text()


def _arrange(
    source: JobColumns | GroupColumns,
    members: list[list[Record]],
    rows: list[int],
    mentioned: list[str],
    layout: Layout,
) -> Table:
    """Sort the rows, and choose the columns: the usual ones and those that are `mentioned`."""
    usual = {column.name for column in source.usual}
    layout, caveats = _without_absent(source, layout) if layout.is_lenient else (layout, ())
    if sort := layout.sort:
        name = sort if sort in usual else sort.removeprefix("-")
        rows = sorted_rows(rows, source.get(name).values, layout.descending or name != sort)
        mentioned.append(name)
    if layout.goal and layout.goal.best_row(members) is not None:
        mentioned.append(layout.goal.metric)
    if layout.columns:
        columns = [column for name in layout.columns for column in source.shown_for(name)]
    else:
        extra = [
            column for name in mentioned if name not in usual for column in source.shown_for(name)
        ]
        columns = _with_extra(source.usual, extra)
    shows_names = "name" in layout.columns or len(set(source.get("name").values)) > 1
    unique = list(unique_everseen(columns, key=lambda column: column.name))
    return Table(unique, members, layout, shows_names, caveats).at(rows)


def _without_absent(
    source: JobColumns | GroupColumns, layout: Layout
) -> tuple[Layout, tuple[str, ...]]:
    """Return a layout without the names that are no columns, and a caveat for each of those."""
    sorted_by, absent = (layout.sort or "").removeprefix("-"), {}
    for name in filter(None, (*layout.columns, sorted_by)):
        try:
            source.get(name)
        except InvalidInput as error:
            absent[name] = str(error)
    columns = tuple(name for name in layout.columns if name not in absent)
    sort = None if sorted_by in absent else layout.sort
    return structs.replace(layout, columns=columns, sort=sort), tuple(absent.values())


def _with_extra(usual: list[Column], extra: list[Column]) -> list[Column]:
    """Put more columns before the metrics, where they are seen although the table is wide."""
    kinds = [column.kind for column in usual]
    start = kinds.index(Kind.METRIC) if Kind.METRIC in kinds else len(usual)
    return [*usual[:start], *extra, *usual[start:]]


def _meeting(
    source: JobColumns | GroupColumns, rows: list[int], conditions: Sequence[Condition]
) -> list[int]:
    """Return the rows that meet every condition. An empty cell counts as null."""
    for condition in conditions:
        column = source.get(condition.name)
        if column.types and column.kind is not Kind.FIELD and not condition.suits(column.types):
            raise condition.mismatch()
        test = condition.test_at(column.place)
        rows = [row for row in rows if test(column.values[row])]
    return rows


def sorted_rows(rows: list[int], values: list[Any], descending: bool) -> list[int]:
    """Sort rows by their values. Those that have none go last, in either direction."""
    present, missing = partition(lambda row: _is_missing(values[row]), rows)
    return [*sorted(present, key=lambda row: _sort_key(values[row]), reverse=descending), *missing]


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _sort_key(value: Any) -> tuple[int, Any]:
    """Return a key that sorts numbers first, then text, and then everything else by its JSON."""
    if isinstance(value, int | float):
        return 0, value
    if isinstance(value, str):
        return 1, value
    return 2, json.dumps(value)
