"""Prints tables and JSON. Users' text is never read as markup or as control codes."""

import json
import math
import os
import shutil
import sys
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from tasks_pkg.model.values.text import one_line, printable

_COLOURS = {"running": 36, "stopping": 33, "completed": 32, "failed": 31, "stopped": 33}
_NARROWEST = 12


def print_json(value: object) -> None:
    """Strict JSON, which has null in place of NaN and the infinities."""
    print(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2))


def print_text(text: str) -> None:
    print(printable(text))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Empty columns are dropped. On a terminal, the widest are cut until the rows fit."""
    columns = [
        [one_line(title, 100), *(one_line(row[at], 300) for row in rows)]
        for at, title in enumerate(header)
        if any(row[at] for row in rows)
    ]
    widths = [max(map(cell_len, column)) for column in columns]
    room = shutil.get_terminal_size().columns - 2 * len(widths) if sys.stdout.isatty() else math.inf
    while sum(widths) > room and max(widths) > _NARROWEST:
        widths[widths.index(max(widths))] -= 1
    for row in zip(*columns, strict=True):
        cells = [_fit(text, width) for text, width in zip(row, widths, strict=True)]
        painted = [
            _paint(cell) if column[0].upper() == "STATUS" else cell
            for cell, column in zip(cells, columns, strict=True)
        ]
        print("  ".join(painted).rstrip())


def _fit(text: str, width: int) -> str:
    return (
        set_cell_size(text, width - 1) + "…"
        if cell_len(text) > width
        else set_cell_size(text, width)
    )


def _paint(status: str) -> str:
    colour = _COLOURS.get(status.strip())
    plain = not (colour and sys.stdout.isatty()) or "NO_COLOR" in os.environ
    return status if plain else f"\x1b[{colour}m{status}\x1b[0m"
