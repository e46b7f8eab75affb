"""Runs many small calls as one job, for `Pool.map` and for joblib.

Stored pickles and cache keys name this module and its contents, so they must not move.
"""

import contextlib
import io
import os
import time
from collections.abc import Callable
from typing import Any

from tasks_pkg.runtime.awaiting import call_and_await
from tasks_pkg.runtime.current import current_job

BEFORE_THE_ERROR = "before-the-error-of-{}.pickle"
"""A chunk that fails leaves the results that it had so far in a file of this name."""


class Results:
    """Holds a chunk's results. It is not a list, so that no JSON view of them is made."""

    def __init__(self, values: list[Any], seconds: float) -> None:
        self.values = values
        self.seconds = seconds

    def __repr__(self) -> str:
        return f"<{len(self.values)} results>"


def run_chunk(
    fn: Callable[[Any], Any], items: list[Any], first: int, run: str, in_place: bool
) -> Results:
    """Call `fn` on each item. `first` is the index of the first item in the whole map.

    `run` is unused here. It only makes this chunk's pickle differ from any other's.
    """
    values, began, folder = [], time.perf_counter(), os.getcwd()
    try:
        for item in items:
            values.append(call_and_await(fn, item))
    except Exception as error:
        with contextlib.suppress(Exception):
            _keep_partial_results(values, folder, in_place)
        error.add_note(f"It was raised by the item at index {first + len(values)} of the map.")
        raise
    return Results(values, time.perf_counter() - began)


def run_calls(calls: Callable[[], list[Any]], run: str) -> Results:
    """Run one of joblib's batches. `run` is as in `run_chunk`."""
    began = time.perf_counter()
    return Results(calls(), time.perf_counter() - began)


def _keep_partial_results(values: list[Any], folder: str, in_place: bool) -> None:
    from tasks_pkg.model.values.pickling import Pickler

    pickled = io.BytesIO()
    Pickler(pickled).dump(values)
    path = f"{folder}/{BEFORE_THE_ERROR.format(current_job().id)}"
    with open(path, "wb") as file:
        file.write(pickled.getbuffer())
    if in_place:  # Nothing collects the files of such a job, and the folder is the user's own.
        current_job().save(path)
        os.remove(path)
