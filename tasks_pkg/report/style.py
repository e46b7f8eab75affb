"""Gives the report's charts their common look, as the dicts that Plotly takes for figures."""

import html
import math
from typing import Any

from tasks_pkg.model.values.text import one_line

Figure = dict[str, Any]
"""A Plotly figure, or a part of one such as a trace or an axis."""

BLUE, GREY, GOLD, RED = "#2563eb", "rgba(100,116,139,0.4)", "#d97706", "#dc2626"
LOG_AXIS_RATIO = 50
"""An axis is logarithmic if its values differ by at least this factor."""


def figure_of(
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
        "title": {"text": label_of(title)},
        "automargin": True,
        "zeroline": False,
        "exponentformat": "e",
    }


def label_of(text: str) -> str:
    """Return text as one short, escaped line. Plotly would interpret some HTML in a label."""
    return html.escape(one_line(text, 80), quote=False)


def finite_or_none(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
