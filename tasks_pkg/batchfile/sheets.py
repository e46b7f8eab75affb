"""CSV and TSV as people and spreadsheets save them, with a point to a row."""

import csv
import io
import re
from typing import Any, NamedTuple

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.values.literals import Malformed, Place, parse_scalar, parse_value

_DELIMITERS = "\t;,|"
_NAME = re.compile(r"[^\W\d][\w./-]*")
_COMMA_DECIMAL = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}([. ']\d{3})+),\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ]\d{3})+([.,]\d+)?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_POINT_DECIMAL = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|(REF|VALUE|NUM|DIV/0|NULL)!|NAME\?)|#{3,}")
_BOOKKEEPERS_MINUS = re.compile(r"\(\d*[.,]?\d+\)|\d*[.,]?\d+-")
_LOOK_ALIKES = str.maketrans(
    {"\u2212": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'"}
    | {chr(0xFEE0 + ord(sign)): sign for sign in "0123456789.+-"}
)


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_sheet(text: str) -> tuple[Any, dict[Place, int]]:
    """The rows as a document's `points`. An empty cell leaves its parameter out."""
    delimiter, header, rows = _layout(text)
    decimal = _decimal_mark(delimiter, rows)
    _refuse_units(rows)
    points: list[dict[str, Any]] = []
    lines: dict[Place, int] = {(): header.line}
    for row in rows:
        _check_shape(header, row, delimiter)
        point: dict[str, Any] = {}
        for name, cell in zip(header.cells, row.cells, strict=False):
            if cell:
                group, dot, item = name.partition(".")
                is_label = name.lower() in (
                    "name",
                    "options.name",
                    "options.queue",
                    "options.version",
                )
                value = cell if is_label else _value(cell, decimal, name, row.line)
                if dot and group.lower() in ("options", "params"):
                    point.setdefault(group.lower(), {})[item] = value
                else:
                    point[name] = value
        lines["points", len(points)] = row.line
        points.append(point)
    return {"points": points}, lines


def _layout(text: str) -> tuple[str, _Row, list[_Row]]:
    """The header is the first row made of names that is as wide as what follows it."""
    declared = re.match(r'(?i)"?sep=(.)"?.*\n', text)
    text = "\n" + text[declared.end() :] if declared else text
    sample = "\n".join(text.split("\n", 60)[:60])
    widths = {}
    for delimiter in declared[1] if declared else _DELIMITERS:
        rows = _split(sample, delimiter, strict=False)
        if (at := _find_header(rows)) is not None:
            widths[delimiter] = (len(_filled(rows[at])), -rows[at].line)
    if not widths:
        raise Malformed(1, "no row of column names was found. Start with one, such as lr,depth.")
    delimiter = max(widths, key=widths.__getitem__)
    rows = _split(text, delimiter, strict=True)
    at = _find_header(rows[:60]) or 0
    header, names = rows[at], [name.lower() for name in _filled(rows[at])]
    if doubled := next((name for name in names if names.count(name) > 1), None):
        raise Malformed(header.line, f"the column {doubled!r} is there twice. Keep one.")
    if len(names) == 1:
        _refuse_uncertain_title(header, rows[at + 1 :])
        # With no delimiter to go by, a comma in a cell may part two cells or two digits.
        delimiter = ","
    return delimiter, header, [row for row in rows[at + 1 :] if row.cells != header.cells]


def _split(text: str, delimiter: str, *, strict: bool) -> list[_Row]:
    """The rows that are neither empty nor comments."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            cells = [cell.strip(" \t\xa0\ufeff\u200b") for cell in cells]
            if strict and text.endswith(cells[-1] if cells and "\n" in cells[-1] else "\0"):
                raise Malformed(line, "a quote is opened and never closed.")
            if any(cells) and not re.match(r"#(\s|$)", cells[0]):
                rows.append(_Row(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise Malformed(line, f"{error}.") from None
    return rows


def _filled(row: _Row) -> list[str]:
    return list(filter(None, row.cells))


def _find_header(rows: list[_Row]) -> int | None:
    named = [at for at, row in enumerate(rows) if all(map(_NAME.fullmatch, _filled(row)))]
    # A title fills one cell, so only a sheet of one column has a header as narrow as that.
    for at in named:
        if any(len(_filled(row)) > 1 and _looks_like_data(row) for row in rows[:at]):
            return None
        if len(_filled(rows[at])) > 1 or not any(len(_filled(rows[later])) > 1 for later in named):
            return at
    return None


def _looks_like_data(row: _Row) -> bool:
    return all(re.fullmatch(r"[-+.,\deE]+|\w+", cell) for cell in _filled(row))


def _refuse_uncertain_title(header: _Row, rows: list[_Row]) -> None:
    first, *rest = [_filled(row)[0] for row in rows] or [""]
    apart = bool(rows) and rows[0].line > header.line + 1
    numbers = bool(rest) and not any(map(_NAME.fullmatch, rest))
    if _NAME.fullmatch(first) and rest and (apart or numbers):
        raise Malformed(
            header.line,
            f"either {_filled(header)[0]!r} or {first!r} could name the column. "
            "Remove the title, or put the first value in single quotes.",
        )


def _refuse_units(rows: list[_Row]) -> None:
    """A first row with no number at all, and with text above two columns of numbers."""
    if len(rows) > 1 and not any(re.search(r"\d", cell) for cell in rows[0].cells):
        columns = zip(*(row.cells for row in rows), strict=False)
        odd = [
            first
            for first, *rest in columns
            if first
            and first[0] != "'"
            and parse_scalar(first) == first
            and all(re.match(r"[-+.]*\d", x) for x in rest)
        ]
        if len(odd) > 1:
            raise Malformed(
                rows[0].line, "this looks like a row of units. Remove it, or put its text in ' '."
            )


def _check_shape(header: _Row, row: _Row, delimiter: str) -> None:
    for at, cell in enumerate(row.cells):
        if cell and not (at < len(header.cells) and header.cells[at]):
            mend = "Write decimals with a point, and quote" if delimiter == "," else "Quote"
            raise Malformed(
                row.line,
                f"{cell!r:.40} is in a column with no name. "
                f"{mend} a cell that holds {delimiter!r}.",
            )
    if any(header.cells[len(row.cells) :]):
        raise Malformed(
            row.line,
            f"the row has {len(row.cells)} of {len(header.cells)} cells. Leave a cell empty to "
            "omit it, or start a remark with '# '.",
        )
    if re.fullmatch(r"(?i)(grand |sub)?total:?|sum", _filled(row)[0]):
        raise Malformed(row.line, "this looks like a total. Remove it, or put it in single quotes.")


def _decimal_mark(delimiter: str, rows: list[_Row]) -> str | None:
    """The mark that the sheet's unmistakable numbers use; None if that does not settle it."""
    cells = {cell.translate(_LOOK_ALIKES) for row in rows for cell in row.cells}
    sure = [cell for cell in cells if not _EITHER.fullmatch(cell)]
    commas, points = (any(map(each.fullmatch, sure)) for each in (_COMMA_DECIMAL, _POINT_DECIMAL))
    if delimiter == "," or (points and not commas):
        return "."
    if commas:
        return ","
    return None if delimiter == ";" or any("," in cell for cell in cells - set(sure)) else "."


def _value(cell: str, decimal: str | None, column: str, line: int) -> Any:
    text = cell.translate(_LOOK_ALIKES)
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise Malformed(line, f"{column} holds the spreadsheet's error {cell}. Mend its formula.")
    if _BOOKKEEPERS_MINUS.fullmatch(text):
        raise Malformed(line, f"{column} is {cell}. Put a minus first, or put text in ' '.")
    if decimal == "," and _COMMA_DECIMAL.fullmatch(text):
        return float(re.sub(r"[. ']", "", text).replace(",", "."))
    is_plain = decimal == "." and _POINT_DECIMAL.fullmatch(text)
    if not is_plain and (_COMMA_DECIMAL.fullmatch(text) or _GROUPED.fullmatch(text)):
        raise Malformed(
            line,
            f"{column} is {cell}, which could be read in more than one way. Write numbers with no "
            "thousands separator and one kind of decimal mark, a list in [ ], or text in ' '.",
        )
    try:
        number = parse_value(text) if text[0] not in "[{\"'" else None
        return number if isinstance(number, int | float) else parse_value(cell)
    except InvalidInput as error:
        raise Malformed(line, f"{column}: {error}") from None
