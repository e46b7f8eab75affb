"""Builds the report's charts, as the dicts that Plotly takes for figures.

Where a function takes `labels`, they are the jobs' display names by id. `best` is the id of the
job to highlight.
"""

import html
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from tasks_pkg.model.states import Cause, Status
from tasks_pkg.model.values.text import one_line
from tasks_pkg.report.runs import Run

Figure = dict[str, Any]
"""A Plotly figure, or a part of one such as a trace or an axis."""

_MAX_SEPARATE_CURVES = 10
_LOG_AXIS_RATIO = 50
"""An axis is logarithmic if its largest value is at least this many times its smallest."""
_BLUE, _GREY, _GOLD = "#2563eb", "rgba(100,116,139,0.25)", "#d97706"
_OUTCOME_COLOURS = {
    "completed": "#16a34a",
    "running": _BLUE,
    "failed": "#dc2626",
    "interrupted": "#94a3b8",
}


def varying_params(runs: Sequence[Run]) -> list[str]:
    """Return the names of the parameters that do not have the same value in every job."""
    varying = []
    names = dict.fromkeys(name for run in runs for name in run.params)
    for name in names:
        values = {json.dumps(run.params.get(name)) for run in runs}
        if len(values) > 1:
            varying.append(name)
    return varying


def curves(
    runs: Sequence[Run], metric: str, labels: dict[str, str], best: str | None
) -> Figure | None:
    """Return a chart of a metric with a line for each job, or None if no job has a history of it.

    If there are many jobs, they share one grey trace, and the best is drawn over it.
    """
    drawn = [run for run in runs if run.histories.get(metric)]
    if not drawn:
        return None
    traces = []
    is_crowded = len(drawn) > _MAX_SEPARATE_CURVES
    if is_crowded:
        name = f"{len(drawn):,} jobs"
        grey = {"color": _GREY, "width": 1}
        traces.append(_line_trace(drawn, metric, name=name, line=grey, hoverinfo="skip"))
    for run in drawn:
        job = run.record.state.id
        line: Figure
        if not is_crowded:
            line = {"width": 3.5 if job == best else 1.5}
        elif job == best:
            line = {"color": _GOLD, "width": 3}
        else:
            continue
        traces.append(_line_trace([run], metric, name=_label(labels[job]), line=line))
    return _figure(traces, "step", metric, showlegend=True)


def scatter(
    runs: Sequence[Run], metric: str, param: str, labels: dict[str, str], best: str | None
) -> Figure:
    """Return a scatter plot of each completed job's last value of a metric against a parameter."""
    completed = [run for run in runs if run.record.state.status is Status.COMPLETED]
    drawn = [run for run in completed if metric in run.record.curves and param in run.params]
    jobs = [run.record.state.id for run in drawn]
    xs, x_axis = _param_axis([run.params[param] for run in drawn])
    dot_size = 9 if len(drawn) < 100 else 5
    dots = {
        "mode": "markers",
        "x": xs,
        "y": [_finite_or_none(run.record.curves[metric].last) for run in drawn],
        "text": [_label(labels[job]) for job in jobs],
        "marker": {
            "color": [_GOLD if job == best else _BLUE for job in jobs],
            "size": [13 if job == best else dot_size for job in jobs],
            "line": {"width": 0},
        },
    }
    return _figure([dots], param, metric, x_axis=x_axis)


def timeline(runs: Sequence[Run], labels: dict[str, str]) -> Figure | None:
    """Return a chart with a bar for each attempt, in the first free lane of its worker.

    There is no chart if there are no attempts, as when every job was a cache hit.
    """
    attempts = [(attempt, run.record) for run in runs for attempt in run.record.state.attempts]
    if not attempts:
        return None
    lane_ends: dict[str, list[float]] = defaultdict(list)
    bars_by_outcome: dict[str, Figure] = defaultdict(lambda: defaultdict(list))
    for attempt, record in sorted(attempts, key=lambda pair: pair[0].started):
        ended = attempt.ended or record.now
        seconds = ended - attempt.started
        lane = _take_lane(lane_ends[attempt.worker], attempt.started, ended)
        bars = bars_by_outcome[_outcome(attempt.cause)]
        bars["y"].append(_label(f"{attempt.worker} #{lane + 1}"))
        bars["base"].append(datetime.fromtimestamp(attempt.started).isoformat())
        bars["x"].append(1000 * seconds)  # A date axis counts in milliseconds.
        bars["hovertext"].append(_label(f"{labels[record.state.id]}: {seconds:.1f}s"))
    outline_width = 1.0 if len(attempts) < 200 else 0.0
    traces = [_bar_trace(outcome, bars, outline_width) for outcome, bars in bars_by_outcome.items()]
    figure = _figure(traces, "", "", x_axis={"type": "date"}, barmode="overlay", showlegend=True)
    figure["layout"]["yaxis"] |= {"type": "category", "categoryorder": "category descending"}
    figure["layout"]["height"] = 130 + 26 * sum(len(ends) for ends in lane_ends.values())
    return figure


