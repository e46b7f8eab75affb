"""Writes a table as text, as CSV, as Markdown or as LaTeX. Users' text stays text in each."""

import csv
import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TextIO

from tasks_pkg.model.values.text import printable, show_value
from tasks_pkg.model.values.units import show_duration, show_time
from tasks_pkg.tables.columns import Column
from tasks_pkg.tables.groups import DEVIATION, JOBS
from tasks_pkg.tables.names import Kind
from tasks_pkg.tables.table import Row, Table

_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
"""Matches before a formula: at the start, or after what may start a new cell in some locale."""
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$]")
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # A row that started with one of these two would give an argument to the \\ before it.
        **{character: f"{{{character}}}" for character in "[*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
    }
)
_FIELD_FORMATS: dict[str, Callable[[Any], str]] = {
    "cached": lambda is_cached: "yes" if is_cached else "",
    "time": show_duration,
    "created": show_time,
    "tag": ", ".join,
}
_MOST_DECIMALS = 6


class TextColumn(NamedTuple):
    """Holds a column as a person reads it."""

    column: Column
    cells: list[str]

    @property
    def is_numeric(self) -> bool:
        return all(type(value) in (int, float, type(None)) for value in self.column.values)


def text_columns(table: Table) -> list[TextColumn]:
    """Return the columns that tell a reader something, or else those that were asked for."""
    texts = [TextColumn(column, _cells(column)) for column in table.columns]
    if table.layout.columns:
        return texts

    def is_worth_showing(text: TextColumn) -> bool:
        column = text.column
        if table.layout.over and column.name in (JOBS, "failed", "missing"):
            return column.name != JOBS and any(column.values)
        return table.shows_names if column.name == "name" else any(text.cells)

    return list(filter(is_worth_showing, texts))


def to_markdown(table: Table) -> str:
    """Return a table in GitHub's Markdown."""
    if not (texts := with_deviations(table)):
        return ""
    header, *rows = _escaped_rows(texts, lambda cell: _MARKDOWN_SPECIAL.sub(r"\\\g<0>", cell))
    rule = ["---:" if text.is_numeric else "---" for text in texts]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *rows))


def to_latex(table: Table) -> str:
    """Return a `tabular` that needs no package."""
    if not (texts := with_deviations(table)):
        return ""
    header, *rows = (rf"{' & '.join(cells)} \\" for cells in _escaped_rows(texts, _escape_latex))
    alignment = "".join("r" if text.is_numeric else "l" for text in texts)
    start, rule, end = rf"\begin{{tabular}}{{{alignment}}}", r"\hline", r"\end{tabular}"
    return "".join(f"{line}\n" for line in (start, rule, header, rule, *rows, rule, end))


def write_csv(rows: Sequence[Row], columns: Sequence[str], file: TextIO) -> None:
    """Write a header and these columns of the rows, in a form that is safe for a spreadsheet."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_csv_cell, columns))
    for row in rows:
        writer.writerow([_csv_cell(row[column]) for column in columns])


def show_spread(mean: float, deviation: float | None) -> str:
    """Write "mean ± deviation", with two digits of the deviation and the mean to match."""
    if deviation is None or math.isnan(deviation):
        return show_value(mean)
    decimals = 1 - math.floor(math.log10(deviation)) if 0 < deviation < math.inf else None
    if decimals is None or abs(decimals) > _MOST_DECIMALS:
        return f"{show_value(mean)} ± {deviation:.2g}"
    return " ± ".join(f"{number:.{max(decimals, 0)}f}" for number in (mean, deviation))


def _cells(column: Column) -> list[str]:
    show: Callable[[Any], str] = show_value
    if column.place and column.kind is Kind.FIELD:
        show = _FIELD_FORMATS.get(column.place.key, show)
    return ["" if value is None else show(value) for value in column.values]


def with_deviations(table: Table) -> list[TextColumn]:
    """Return the columns to show, with each deviation in the cell of its mean."""
    by_name = {column.name: column for column in table.columns}
    texts, joined = [], set()
    for column, cells in text_columns(table):
        deviations = by_name.get(column.name + DEVIATION)
        if table.layout.over and deviations and column.kind is Kind.METRIC:
            pairs = zip(column.values, deviations.values, strict=True)
            cells = ["" if mean is None else show_spread(mean, spread) for mean, spread in pairs]
            joined.add(deviations.name)
        texts.append(TextColumn(column, cells))
    return [text for text in texts if text.column.name not in joined]


def _escaped_rows(texts: Sequence[TextColumn], escape: Callable[[str], str]) -> list[list[str]]:
    """Return the header and the rows, with each cell on one line."""
    rows = zip(*([text.column.name, *text.cells] for text in texts), strict=True)
    return [[escape(" ".join(printable(cell).split())) for cell in row] for row in rows]


def _escape_latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(_LATEX_ESCAPES))  # Two hyphens make a dash.


def _csv_cell(value: Any) -> Any:
    """Return a value as it is written to CSV.

    Control codes become text, because the file may be shown in a terminal. Text that then starts
    like a formula gets a quote before it, because a spreadsheet would run it.
    """
    if isinstance(value, bool | list | dict):
        text = json.dumps(value, ensure_ascii=False)
        return text if text == printable(text) else json.dumps(value)
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", printable(value))
    return value
