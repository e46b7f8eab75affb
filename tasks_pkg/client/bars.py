"""Draws progress: a bar in a terminal or a notebook, and lines in a pipe."""

import contextlib
import html
import math
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from tasks_pkg.client.console import say

_SECONDS_BETWEEN_LINES = 30

Draw = Callable[[int, int, str], None]
"""Takes how many have ended, of how many, and the words to show."""


@contextlib.contextmanager
def open_bar() -> Iterator[Draw]:
    console = Console(stderr=True)
    if console.is_jupyter or not console.is_terminal:
        yield _in_notebook() if console.is_jupyter else _as_lines()
        return
    text = TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold"))
    # A callback's prints go above the bar, unless stdout leads elsewhere.
    with Progress(
        BarColumn(12, table_column=Column(min_width=12)),
        text,
        console=console,
        auto_refresh=False,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("")

        def draw(ended: int, size: int, words: str) -> None:
            bar.update(task, description=words, total=size, completed=ended, refresh=True)

        yield draw


def _as_lines() -> Draw:
    """One at each tenth of the way, and now and then between."""
    said, tenths, at = "", -1, -math.inf

    def draw(ended: int, size: int, words: str) -> None:
        nonlocal said, tenths, at
        now, reached = time.monotonic(), 10 * ended // max(1, size)
        if words != said and (reached != tenths or now - at > _SECONDS_BETWEEN_LINES):
            said, tenths, at = words, reached, now
            say(words)

    return draw


def _in_notebook() -> Draw:
    """Plain HTML, which needs no widgets and stays in the saved notebook."""
    from IPython.display import display

    handle = display({"text/plain": ""}, raw=True, display_id=True)

    def draw(ended: int, size: int, words: str) -> None:
        bar = f'<progress value="{ended}" max="{size}"></progress> {html.escape(words)}'
        handle.update({"text/html": bar, "text/plain": words}, raw=True)

    return draw
