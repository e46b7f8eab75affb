"""Gathers what there is to compare in some jobs, and plots their results against parameters."""

import math
from collections.abc import Iterator, Sequence

from msgspec import Struct

from tasks_pkg.model.record import Record
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import counted
from tasks_pkg.report import figures, parallel
from tasks_pkg.report.entries import Entry, entries_of
from tasks_pkg.report.runs import ranked_metrics
from tasks_pkg.report.style import Figure
from tasks_pkg.service.browsing import lines
from tasks_pkg.service.browsing.scopes import Scope
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading.tables import batch_names_of
from tasks_pkg.tables.filters import JobFilter
from tasks_pkg.tables.goals import Goal, guess_goal
from tasks_pkg.tables.names import metric_value
from tasks_pkg.tables.table import Layout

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
    """Those with curves are first, or with plots the one that is most likely to be the goal."""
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
    most = _JOBS_OF_THE_WHOLE_POOL if is_whole_pool and not with_plots else lines.MOST_JOBS
    table = scope.table(connection, Layout.of(over), most)
    ages = [members[0].state.seq for members in table.members]
    table = table.at(sorted(range(len(ages)), key=ages.__getitem__))
    records = [record for members in table.members for record in members]
    metrics = ranked_metrics(records, None)
    target = _goal(goal or metrics[0]) if metrics and with_plots else None
    best_row = target.best_row(table.members) if target else None
    best_jobs = set() if best_row is None else {job.state.id for job in table.members[best_row]}
    entries = entries_of(table, best_jobs, set(batch_names_of(connection, records).values()))
    params = table.varying_params
    drawn, caveats = _worth_drawing(entries), list(table.caveats)
    if target:
        caveats += _left_out_of_plots(entries, target)
    else:
        metrics.sort(key=lambda name: not any(_is_curve(record, name) for record in records))
        if len(drawn) < len(entries):
            caveats.append(f"Only {len(drawn):,} of {len(entries):,} are drawn. Narrow the search.")
    return Comparison(
        entries=[_describe(entry, is_group=bool(over)) for entry in drawn],
        metrics=metrics,
        params=params,
        caveats=caveats,
        plots=_plots(entries, target, params[:_PLOTTED_PARAMS]) if target and best_jobs else None,
    )


def _goal(metric: str) -> Goal:
    return guess_goal([metric]) or Goal(metric, 1)


def _is_curve(record: Record, metric: str) -> bool:
    return metric in record.curves and record.curves[metric].seen > 1


def _worth_drawing(entries: list[Entry]) -> list[Entry]:
    """Keep as many as a chart may have: the running ones, and then the newest that have values."""

    def worth(index: int) -> tuple[bool, bool, int]:
        records = entries[index].records
        is_running = any(record.state.status.active for record in records)
        return is_running, any(record.curves for record in records), index

    kept = sorted(range(len(entries)), key=worth)[-lines.MOST_LINES :]
    return [entries[index] for index in sorted(kept)]


def _left_out_of_plots(entries: list[Entry], goal: Goal) -> Iterator[str]:
    records = (record for entry in entries for record in entry.records)
    completed = (record for record in records if record.state.status is Status.COMPLETED)
    values = (metric_value(record, goal.metric) for record in completed)
    if diverged := sum(value is not None and not math.isfinite(value) for value in values):
        yield f"The plots leave out {counted(diverged, 'job')} whose {goal.metric} is not finite."
    if sum(bool(goal.spread(entry.records).size) for entry in entries) > parallel.MOST_LINES:
        yield f"The parallel coordinates have only the best {parallel.MOST_LINES} lines."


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
