"""Renders a report as one HTML page that needs no network."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from tasks_pkg.model.pool.batch_state import BatchState
from tasks_pkg.model.record import Record
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import printable
from tasks_pkg.model.values.units import counted, show_duration, show_time
from tasks_pkg.report import curve_charts, figures
from tasks_pkg.report.entries import Entry, entries_of
from tasks_pkg.report.runs import EntryWithRuns, Run
from tasks_pkg.report.style import Figure
from tasks_pkg.scheduling.explain import explain_end
from tasks_pkg.tables.export import show_spread, text_columns
from tasks_pkg.tables.filters import JobFilter
from tasks_pkg.tables.goals import Goal, guess_goal
from tasks_pkg.tables.table import Layout, Table, make_table

_CHARTED_PARAMS = 8
_BATCHES_NAMED = 5


class _Section(NamedTuple):
    """A heading with its charts."""

    title: str
    layout: str
    """The CSS class: "halves" for two charts in a row, or "whole" for one."""
    charts: list[Figure]
    caption: str


class _Cell(NamedTuple):
    text: str
    style: str | None = None
    rank: str | None = None
    """For a number, the exact value to sort by. It is empty for NaN."""


class _TitledTable(NamedTuple):
    """A table under its heading."""

    title: str
    header: list[str]
    rows: list[tuple[bool, Sequence[_Cell]]]
    """Each says whether it is among the best."""


def render(
    table: Table, batches: Sequence[BatchState], runs: Mapping[str, Run], metrics: Sequence[str]
) -> str:
    """Return the page. If the table has no goal, the best row is chosen by a guess."""
    records, over = [run.record for run in runs.values()], table.layout.over
    goal = table.layout.goal or guess_goal(metrics)
    best_row = goal.best_row(table.members) if goal else None
    best_jobs = set() if best_row is None else {job.state.id for job in table.members[best_row]}
    of_jobs = make_table(records, JobFilter(), Layout(goal=goal), {}) if over else table
    batch_names = {batch.name for batch in batches}
    entries = [EntryWithRuns.of(entry, runs) for entry in entries_of(table, best_jobs, batch_names)]
    job_entries = entries_of(of_jobs, best_jobs, batch_names) if over else entries
    labels = {entry.records[0].state.id: entry.label for entry in job_entries}

    listings = [_titled_table(f"Groups over {', '.join(over)}", table, entries)] if over else []
    sections = _sections(entries, metrics, goal, labels, is_grouped=bool(over))
    return _template().render(
        title=_title(batches, records),
        origins=_origins(batches, records),
        totals=_totals(records),
        verdict=_verdict(goal, entries[best_row], over) if goal and best_row is not None else None,
        caveats=_caveats(table, entries, goal if best_jobs else None),
        labels=labels,
        listings=[*listings, _titled_table("Jobs", of_jobs, job_entries)],
        sections=sections,
        charts=[chart for section in sections for chart in section.charts],
        failures=[run for run in runs.values() if run.record.state.status is Status.FAILED],
        explain_end=explain_end,
        plotly=Markup(get_plotlyjs()),
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tasks_pkg.report", ""),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _sections(
    entries: Sequence[EntryWithRuns],
    metrics: Sequence[str],
    goal: Goal | None,
    labels: dict[str, str],
    *,
    is_grouped: bool,
) -> list[_Section]:
    sections, runs = [], [run for entry in entries for run in entry.runs]

    def add(title: str, layout: str, charts: Iterable[Figure | None], of_groups: str = "") -> None:
        if drawn := [chart for chart in charts if chart]:
            sections.append(_Section(title, layout, drawn, of_groups if is_grouped else ""))

    caption = (
        "A line is a group's mean, and its band spans all of its runs, also those that failed."
    )
    add("Curves", "halves", (curve_charts.curves(entries, name) for name in metrics), caption)
    if metrics:
        main = goal or Goal(metrics[0], 1)
        params = list(dict.fromkeys(name for entry in entries for name in entry.params))
        scatters = (figures.scatter(entries, main, name) for name in params[:_CHARTED_PARAMS])
        caption = "A dot is the mean of a group's completed runs, and its bar is their deviation."
        add(f"{main.metric} against each parameter", "halves", scatters, caption)
    add("Timeline by worker", "whole", [figures.timeline(runs, labels)])
    add("Time of each stage", "whole", [figures.stages(runs)])
    return sections


def _titled_table(title: str, table: Table, entries: Sequence[Entry]) -> _TitledTable:
    texts = text_columns(table)
    cells = [
        [_cell(column.name, value, text) for value, text in zip(column.values, shown, strict=True)]
        for column, shown in texts
    ]
    rows = zip((entry.is_best for entry in entries), zip(*cells, strict=True), strict=True)
    return _TitledTable(title, [text.column.name for text in texts], list(rows))


def _cell(column: str, value: object, text: str) -> _Cell:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return _Cell(text, style=text if column == "status" else None)
    is_nan = isinstance(value, float) and math.isnan(value)
    style = "failed" if column == "failed" and value else "number"
    return _Cell(text, style, rank="" if is_nan else json.dumps(value))


def _title(batches: Sequence[BatchState], records: Sequence[Record]) -> str:
    loose = (record.state.name for record in records if not record.state.batch)
    names = list(dict.fromkeys([*(batch.name for batch in batches), *loose]))
    return ", ".join(names) if len(names) <= _BATCHES_NAMED else counted(len(records), "job")


def _origins(batches: Sequence[BatchState], records: Sequence[Record]) -> list[str]:
    """Say which batches the jobs come from."""
    origins = [f"Batch {batch.id}, submitted {show_time(batch.created)}" for batch in batches]
    if len(batches) > _BATCHES_NAMED:
        origins = [f"{len(batches):,} batches"]
    if loose := sum(not record.state.batch for record in records):
        origins.append(f"{counted(loose, 'job')} in no batch")
    return origins


def _totals(records: Sequence[Record]) -> list[str]:
    counts = Counter(record.state.status for record in records)
    summary = ", ".join(f"{counts[status]:,} {status}" for status in Status if counts[status])
    hits = [record for record in records if record.state.source]
    ran = sum(record.elapsed or 0 for record in records if not record.state.source)
    totals = [f"{counted(len(records), 'job')}: {summary}", f"{show_duration(ran)} of running"]
    if hits:
        saved = show_duration(sum(record.elapsed or 0 for record in hits))
        totals.append(f"{len(hits):,} from the cache, which saved {saved}")
    return totals


def _verdict(goal: Goal, best: Entry, over: Sequence[str]) -> tuple[str, str, str]:
    """Return the sentence that names the best entry, cut before and after its value."""
    mean, deviation, size = goal.spread(best.records)
    assert mean is not None
    which = (
        f"{size:,} of {counted(len(best.records), 'run')}"
        if over
        else f"job {best.records[0].state.id}"
    )
    start = f"{'Highest' if goal.sign > 0 else 'Lowest'} {'mean ' if over else ''}{goal.metric}: "
    return start, show_spread(mean, deviation), f", with {best.label} ({which})"


def _caveats(table: Table, entries: Sequence[Entry], goal: Goal | None) -> Sequence[str]:
    if table.layout.over:
        return table.only_best(goal).caveats if goal else table.caveats
    seeds = {name for entry in entries for name in entry.params if name.lower().endswith("seed")}
    if not (seeds and goal):
        return []
    return [
        f"The best job may only have had a lucky seed. To compare means, use --over {min(seeds)}."
    ]
