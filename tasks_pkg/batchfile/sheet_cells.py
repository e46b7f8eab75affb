"""Reads a sheet's cells, whose numbers may be written in the style of any locale."""

import re
from collections.abc import Iterable
from typing import Any

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.values.literals import parse_value

_COMMA_DECIMAL = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}([. ']\d{3})+),\d+([eE][-+]?\d+)?")
_POINT_DECIMAL = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ]\d{3})+([.,]\d+)?")
_DECIMAL_OR_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|(REF|VALUE|NUM|DIV/0|NULL)!|NAME\?)|#{3,}")
_ACCOUNTING_NEGATIVE = re.compile(r"\(\d*[.,]?\d+\)|\d*[.,]?\d+-")
_FULL_WIDTH = {chr(0xFEE0 + ord(character)): character for character in "0123456789.+-"}
_TO_ASCII = str.maketrans({"\u2212": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'"} | _FULL_WIDTH)


def decimal_mark(delimiter: str, cells: Iterable[str]) -> str | None:
    """Return the decimal mark of a sheet's unambiguous numbers, or None if that is not certain."""
    texts = {cell.translate(_TO_ASCII) for cell in cells}
    ambiguous = set(filter(_DECIMAL_OR_GROUPED.fullmatch, texts))
    if delimiter == ",":
        return "."
    if any(map(_COMMA_DECIMAL.fullmatch, texts - ambiguous)):
        return ","
    if any(map(_POINT_DECIMAL.fullmatch, texts - ambiguous)):
        return "."
    # Spreadsheets use semicolons in the locales that have a decimal comma.
    if delimiter == ";" or any("," in text for text in ambiguous):
        return None
    return "."


def parse_cell(column: str, cell: str, decimal: str | None) -> Any:
    """Return a cell's value, and refuse one that could be read in two ways."""
    text = cell.translate(_TO_ASCII)
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise InvalidInput(f"{column} holds the spreadsheet's error {cell}. Fix its formula.")
    if _ACCOUNTING_NEGATIVE.fullmatch(text):
        raise InvalidInput(f"{column} is {cell}. Put a minus first, or put text in ' '.")
    if decimal == "," and _COMMA_DECIMAL.fullmatch(text):
        return float(re.sub(r"[. ']", "", text).replace(",", "."))
    is_plain_decimal = decimal == "." and _POINT_DECIMAL.fullmatch(text)
    if not is_plain_decimal and (_COMMA_DECIMAL.fullmatch(text) or _GROUPED.fullmatch(text)):
        raise InvalidInput(
            f"{column} is {cell}, which could be read in more than one way. Write numbers with no "
            "thousands separator and one kind of decimal mark, a list in [ ], or text in ' '."
        )
    try:
        # Only a number has its characters turned into ASCII. Text stays as it was typed.
        if text[0] not in "[{\"'" and isinstance(number := parse_value(text), int | float):
            return number
        return parse_value(cell)
    except InvalidInput as error:
        raise InvalidInput(f"{column}: {error}") from None
