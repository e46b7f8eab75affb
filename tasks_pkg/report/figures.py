"""The report's charts, as Plotly figures."""

import html
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import one_line
from tasks_pkg.report.runs import Run

Figure = dict[str, Any]

_MAX_SEPARATE_CURVES = 10
_BLUE, _GREY, _GOLD = "#2563eb", "rgba(100,116,139,0.25)", "#d97706"
_OUTCOME_COLOURS = {
    "completed": "#16a34a",
    "running": _BLUE,
    "failed": "#dc2626",
    "interrupted": "#94a3b8",
}


def varying_params(runs: Sequence[Run]) -> list[str]:
    names = dict.fromkeys(name for run in runs for name in run.params)
    return [name for name in names if len({json.dumps(run.params.get(name)) for run in runs}) > 1]


def curves(
    runs: Sequence[Run], metric: str, labels: dict[str, str], best: str | None
) -> Figure | None:
    """A line for each job. Many jobs share one grey trace, with the best drawn over it."""
    drawn = [run for run in runs if run.histories.get(metric)]
    if not drawn:
        return None

    def trace(some: Sequence[Run], **style: Any) -> Figure:
        samples = [each for run in some for each in [*run.histories[metric], (None, math.nan)]]
        ys = [_finite_or_none(value) for _, value in samples]
        return {"mode": "lines", "x": [step for step, _ in samples], "y": ys, **style}

    def own(run: Run, **style: Any) -> Figure:
        return trace([run], name=_label(labels[run.record.state.id]), **style)

    if len(drawn) <= _MAX_SEPARATE_CURVES:
        traces = [
            own(run, line={"width": 3.5 if run.record.state.id == best else 1.5}) for run in drawn
        ]
    else:
        traces = [
            trace(
                drawn,
                name=f"{len(drawn):,} jobs",
                line={"color": _GREY, "width": 1},
                hoverinfo="skip",
            )
        ]
        traces += [
            own(run, line={"color": _GOLD, "width": 3})
            for run in drawn
            if run.record.state.id == best
        ]
    return _figure(traces, "step", metric, showlegend=True)


def against(
    runs: Sequence[Run], metric: str, param: str, labels: dict[str, str], best: str | None
) -> Figure:
    """The last value of a completed job's metric, by one parameter."""
    runs = [run for run in runs if run.record.state.status is Status.COMPLETED]
    runs = [run for run in runs if metric in run.record.curves and param in run.params]
    records, xs = [run.record for run in runs], [run.params[param] for run in runs]
    axis: Figure = {}
    if not all(type(x) in (int, float) and math.isfinite(x) for x in xs):
        xs, axis = (
            [_label(x if isinstance(x, str) else json.dumps(x)) for x in xs],
            {"type": "category"},
        )
    elif xs and min(xs) > 0 and max(xs) / min(xs) >= 50:
        axis = {"type": "log", "dtick": 1}
    dots = {
        "mode": "markers",
        "x": xs,
        "y": [_finite_or_none(record.curves[metric].last) for record in records],
        "text": [_label(labels[record.state.id]) for record in records],
        "marker": {
            "color": [_GOLD if record.state.id == best else _BLUE for record in records],
            "size": [
                13 if record.state.id == best else 9 if len(xs) < 100 else 5 for record in records
            ],
            "line": {"width": 0},
        },
    }
    return _figure([dots], param, metric, x_axis=axis)


def timeline(runs: Sequence[Run], labels: dict[str, str]) -> Figure | None:
    """Each attempt as a bar, on the first free lane of its worker. Cache hits made none."""
    attempts = [(each, run.record) for run in runs for each in run.record.state.attempts]
    lanes: dict[str, list[float]] = defaultdict(list)
    bars: dict[str, Figure] = defaultdict(lambda: defaultdict(list))
    for attempt, record in sorted(attempts, key=lambda pair: pair[0].started):
        ends, ended = lanes[attempt.worker], attempt.ended or record.now
        lane = next((at for at, end in enumerate(ends) if end <= attempt.started), len(ends))
        ends[lane : lane + 1] = [ended]
        cause = attempt.cause
        kind = "running" if cause is None else "failed" if cause.is_error else str(cause)
        bar = bars[kind if kind in _OUTCOME_COLOURS else "interrupted"]
        bar["y"].append(_label(f"{attempt.worker} #{lane + 1}"))
        bar["base"].append(datetime.fromtimestamp(attempt.started).isoformat())
        bar["x"].append(1000 * (ended - attempt.started))
        bar["hovertext"].append(_label(f"{labels[record.state.id]}: {ended - attempt.started:.1f}s"))
    if not bars:
        return None
    edge = {"width": float(len(attempts) < 200), "color": "white"}
    traces = [
        {"type": "bar", "orientation": "h", "name": kind, "hoverinfo": "text", **bar}
        | {"marker": {"color": _OUTCOME_COLOURS[kind], "line": edge}}
        for kind, bar in bars.items()
    ]
    figure = _figure(traces, "", "", x_axis={"type": "date"}, barmode="overlay", showlegend=True)
    figure["layout"]["yaxis"] |= {"type": "category", "categoryorder": "category descending"}
    figure["layout"]["height"] = 130 + 26 * sum(map(len, lanes.values()))
    return figure


def stages(runs: Sequence[Run]) -> Figure | None:
    seconds = defaultdict(list)
    for run in runs:
        for stage in run.stages:
            seconds[stage.name].append(stage.seconds)
    boxes = [
        {
            "type": "box",
            "x": times,
            "name": _label(name),
            "boxpoints": "all" if len(times) < 50 else False,
        }
        | {"pointpos": 0, "marker": {"color": _BLUE}}
        for name, times in reversed(seconds.items())
    ]
    return _figure(boxes, "seconds", "", height=110 + 45 * len(boxes)) if boxes else None


def _figure(
    traces: list[Figure], x: str, y: str, x_axis: Figure | None = None, **layout: Any
) -> Figure:
    def axis(title: str) -> Figure:
        return {
            "title": {"text": _label(title)},
            "automargin": True,
            "zeroline": False,
            "exponentformat": "e",
        }

    defaults = {"height": 320, "showlegend": False, "margin": {"l": 55, "r": 15, "t": 25, "b": 40}}
    return {
        "data": traces,
        "layout": defaults | {"xaxis": axis(x) | (x_axis or {}), "yaxis": axis(y), **layout},
    }


def _label(text: str) -> str:
    """Plotly reads some HTML in its labels."""
    return html.escape(one_line(text, 80), quote=False)


def _finite_or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None
