"""Reads the notes that our hooks in a job's loggers leave. `jobyard_loggers` writes them."""

import contextlib
import json
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workers.log_formats.scalars import Scalar

CALLBACK = "callback"
"""This is the kind of logger whose scalars come in notes."""


class Note(NamedTuple):
    """Names a new event file, or holds what a trainer has logged."""

    event_file: str = ""
    run: str = ""
    """It tells the trainers of one job apart, as a folder does event files."""
    scalars: Sequence[Scalar] = ()


class NotesReader:
    """Follows the file of notes, which most jobs never make."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._offset = 0

    def read(self) -> Iterator[Note]:
        """Yield the whole notes that no earlier call has yielded."""
        with contextlib.suppress(OSError), open(self.path, "rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                with contextlib.suppress(ValueError):  # A full disk may have cut a note short.
                    yield _decode(line)


def _decode(line: bytes) -> Note:
    note = json.loads(line)
    if "event_file" in note:
        return Note(event_file=note["event_file"])
    step = float(note["step"])
    values = note["values"] if math.isfinite(step) else {}
    return Note(run=note["run"], scalars=[Scalar(tag, step, values[tag]) for tag in values])
