"""Draws progress: as a bar in a terminal, a notebook or a table, and as lines in a pipe."""

import contextlib
import html
import math
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from tasks_pkg.client.display.console import say

_SECONDS_BETWEEN_LINES = 30
_TEXT_BAR_WIDTH = 20

Draw = Callable[[int, int, str], None]
"""It takes the number that have ended, the total, and the text to show."""


@contextlib.contextmanager
def open_bar() -> Iterator[Draw]:
    """Yield a function that draws progress, in the form that suits where stderr leads."""
    console = Console(stderr=True)
    if console.is_jupyter:
        yield _draw_in_notebook()
    elif console.is_terminal:
        with _draw_in_terminal(console) as draw:
            yield draw
    else:
        yield _draw_as_lines()


def text_bar(ended: int, total: int) -> str:
    """Return a still bar in plain text, for a table's cell."""
    filled = _TEXT_BAR_WIDTH * ended // total if total else _TEXT_BAR_WIDTH
    return f"[{'#' * filled}{'.' * (_TEXT_BAR_WIDTH - filled)}]"


@contextlib.contextmanager
def _draw_in_terminal(console: Console) -> Iterator[Draw]:
    # What a callback prints goes above the bar, unless stdout leads somewhere else.
    with Progress(
        BarColumn(12, table_column=Column(min_width=12)),
        TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
        console=console,
        auto_refresh=False,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("")

        def draw(ended: int, total: int, text: str) -> None:
            bar.update(task, description=text, total=total, completed=ended, refresh=True)

        yield draw


def _draw_as_lines() -> Draw:
    """Print a line at each tenth of the way, and occasionally in between."""
    last_text, last_tenth, last_time = "", -1, -math.inf

    def draw(ended: int, total: int, text: str) -> None:
        nonlocal last_text, last_tenth, last_time
        now, tenth = time.monotonic(), 10 * ended // max(1, total)
        is_due = tenth != last_tenth or now - last_time > _SECONDS_BETWEEN_LINES
        if is_due and text != last_text:
            last_text, last_tenth, last_time = text, tenth, now
            say(text)

    return draw


def _draw_in_notebook() -> Draw:
    """Draw in plain HTML, which needs no widgets and stays in the saved notebook."""
    from IPython.display import display

    handle = display({"text/plain": ""}, raw=True, display_id=True)

    def draw(ended: int, total: int, text: str) -> None:
        bar = f'<progress value="{ended}" max="{total}"></progress> {html.escape(text)}'
        handle.update({"text/html": bar, "text/plain": text}, raw=True)

    return draw
