"""Draws the report's charts of results against parameters, of attempts and of stages."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from tasks_pkg.model.states import Cause
from tasks_pkg.report.entries import Entry
from tasks_pkg.report.runs import Run
from tasks_pkg.report.style import (
    BLUE,
    GOLD,
    LOG_AXIS_RATIO,
    RED,
    Figure,
    figure_of,
    finite_or_none,
    label_of,
)
from tasks_pkg.tables.goals import Goal

_OUTCOME_COLOURS = {
    "completed": "#16a34a",
    "running": BLUE,
    "failed": RED,
    "interrupted": "#94a3b8",
}
_OWN_TICKS = 6
"""A parameter with so few values has a tick at each, and none at values such as 2.5 layers."""


def scatter(entries: Sequence[Entry], goal: Goal, param: str) -> Figure:
    """Plot each entry's value against a parameter. A group has its mean and its deviation."""
    with_param = (entry for entry in entries if param in entry.params)
    valued = [
        (entry, spread) for entry in with_param if (spread := goal.spread(entry.records)).size
    ]
    drawn, spreads = [entry for entry, _ in valued], [spread for _, spread in valued]
    xs, x_axis = param_axis([entry.params[param] for entry in drawn])
    dot_size = 9 if len(drawn) < 100 else 5
    dots: Figure = {
        "mode": "markers",
        "x": xs,
        "y": [finite_or_none(spread.mean) for spread in spreads],
        "text": [label_of(entry.label) for entry in drawn],
        "customdata": [entry.jobs for entry in drawn],
        "marker": {
            "color": [GOLD if entry.is_best else BLUE for entry in drawn],
            "size": [13 if entry.is_best else dot_size for entry in drawn],
            "line": {"width": 0},
        },
    }
    if any(deviations := [finite_or_none(spread.deviation) for spread in spreads]):
        dots["error_y"] = {"array": deviations, "color": "#64748b", "thickness": 1}
    return figure_of([dots], param, goal.metric, x_axis=x_axis)


def timeline(runs: Sequence[Run], labels: dict[str, str]) -> Figure | None:
    """Return a chart with a bar for each attempt, in the first free lane of its worker.

    There is no chart if there are no attempts, as when every job was a cache hit. `labels` has
    each job's name, by its id.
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
        bars["y"].append(label_of(f"{attempt.worker} #{lane + 1}"))
        bars["base"].append(datetime.fromtimestamp(attempt.started).isoformat())
        bars["x"].append(1000 * seconds)  # A date axis counts in milliseconds.
        bars["hovertext"].append(label_of(f"{labels[record.state.id]}: {seconds:.1f}s"))
    outline_width = 1.0 if len(attempts) < 200 else 0.0
    traces = [_bar_trace(outcome, bars, outline_width) for outcome, bars in bars_by_outcome.items()]
    figure = figure_of(traces, "", "", x_axis={"type": "date"}, barmode="overlay", showlegend=True)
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
    return figure_of(boxes, "seconds", "", height=110 + 45 * len(boxes))


def param_axis(values: list[Any]) -> tuple[list[Any], Figure]:
    """Return a parameter's values as coordinates, and the settings of an axis that suits them."""
    if not all(type(value) in (int, float) and math.isfinite(value) for value in values):
        texts = [value if isinstance(value, str) else json.dumps(value) for value in values]
        return [label_of(text) for text in texts], {"type": "category"}
    if values and min(values) > 0 and max(values) / min(values) >= LOG_AXIS_RATIO:
        return values, {"type": "log", "dtick": 1}
    if len(ticks := sorted(set(values))) <= _OWN_TICKS:
        return values, {"tickvals": ticks}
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
        "name": label_of(name),
        "boxpoints": "all" if len(seconds) < 50 else False,
        "pointpos": 0,
        "marker": {"color": BLUE},
    }
