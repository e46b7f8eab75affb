"""Prints tables, text and JSON. Users' text is never read as markup or as control codes."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions
from rich.measure import Measurement
from rich.segment import Segment
from rich.style import Style
from rich.table import Table

from tasks_pkg.model.codec import strictly_json
from tasks_pkg.model.values.text import one_line, printable

_STATUS_STYLES = {
    "running": Style(color="cyan"),
    "stopping": Style(color="yellow"),
    "completed": Style(color="green"),
    "failed": Style(color="red"),
    "stopped": Style(color="yellow"),
}
_NARROWEST_COLUMN = 12
"""No column is cut to less than this, so that an id is always whole."""
_READABLE_COLUMN = 22
_GAP = 2


def print_json(value: object) -> None:
    """Print views or plain values as strict JSON, which has null for NaN and the infinities."""
    print(json.dumps(strictly_json(value), indent=2))


def print_text(text: str) -> None:
    """Print a user's text, with its control codes removed or spelled out."""
    print(printable(text))


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], dispensable: Sequence[str] = ()
) -> None:
    """Print one line for each row, and leave out the columns that are empty.

    On a terminal, statuses are coloured, and the widest columns are cut until the rows fit. If
    that is not enough, the `dispensable` columns are left out, in their order.
    """
    columns = [
        _Column(title, [row[index] for row in rows])
        for index, title in enumerate(header)
        if any(row[index] for row in rows)
    ]
    lines = (
        _fit_to_terminal(columns, dispensable)
        if columns and sys.stdout.isatty()
        else _join(columns)
    )
    for line in lines:
        print(line.rstrip())


class _Column:
    """Draws a whole column as one cell of a rich table.

    Rich lays out each cell separately, which would take several seconds for 10,000 rows. Its
    padding costs a second pass over each line, so the widths here include the gap between columns.
    """

    def __init__(self, title: str, cells: Sequence[str]) -> None:
        self.title = title
        self.lines = [one_line(title, 100), *(one_line(cell, 300) for cell in cells)]
        self._styles = _STATUS_STYLES if title.upper() == "STATUS" else {}
        self.full_width = max(map(cell_len, self.lines)) + _GAP
        self.least_width = min(self.full_width, _NARROWEST_COLUMN + _GAP)
        self.readable_width = min(self.full_width, _READABLE_COLUMN + _GAP)

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(self.least_width, self.full_width)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        is_cut = options.max_width < self.full_width
        width, newline = options.max_width - _GAP, Segment.line()
        for line in self.lines:
            if is_cut and cell_len(line) > width:
                line = set_cell_size(line, width - 1) + "…"
            yield Segment(line, self._styles.get(line))
            yield newline


def _fit_to_terminal(columns: Sequence[_Column], dispensable: Sequence[str]) -> list[str]:
    terminal = shutil.get_terminal_size()
    for title in dispensable:
        if sum(column.readable_width for column in columns) > terminal.columns:
            columns = [column for column in columns if column.title != title]
    table = Table.grid()
    table.add_row(*columns)
    least_width = sum(column.least_width for column in columns)
    console = Console(
        width=max(terminal.columns, least_width),
        height=terminal.lines,
        force_terminal=True,
        color_system=None if "NO_COLOR" in os.environ else "standard",
    )
    with console.capture() as captured:
        console.print(table, crop=False)
    return captured.get().splitlines()


def _join(columns: Sequence[_Column]) -> Iterator[str]:
    """Put whole columns side by side. A pipe needs no layout, and may get very many rows."""
    padded = [
        [set_cell_size(line, column.full_width) for line in column.lines] for column in columns
    ]
    return map("".join, zip(*padded, strict=True))
