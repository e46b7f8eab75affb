"""The jobs that make many small calls, for `Pool.map` and for joblib."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import Any

from tasks_pkg.runtime.current import current_job
from tasks_pkg.runtime.function import call_and_await

BEFORE_THE_ERROR = "before-the-error-of-{}.pickle"
"""A failed chunk's file of the results that it had so far."""


class Results:
    """A class of its own, so that no view of it in JSON is made."""

    def __init__(self, values: list[Any], seconds: float) -> None:
        self.values = values
        self.seconds = seconds

    def __repr__(self) -> str:
        return f"<{len(self.values)} results>"


def run_chunk(
    fn: Callable[[Any], Any], items: list[Any], first: int, run: str, in_place: bool
) -> Results:
    """`run` only keeps this chunk's pickle apart from any other's."""
    values, began, folder = [], time.perf_counter(), os.getcwd()
    try:
        for item in items:
            values.append(call_and_await(fn, item))
    except Exception as error:
        with contextlib.suppress(Exception):
            import cloudpickle

            data = cloudpickle.dumps(values)
            with open(
                path := f"{folder}/{BEFORE_THE_ERROR.format(current_job().id)}", "wb"
            ) as file:
                file.write(data)
            if in_place:
                current_job().save(path)
                os.remove(path)
        error.add_note(f"It was raised by the item at index {first + len(values)} of the map.")
        raise
    return Results(values, time.perf_counter() - began)


def run_calls(calls: Callable[[], list[Any]], run: str) -> Results:
    """One of joblib's batches."""
    began = time.perf_counter()
    return Results(calls(), time.perf_counter() - began)
