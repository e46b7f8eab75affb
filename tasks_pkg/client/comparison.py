"""Defines what can be asked of several jobs together: tables, the best of them, and a report."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

from more_itertools import collapse

from tasks_pkg.client.job import Job
from tasks_pkg.model.errors import InvalidInput, JobyardError
from tasks_pkg.model.handles import ResultRef
from tasks_pkg.model.values.text import one_line
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading.query import Named, resolve_batch_before_job
from tasks_pkg.service.reading.tables import read_table
from tasks_pkg.tables import export
from tasks_pkg.tables.filters import JobFilter
from tasks_pkg.tables.goals import Goal
from tasks_pkg.tables.table import Layout, Table

if TYPE_CHECKING:
    import pandas

Names = str | Iterable[str]
Comparable = ResultRef | str
"""A job or a batch, as a handle, an id or a batch's name."""


class TableKeywords(TypedDict, total=False):
    """The keywords of `table`, which the other forms of a table take too."""

    sort: str | None
    descending: bool
    where: Names
    over: Names
    columns: Names


class Tabulated(ABC):
    """Shows some jobs side by side. A metric's name means its last value, `loss:min` its lowest."""

    _connection: Connection

    def table(
        self,
        *,
        sort: str | None = None,
        descending: bool = False,
        where: Names = (),
        over: Names = (),
        columns: Names = (),
    ) -> list[dict[str, Any]]:
        """Return a row for each job. `where` has conditions, like "acc>0.9" or "status=failed".

        With `over`, jobs that differ only in those parameters share a row, which has their count
        and each metric's mean and deviation.
        """
        return self._table(where, sort=sort, descending=descending, over=over, columns=columns).rows

    def to_pandas(self, **keywords: Unpack[TableKeywords]) -> "pandas.DataFrame":
        """Return the table as a data frame, indexed by job id if it has that column."""
        try:
            import pandas
        except ImportError:
            raise JobyardError("pandas is not installed. Run: pip install pandas") from None
        table = self._table(**keywords)
        frame = pandas.DataFrame(table.rows, columns=[column.name for column in table.columns])
        return frame.set_index("id") if "id" in frame else frame

    def to_markdown(self, **keywords: Unpack[TableKeywords]) -> str:
        """Return the table in Markdown."""
        return export.to_markdown(self._table(**keywords))

    def to_latex(self, **keywords: Unpack[TableKeywords]) -> str:
        """Return the table as a `tabular` of LaTeX."""
        return export.to_latex(self._table(**keywords))

    @overload
    def best(self, *, max: str | None = None, min: str | None = None, where: Names = ()) -> Job: ...
    @overload
    def best(
        self, *, max: str | None = None, min: str | None = None, where: Names = (), over: Names
    ) -> list[Job]: ...
    def best(
        self, *, max: str | None = None, min: str | None = None, where: Names = (), over: Names = ()
    ) -> Job | list[Job]:
        """Return the completed job that has the highest value of a metric, or the lowest.

        With `over`, return the jobs of the group that has the best mean.
        """
        goal, layout = Goal.of(max, min), Layout.of(over)
        table = read_table(self._connection, self._named(), JobFilter.of(where=where), layout)
        [members] = self._with_caveats_said(table.only_best(goal)).members
        jobs = [Job(self._connection, record.state.id) for record in members]
        return jobs if layout.over else jobs[0]

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        max: str | None = None,
        min: str | None = None,
        where: Names = (),
        over: Names = (),
    ) -> Path:
        """Write one HTML file that works offline. `max` or `min` names the metric to rank by."""
        from tasks_pkg.service.reading.reports import write_report  # It is slow to import.

        wanted, layout = JobFilter.of(where=where), Layout.of(over, goal=Goal.if_given(max, min))
        return write_report(self._connection, self._named(), wanted, layout, os.fspath(path))

    @abstractmethod
    def _named(self) -> Sequence[Named]: ...

    def _table(self, where: Names = (), **layout: Any) -> Table:
        wanted = JobFilter.of(where=where)
        table = read_table(self._connection, self._named(), wanted, Layout.of(**layout))
        return self._with_caveats_said(table)

    def _with_caveats_said(self, table: Table) -> Table:
        for caveat in table.caveats:
            self._connection.say_once(caveat)
        return table


class Comparison(Tabulated):
    """Holds any batches and jobs, to be shown together."""

    def __init__(self, connection: Connection, things: Iterable[object]) -> None:
        self._connection = connection
        self._members = [self._resolve(thing) for thing in collapse(things, base_type=ResultRef)]

    def __repr__(self) -> str:
        listed = ", ".join(f"{kind} {its_id}" for kind, its_id in self._members[:10])
        return f"<Comparison of {one_line(listed, 100) or 'nothing'}>"

    def _named(self) -> Sequence[Named]:
        return self._members

    def _resolve(self, thing: object) -> Named:
        if isinstance(thing, ResultRef):
            return Named("job" if isinstance(thing, Job) else "batch", thing.id)
        if isinstance(thing, str):
            return resolve_batch_before_job(self._connection, thing)
        raise InvalidInput(f"{thing!r:.80} is neither a job nor a batch. Give one, or its id.")
