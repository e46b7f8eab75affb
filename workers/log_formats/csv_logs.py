"""Reads the scalars in the CSV logs of Lightning and Keras."""

import contextlib
import csv
import math
import os
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from tasks_pkg.model.values.units import MB
from workers.log_formats.scalars import Scalar

LIGHTNINGS_FILE = "metrics.csv"
_SUFFIXES = (".csv", ".tsv", ".log")
_KERAS_HEADER = re.compile(r"epoch([,;\t|])(.*\1)?loss(\1.*)?")
_LONGEST_LINE = 1 * MB


def may_be_csv_log(name: str) -> bool:
    return name.endswith(_SUFFIXES)


class _Layout(NamedTuple):
    """Says how to read the rows of a log."""

    delimiter: str
    columns: list[str]
    step_column: str

    def cells(self, line: bytes) -> dict[str, str]:
        """Return a row's cells that are not empty."""
        cells = zip(self.columns, _split(line, self.delimiter), strict=False)
        return {column: cell for column, cell in cells if cell}


class CsvReader:
    """Follows a CSV log, and gives nothing if the file turns out to be something else.

    Lightning writes the whole file again when it gains a column, and Keras starts it afresh for
    each fit. Only the first keeps the first row, which is how the two are told apart.
    """

    kind = "csv"
    problem: str | None = None

    def __init__(self, name: str) -> None:
        self._name = name
        self._start = b""
        """The header and the first row, as they were when `_offset` was reached."""
        self._first_row: dict[str, str] = {}
        self._offset = 0
        self._rows_before_offset = 0
        self._rows_yielded = 0

    def read(self, file: BinaryIO) -> Iterator[Scalar]:
        header, first_line = file.readline(_LONGEST_LINE), file.readline(_LONGEST_LINE)
        if not first_line.endswith(b"\n") or not (layout := self._layout(header)):
            return
        start = header + first_line
        if start != self._start or file.seek(0, 2) < self._offset:
            self._start, self._offset, self._rows_before_offset = start, len(header), 0
        if (first_row := layout.cells(first_line)) != self._first_row:
            self._first_row, self._rows_yielded = first_row, 0

        while lines := self._next_lines(file):
            for line in lines:
                self._offset += len(line)
                self._rows_before_offset += 1
                if self._rows_before_offset > self._rows_yielded:
                    self._rows_yielded += 1
                    yield from _scalars_in(layout.cells(line), layout.step_column)

    def _next_lines(self, file: BinaryIO) -> list[bytes]:
        """Return some whole lines from `_offset` on, unless the file has just been rewritten."""
        file.seek(self._offset)
        data = file.read(_LONGEST_LINE)
        if os.pread(file.fileno(), len(self._start), 0) != self._start:
            return []
        return [line + b"\n" for line in data.split(b"\n")[:-1]]

    def _layout(self, header: bytes) -> _Layout | None:
        if self._name == LIGHTNINGS_FILE and "step" in (columns := _split(header, ",")):
            return _Layout(",", columns, "step")
        if keras := _KERAS_HEADER.fullmatch(_text(header)):
            return _Layout(keras[1], _split(header, keras[1]), "epoch")
        return None


def _text(line: bytes) -> str:
    return line.decode("utf-8-sig", "replace").rstrip("\r\n")


def _split(line: bytes, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([_text(line)], delimiter=delimiter), [])
    except csv.Error:
        return []


def _scalars_in(cells: dict[str, str], step_column: str) -> Iterator[Scalar]:
    numbers = {}
    for column, cell in cells.items():
        with contextlib.suppress(ValueError):  # Keras writes NA for an epoch without validation.
            numbers[column] = float(cell)
    if math.isfinite(step := numbers.pop(step_column, math.nan)):
        yield from (Scalar(tag, step, value) for tag, value in numbers.items())
