"""Renders a batch's report as one HTML page that needs no network."""

import json
import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.record import BatchState, Record
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import printable, show_pairs, show_value
from tasks_pkg.model.values.units import counted, show_duration
from tasks_pkg.report import figures
from tasks_pkg.report.runs import Run
from tasks_pkg.scheduling.explain import explain_end
from tasks_pkg.tables.goals import Goal, guess_goal
from tasks_pkg.tables.table import rows_of

_CHARTED_PARAMS = 8


class _Section(NamedTuple):
    """A heading with its charts."""

    title: str
    layout: str
    """The CSS class: "halves" for two charts in a row, or "whole" for one."""
    charts: list[figures.Figure]


class _Cell(NamedTuple):
    text: str
    style: str | None = None
    rank: str | None = None
    """For a number, the exact value to sort by. It is empty for NaN."""


def render(
    state: BatchState, runs: Sequence[Run], metrics: Sequence[str], goal: Goal | None
) -> str:
    """Return the page. Without a `goal`, the best job is chosen by a guess from the metrics."""
    try:
        from plotly.offline import get_plotlyjs
    except ImportError:
        raise JobyardError("A report needs Plotly. Run: pip install plotly") from None

    records = [run.record for run in runs]
    goal = goal or guess_goal(metrics)
    best = goal.best(records) if goal else None
    best_id = best.state.id if best else None
    params = figures.varying_params(runs)
    labels = {run.record.state.id: _label(run, params, state) for run in runs}
    sections = _sections(runs, metrics, params, labels, best_id)
    return _template().render(
        batch=state,
        submitted=datetime.fromtimestamp(state.created).strftime("%Y-%m-%d %H:%M"),
        totals=_totals(state, records),
        goal=goal,
        best=best,
        best_id=best_id,
        labels=labels,
        rows=rows_of(records),
        cell_of=_cell,
        sections=sections,
        charts=[chart for section in sections for chart in section.charts],
        failures=[run for run in runs if run.record.state.status is Status.FAILED],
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
    runs: Sequence[Run],
    metrics: Sequence[str],
    params: Sequence[str],
    labels: dict[str, str],
    best: str | None,
) -> list[_Section]:
    sections = []

    def add(title: str, layout: str, charts: Iterable[figures.Figure | None]) -> None:
        if drawn := [chart for chart in charts if chart]:
            sections.append(_Section(title, layout, drawn))

    add("Curves", "halves", (figures.curves(runs, name, labels, best) for name in metrics))
    if metrics:
        main, charted = metrics[0], params[:_CHARTED_PARAMS]
        scatters = (figures.scatter(runs, main, name, labels, best) for name in charted)
        add(f"{main} against each parameter", "halves", scatters)
    add("Timeline by worker", "whole", [figures.timeline(runs, labels)])
    add("Time of each stage", "whole", [figures.stages(runs)])
    return sections


def _label(run: Run, params: Sequence[str], batch: BatchState) -> str:
    """Return a job's own name, or else the parameters that set it apart, or else its id."""
    record = run.record
    if record.state.name not in (batch.name, record.spec.title):
        return record.state.name
    values = {name: run.params[name] for name in params if name in run.params}
    return show_pairs(values) or record.state.id


def _totals(batch: BatchState, records: Sequence[Record]) -> list[str]:
    hits = [record for record in records if record.state.source]
    ran = sum(record.elapsed or 0 for record in records if not record.state.source)
    totals = [f"{counted(batch.size, 'job')}: {batch.summary}", f"{show_duration(ran)} of running"]
    if hits:
        saved = show_duration(sum(record.elapsed or 0 for record in hits))
        totals.append(f"{len(hits):,} from the cache, which saved {saved}")
    return totals


def _cell(column: str, value: Any) -> _Cell:
    if value is None:
        return _Cell("")
    if type(value) not in (int, float):
        return _Cell(show_value(value), style=value if column == "status" else None)
    text = show_duration(value) if column == "time" else show_value(value)
    is_nan = isinstance(value, float) and math.isnan(value)
    return _Cell(text, style="number", rank="" if is_nan else json.dumps(value))
