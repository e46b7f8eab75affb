"""Draws a metric over its steps, with a line for each job or a band for each group."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from tasks_pkg.curves.bands import band_of
from tasks_pkg.curves.history import History
from tasks_pkg.report.runs import MAX_SAMPLES_IN_A_CURVE, EntryWithRuns
from tasks_pkg.report.style import (
    GOLD,
    GREY,
    LOG_AXIS_RATIO,
    RED,
    Figure,
    figure_of,
    finite_or_none,
    label_of,
)

_COLOURS = "#2563eb #059669 #7c3aed #db2777 #475569 #06b6d4 #92400e #84cc16 #1e1b4b #fb7185".split()  # noqa: SIM905
_BAND_OPACITY = "30"
_NAMED_LINES = 200
"""With more lines than this, a trace for each would make the page slow."""


def curves(entries: Sequence[EntryWithRuns], metric: str) -> Figure | None:
    """Return a metric's chart, or None if no job has a history of it.

    If there are many entries, their jobs are grey, and the best is drawn over them.
    """
    histories = [history for entry in entries for history in _histories(entry, metric)]
    if not histories:
        return None
    if len(entries) <= len(_COLOURS):
        traces, drawn = [], list(zip(entries, _COLOURS, strict=False))
    else:
        traces = _grey_traces(entries, metric, histories)
        drawn = [(entry, GOLD) for entry in entries if entry.is_best]
    for entry, colour in drawn:
        traces += _entry_traces(entry, metric, GOLD if entry.is_best else colour)
    figure = figure_of(traces, "step", metric, showlegend=True)
    if _has_towering_spike(histories):
        figure["layout"]["yaxis"] |= {"type": "log", "dtick": 1}
    if marks := _marks_of_divergence(entries, metric):
        traces.append(marks)
        figure["layout"]["yaxis2"] = {"overlaying": "y", "range": [0, 1], "visible": False}
    return figure


def _histories(entry: EntryWithRuns, metric: str) -> list[History]:
    return [run.histories[metric] for run in entry.runs if run.histories.get(metric)]


def _grey_traces(
    entries: Sequence[EntryWithRuns], metric: str, histories: list[History]
) -> list[Figure]:
    """Return every job's line under one entry of the legend. Pointing at a line names it."""
    grey = {"color": GREY, "width": 1}
    style: Figure = {"name": f"{len(histories):,} jobs", "legendgroup": GREY, "line": grey}
    if len(histories) > _NAMED_LINES:
        return [_lines(histories, hoverinfo="skip", **style)]
    style |= {"hoverinfo": "x+y+text", "showlegend": False}
    first, *rest = (
        _lines(of_entry, hovertext=label_of(entry.label), **style)
        for entry in entries
        if (of_entry := _histories(entry, metric))
    )
    return [first | {"showlegend": True}, *rest]


def _entry_traces(entry: EntryWithRuns, metric: str, colour: str) -> list[Figure]:
    histories = _histories(entry, metric)
    line = {"color": colour, "width": 3 if entry.is_best else 1.5}
    style: Figure = {"name": label_of(entry.label), "legendgroup": colour, "line": line}
    if len(histories) < 2:
        return [_lines(histories, **style)] if histories else []
    drawn = (run for run in entry.runs if run.histories.get(metric))
    band = band_of((run.read_whole(metric) for run in drawn), MAX_SAMPLES_IN_A_CURVE)
    # A spike has almost no area, so the band needs an edge for it to be seen.
    area = {
        "mode": "lines",
        "x": [*band.steps, *reversed(band.steps)],
        "y": [*band.highs, *reversed(band.lows)],
        "fill": "toself",
        "fillcolor": colour + _BAND_OPACITY,
        "line": {"color": colour, "width": 0.5},
        "legendgroup": colour,
        "showlegend": False,
        "hoverinfo": "skip",
    }
    return [area, {"mode": "lines", "x": band.steps, "y": band.means, **style}]


def _lines(histories: Sequence[History], **style: Any) -> Figure:
    """Return one trace with these histories. A None after each history breaks the line."""
    steps: list[float | None] = []
    values: list[float | None] = []
    for history in histories:
        steps += [*history.steps, None]
        values += [*map(finite_or_none, history.values), None]
    return {"mode": "lines", "x": steps, "y": values, **style}


def _marks_of_divergence(entries: Sequence[EntryWithRuns], metric: str) -> Figure | None:
    """Return a cross at the top for each job's first value that a line cannot show."""
    steps, texts = [], []
    for entry in entries:
        for history in _histories(entry, metric):
            odd = (sample for sample in history.samples() if not math.isfinite(sample.value))
            if first := next(odd, None):
                steps.append(first.step)
                texts.append(label_of(f"{first.value} with {entry.label}"))
    marks = {
        "mode": "markers",
        "name": "NaN or infinite",
        "x": steps,
        "y": [0.97] * len(steps),
        "yaxis": "y2",
        "text": texts,
        "hoverinfo": "x+text",
        "marker": {"symbol": "x", "color": RED, "size": 9},
    }
    return marks if steps else None


def _has_towering_spike(histories: Sequence[History]) -> bool:
    """Return whether a linear axis would flatten most of the values, and a logarithmic one not."""
    values = [value for history in histories for value in history.values if math.isfinite(value)]
    if not values or min(values) <= 0:
        return False
    return max(values) >= LOG_AXIS_RATIO * statistics.median(values)
