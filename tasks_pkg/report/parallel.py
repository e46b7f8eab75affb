"""Draws parallel coordinates: a line for each entry, through its parameters to its result.

Plotly's own chart of this kind needs WebGL, and cannot name the line under the pointer.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tasks_pkg.model.values.text import show_value
from tasks_pkg.report.entries import Entry
from tasks_pkg.report.figures import param_axis
from tasks_pkg.report.style import GOLD, Figure, finite_or_none, label_of
from tasks_pkg.tables.goals import Goal

MOST_LINES = 200
"""If there are more entries, the best are drawn."""
_MOST_TICKS = 8


class _Axis(NamedTuple):
    """Holds heights from 0 to 1: that of each entry, and that of each tick."""

    heights: list[float | None]
    ticks: dict[float, str]


def coordinates(entries: Sequence[Entry], goal: Goal, params: Sequence[str]) -> Figure:
    """Return the chart. The better an entry's result, the stronger its line."""
    means = ((entry, finite_or_none(goal.spread(entry.records).mean)) for entry in entries)
    valued = [(entry, mean) for entry, mean in means if mean is not None]
    drawn = sorted(valued, key=lambda pair: goal.sign * pair[1])[-MOST_LINES:]
    axes = [_axis([entry.params.get(name) for entry, _ in drawn]) for name in params]
    axes.append(_axis([mean for _, mean in drawn]))
    lines = [
        _line(entry, mean, [axis.heights[rank] for axis in axes], (rank + 1) / len(drawn))
        for rank, (entry, mean) in enumerate(drawn)
    ]
    ticks = [(x, *tick) for x, axis in enumerate(axes) for tick in axis.ticks.items()]
    tick_labels = {
        "mode": "text",
        "x": [x for x, _, _ in ticks],
        "y": [height for _, height, _ in ticks],
        "text": [f" {text}" for _, _, text in ticks],
        "textposition": "top right",
        "hoverinfo": "skip",
        "cliponaxis": False,
    }
    x_axis = {
        "tickvals": list(range(len(axes))),
        "ticktext": list(map(label_of, [*params, goal.metric])),
        "range": [-0.15, len(axes) - 0.7],
        "zeroline": False,
        "gridwidth": 2,
        "automargin": True,
    }
    layout = {
        "height": 380,
        "showlegend": False,
        "hovermode": "closest",
        "margin": {"l": 15, "r": 15, "t": 15, "b": 40},
        "xaxis": x_axis,
        "yaxis": {"visible": False, "range": [-0.04, 1.08]},
    }
    return {"data": [*lines, tick_labels], "layout": layout}


def _line(entry: Entry, mean: float, heights: list[float | None], strength: float) -> Figure:
    colour = GOLD if entry.is_best else f"rgba(59,130,246,{0.15 + 0.7 * strength**2:.2f})"
    return {
        "mode": "lines+markers",
        "y": heights,
        "line": {"color": colour, "width": 3 if entry.is_best else 1.5},
        "marker": {"size": 5},
        "hovertext": f"{label_of(entry.label)}<br>{show_value(mean)}",
        "hoverinfo": "text",
        "customdata": [entry.jobs] * len(heights),
    }


def _axis(values: list[Any]) -> _Axis:
    present = [value for value in values if value is not None]
    coordinates, settings = param_axis(present)
    distinct = sorted(set(coordinates))
    if settings.get("type") == "category":
        positions = {text: float(index) for index, text in enumerate(distinct)}
    else:
        scale = math.log if settings.get("type") == "log" else float
        positions = {number: scale(number) for number in distinct}
    low, high = min(positions.values(), default=0), max(positions.values(), default=0)
    heights = {
        value: (position - low) / (high - low) if high > low else 0.5
        for value, position in positions.items()
    }
    ticks: dict[float, str] = {}
    in_order = list(heights.items())
    for value, height in in_order[-1:] + in_order[:-1]:  # Both ends get a tick.
        if all(abs(height - other) >= 1 / _MOST_TICKS for other in ticks):
            ticks[height] = value if isinstance(value, str) else show_value(value)
    of_present = iter(coordinates)
    return _Axis([None if value is None else heights[next(of_present)] for value in values], ticks)