def stages(runs: Sequence[Run]) -> Figure | None:
    """Return a box plot of the time that each stage took, or None if no job has stages."""
    durations: dict[str, list[float]] = defaultdict(list)
    for run in runs:
        for stage in run.stages:
            durations[stage.name].append(stage.seconds)
    if not durations:
        return None
    # Plotly draws from the bottom up, and the first stage belongs at the top.
    boxes = [_box_trace(name, seconds) for name, seconds in reversed(durations.items())]
    return _figure(boxes, "seconds", "", height=110 + 45 * len(boxes))


def _line_trace(runs: Sequence[Run], metric: str, **style: Any) -> Figure:
    """Return one trace with these jobs' histories. A None after each history breaks the line."""
    steps: list[float | None] = []
    values: list[float | None] = []
    for run in runs:
        for step, value in run.histories[metric]:
            steps.append(step)
            values.append(_finite_or_none(value))
        steps.append(None)
        values.append(None)
    return {"mode": "lines", "x": steps, "y": values, **style}


def _param_axis(values: list[Any]) -> tuple[list[Any], Figure]:
    """Return a parameter's values as coordinates, and the settings of an axis that suits them."""
    if not all(type(value) in (int, float) and math.isfinite(value) for value in values):
        texts = [value if isinstance(value, str) else json.dumps(value) for value in values]
        return [_label(text) for text in texts], {"type": "category"}
    if values and min(values) > 0 and max(values) / min(values) >= _LOG_AXIS_RATIO:
        return values, {"type": "log", "dtick": 1}
    return values, {}


def _take_lane(lane_ends: list[float], started: float, ended: float) -> int:
    """Occupy the first lane that is free at `started`, or a new one, and return its index."""
    for lane, end in enumerate(lane_ends):
        if end <= started:
            lane_ends[lane] = ended
            return lane
    lane_ends.append(ended)
    return len(lane_ends) - 1


def _outcome(cause: Cause | None) -> str:
    """Return the entry of the timeline's legend for an attempt with this cause."""
    if cause is None:
        return "running"
    if cause.is_error:
        return "failed"
    if cause is Cause.COMPLETED:
        return "completed"
    return "interrupted"


def _bar_trace(outcome: str, bars: Figure, outline_width: float) -> Figure:
    outline = {"width": outline_width, "color": "white"}
    return {
        "type": "bar",
        "orientation": "h",
        "name": outcome,
        "hoverinfo": "text",
        **bars,
        "marker": {"color": _OUTCOME_COLOURS[outcome], "line": outline},
    }


def _box_trace(name: str, seconds: list[float]) -> Figure:
    return {
        "type": "box",
        "x": seconds,
        "name": _label(name),
        "boxpoints": "all" if len(seconds) < 50 else False,
        "pointpos": 0,
        "marker": {"color": _BLUE},
    }


def _figure(
    traces: list[Figure], x_title: str, y_title: str, x_axis: Figure | None = None, **layout: Any
) -> Figure:
    """Return a figure in the report's style. `x_axis` and `layout` override its defaults."""
    defaults = {
        "height": 320,
        "showlegend": False,
        "margin": {"l": 55, "r": 15, "t": 25, "b": 40},
        "xaxis": _axis(x_title) | (x_axis or {}),
        "yaxis": _axis(y_title),
    }
    return {"data": traces, "layout": defaults | layout}


def _axis(title: str) -> Figure:
    return {
        "title": {"text": _label(title)},
        "automargin": True,
        "zeroline": False,
        "exponentformat": "e",
    }


def _label(text: str) -> str:
    """Return text as one short, escaped line. Plotly would interpret some HTML in a label."""
    return html.escape(one_line(text, 80), quote=False)


def _finite_or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None
