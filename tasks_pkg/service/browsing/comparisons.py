"""Gathers what there is to compare in some jobs, and plots their results against parameters."""

from collections.abc import Sequence

from msgspec import Struct

from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import one_line
from tasks_pkg.report import figures, parallel
from tasks_pkg.report.entries import Entry, entries_of
from tasks_pkg.report.runs import ranked_metrics
from tasks_pkg.report.style import Figure
from tasks_pkg.service.browsing import lines
from tasks_pkg.service.browsing.scopes import Scope
from tasks_pkg.service.connection import Connection
from tasks_pkg.tables.filters import JobFilter
from tasks_pkg.tables.goals import Goal, guess_goal
from tasks_pkg.tables.names import Kind
from tasks_pkg.tables.table import Layout, Table

MOST_JOBS = 2000
_JOBS_OF_THE_WHOLE_POOL = 20
_PLOTTED_PARAMS = 12
_LONGEST_LABEL = 200


class EntryView(Struct, frozen=True):
    """Describes a job or a group that gets a line."""

    label: str
    jobs: list[str]
    status: Status | None
    """A group has none."""


class Plots(Struct, frozen=True):
    """Holds Plotly figures of the completed jobs' results. A point's `customdata` is its jobs."""

    goal: str
    parallel: Figure
    scatters: list[Figure]


class Comparison(Struct, frozen=True):
    entries: list[EntryView]
    """The oldest is first."""
    metrics: list[str]
    """The one that is most likely to be the goal is first."""
    params: list[str]
    """Those that differ between the entries."""
    caveats: list[str]
    plots: Plots | None = None


def compare(
    connection: Connection,
    scope: Scope,
    over: Sequence[str] | None,
    goal: str | None,
    *,
    with_plots: bool,
) -> Comparison:
    """Describe the jobs of a scope. The plots are of the metric `goal`, or of a guessed one."""
    is_whole_pool = scope == Scope(JobFilter()) and not over
    newest = _JOBS_OF_THE_WHOLE_POOL if is_whole_pool and not with_plots else MOST_JOBS
    table = scope.table(connection, Layout.of(over), newest)
    ages = [members[0].state.seq for members in table.members]
    table = table.at(sorted(range(len(ages)), key=ages.__getitem__))
    records = [record for members in table.members for record in members]
    metrics = ranked_metrics(records, None)
    target = _goal(goal or metrics[0]) if metrics and with_plots else None
    best_row = target.best_row(table.members) if target else None
    best_jobs = set() if best_row is None else {job.state.id for job in table.members[best_row]}
    entries = entries_of(table, best_jobs, _batch_names(connection, table))
    params = [
        column.name for column in table.columns if column.kind is Kind.PARAM and column.varies
    ]
    drawn, caveats = _newest_that_fit(entries), list(table.caveats)
    if len(drawn) < len(entries) and not with_plots:
        caveats.append(
            f"The newest {len(drawn):,} of {len(entries):,} are drawn. Narrow the search."
        )
    return Comparison(
        entries=[_describe(entry, is_group=bool(over)) for entry in drawn],
        metrics=metrics,
        params=params,
        caveats=caveats,
        plots=_plots(entries, target, params[:_PLOTTED_PARAMS]) if target and best_jobs else None,
    )


def _goal(metric: str) -> Goal:
    return guess_goal([metric]) or Goal(metric, 1)


def _batch_names(connection: Connection, table: Table) -> set[str]:
    batches = {record.state.batch for members in table.members for record in members}
    return {connection.store.batches.state(batch).name for batch in batches if batch}


def _newest_that_fit(entries: list[Entry]) -> list[Entry]:
    """Return as many entries as one request for lines may have."""
    drawn = entries[-lines.MOST_LINES :]
    while sum(len(entry.records) for entry in drawn) > lines.MOST_JOBS:
        del drawn[0]
    return drawn


def _describe(entry: Entry, *, is_group: bool) -> EntryView:
    return EntryView(
        label=one_line(entry.label, _LONGEST_LABEL),
        jobs=entry.jobs,
        status=None if is_group else entry.records[0].state.status,
    )


def _plots(entries: list[Entry], goal: Goal, params: list[str]) -> Plots:
    return Plots(
        goal=goal.metric,
        parallel=parallel.coordinates(entries, goal, params),
        scatters=[figures.scatter(entries, goal, param) for param in params],
    )
