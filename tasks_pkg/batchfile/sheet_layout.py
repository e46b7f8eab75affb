"""Finds a sheet's delimiter, its header and its rows, below any title."""

import contextlib
import csv
import itertools
import operator
import re
from collections.abc import Iterator
from typing import NamedTuple

from tasks_pkg.batchfile.size import refuse_too_many
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.documents import Malformed

_DELIMITERS = "\t;,|"
_DECLARED_DELIMITER = re.compile(r'(?i)"?sep=(.)"?.*\n')
"""Excel reads and writes this first line."""
_COLUMN_NAME = re.compile(r"[^\W\d][\w./-]*")
_COMMENT = re.compile(r"#(\s|$)")
_BLANKS = " \t\xa0\ufeff\u200b"
_LINES_TO_SEARCH = 60


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]


class Sheet(NamedTuple):
    delimiter: str
    header: Row
    rows: list[Row]
    """The rows below the header, without empty ones, comments and repeats of the header."""


def find_layout(text: str) -> Sheet:
    candidates = _DELIMITERS
    if declared := _DECLARED_DELIMITER.match(text):
        candidates = declared[1]
        text = "\n" + text[declared.end() :]  # The lines keep their numbers.
    delimiter = _best_delimiter(text, candidates)
    rows = _split(text, delimiter, strict=True)
    top = list(itertools.islice(rows, _LINES_TO_SEARCH))
    position = _find_header(top) or 0
    header = top[position]
    if text.count("\n") > limits.BATCH_JOBS:
        refuse_too_many(_certain_data(text, delimiter, header))
    below = [*top[position + 1 :], *rows]

    names = [name.lower() for name in header.filled]
    if duplicate := next((name for name in names if names.count(name) > 1), None):
        raise Malformed(f"the column {duplicate!r} is there twice. Keep one.", header.line)
    if len(names) == 1:
        _refuse_possible_title(header, below)
        # One column shows no delimiter, so a comma in a cell may separate two cells or two digits.
        delimiter = ","
    return Sheet(delimiter, header, [row for row in below if row.cells != header.cells])


def _best_delimiter(text: str, candidates: str) -> str:
    """Return the delimiter that gives the widest header, and of those the earliest."""
    sample = "\n".join(text.split("\n", _LINES_TO_SEARCH)[:_LINES_TO_SEARCH])
    ranks = {}
    for delimiter in candidates:
        rows = list(_split(sample, delimiter, strict=False))
        if (position := _find_header(rows)) is not None:
            header = rows[position]
            ranks[delimiter] = (len(header.filled), -header.line)
    if not ranks:
        raise Malformed("no row of column names was found. Start with one, such as lr,depth.", 1)
    return max(ranks, key=ranks.__getitem__)


def _split(text: str, delimiter: str, *, strict: bool) -> Iterator[Row]:
    """Yield the rows that are neither empty nor comments. Unless `strict`, stop at an error."""
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for raw_cells in reader:
            cells = [cell.strip(_BLANKS) for cell in raw_cells]
            runs_to_the_end = cells and "\n" in cells[-1] and text.endswith(cells[-1])
            if strict and runs_to_the_end:
                raise Malformed("a quote is opened and never closed.", line)
            if any(cells) and not _COMMENT.match(cells[0]):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise Malformed(f"{error}.", line) from None


def _certain_data(text: str, delimiter: str, header: Row) -> Iterator[str]:
    """Yield each row that is certainly data, as one text, several times faster than `_split`."""
    first_name, last_name = header.filled[0], header.filled[-1]
    lines = itertools.islice(_lines(text), header.line, None)
    with contextlib.suppress(csv.Error):  # `_split` names its line.
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            row = "".join(cells).strip(_BLANKS)
            may_be_header = row.startswith(first_name) and row.endswith(last_name)
            if row and row[0] != "#" and not may_be_header:
                yield row


def _lines(text: str) -> Iterator[str]:
    """Return the lines one at a time. A StringIO would hold four bytes for each character."""
    return map(operator.itemgetter(0), re.finditer(r".*\n|.+", text))


def _find_header(rows: list[Row]) -> int | None:
    """Return the position of the first row of names that is not a title and has no data above."""
    of_names = [
        position
        for position, row in enumerate(rows)
        if all(map(_COLUMN_NAME.fullmatch, row.filled))
    ]
    # A title fills one cell, so only a sheet of one column has a header as narrow as that.
    wide = [position for position in of_names if len(rows[position].filled) > 1]
    position = next(iter(wide or of_names), None)
    if position is None or any(map(_looks_like_data, rows[:position])):
        return None
    return position


def _looks_like_data(row: Row) -> bool:
    cells = row.filled
    return len(cells) > 1 and all(re.fullmatch(r"[-+.,\deE]+|\w+", cell) for cell in cells)


def _refuse_possible_title(header: Row, rows: list[Row]) -> None:
    """Refuse a single column whose header may be a title, with the real header below it."""
    if len(rows) < 2:
        return
    first, *rest = (row.filled[0] for row in rows)
    is_set_apart = rows[0].line > header.line + 1
    rest_are_values = not any(map(_COLUMN_NAME.fullmatch, rest))
    if _COLUMN_NAME.fullmatch(first) and (is_set_apart or rest_are_values):
        raise Malformed(
            f"either {header.filled[0]!r} or {first!r} could name the column. "
            "Remove the title, or put the first value in single quotes.",
            header.line,
        )
