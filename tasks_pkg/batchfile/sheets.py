"""Reads CSV and TSV as people and spreadsheets save them, with a point in each row."""

import re
from collections.abc import Iterator
from typing import Any

from tasks_pkg.batchfile.sheet_cells import decimal_mark, parse_cell
from tasks_pkg.batchfile.sheet_layout import Row, Sheet, find_layout
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import OPTIONS
from tasks_pkg.model.values.documents import Document, Malformed, Place
from tasks_pkg.model.values.scalars import parse_scalar

_TEXT_COLUMNS = {"name", *(f"options.{name}" for name in OPTIONS if OPTIONS[name].is_text)}


def parse_sheet(text: str) -> Document:
    """Return the rows as a document's `points`. An empty cell leaves its parameter out."""
    sheet = find_layout(text)
    decimal = decimal_mark(sheet.delimiter, {cell for row in sheet.rows for cell in row.cells})
    _refuse_row_of_units(sheet.rows)
    points = []
    lines: dict[Place, int] = {(): sheet.header.line}
    for index, row in enumerate(sheet.rows):
        _check_shape(sheet, row)
        points.append(_point(sheet.header, row, decimal))
        lines["points", index] = row.line
    return Document({"points": points}, lines, tuple(_parameters(sheet.header)))


def _parameters(header: Row) -> Iterator[str]:
    """Yield the name of the parameter in each column that holds one."""
    for column in header.filled:
        group, dot, name = column.partition(".")
        if dot and group.lower() == "params":
            yield name
        elif column.lower() != "name" and group.lower() != "options":
            yield column


def _point(header: Row, row: Row, decimal: str | None) -> dict[str, Any]:
    point: dict[str, Any] = {}
    for column, cell in zip(header.cells, row.cells, strict=False):
        if not cell:
            continue
        is_quoted = re.fullmatch(r"'[^']*'", cell)
        if column.lower() in _TEXT_COLUMNS and not is_quoted:
            value = cell
        else:
            try:
                value = parse_cell(column, cell, decimal)
            except InvalidInput as error:
                raise Malformed(str(error), row.line) from None
        group, dot, name = column.partition(".")
        if dot and group.lower() in ("options", "params"):
            point.setdefault(group.lower(), {})[name] = value
        else:
            point[column] = value
    return point


def _refuse_row_of_units(rows: list[Row]) -> None:
    """Refuse a first row that has no digit, and has text above two columns of numbers."""
    if len(rows) < 2 or any(re.search(r"\d", cell) for cell in rows[0].cells):
        return
    columns = zip(*(row.cells for row in rows), strict=False)
    units = [
        first
        for first, *rest in columns
        if _is_unquoted_text(first) and all(re.match(r"[-+.]*\d", cell) for cell in rest)
    ]
    if len(units) > 1:
        cause = "this looks like a row of units. Remove it, or put its text in ' '."
        raise Malformed(cause, rows[0].line)


def _is_unquoted_text(cell: str) -> bool:
    return bool(cell) and not cell.startswith("'") and parse_scalar(cell) == cell


def _check_shape(sheet: Sheet, row: Row) -> None:
    """Refuse a row that does not line up with the header, or that is a spreadsheet's total."""
    columns = sheet.header.cells
    for index, cell in enumerate(row.cells):
        if cell and not (index < len(columns) and columns[index]):
            fix = "Write decimals with a point, and quote" if sheet.delimiter == "," else "Quote"
            raise Malformed(
                f"{cell!r:.40} is in a column with no name. "
                f"{fix} a cell that holds {sheet.delimiter!r}.",
                row.line,
            )
    if any(columns[len(row.cells) :]):
        raise Malformed(
            f"the row has {len(row.cells)} of {len(columns)} cells. Leave a cell empty to "
            "omit it, or start a remark with '# '.",
            row.line,
        )
    if re.fullmatch(r"(?i)(grand |sub)?total:?|sum", row.filled[0]):
        raise Malformed("this looks like a total. Remove it, or put it in single quotes.", row.line)
