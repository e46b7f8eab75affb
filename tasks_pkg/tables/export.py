"""Builds a batch's table with one row for each job, and filters, sorts and writes it as CSV."""

import csv
import json
import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TextIO

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.handles import RESULT_OF
from tasks_pkg.model.options import check_choice
from tasks_pkg.model.record import Record
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.literals import parse_value
from tasks_pkg.model.values.text import printable
from tasks_pkg.model.values.units import parse_duration

Row = dict[str, Any]

_FIXED_COLUMNS = ("id", "name", "status", "time", "worker", "cached")
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(rf"\s*([^<>=!]+?)\s*({'|'.join(_COMPARISONS)})\s*([^<>=]*?)\s*")
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
"""Matches before a formula: at the start, or after what may start a new cell in some locale."""


def varied_by(records: Sequence[Record]) -> list[dict[str, Any]]:
    """Return each job's parameters, with those values of its configs that differ between jobs.

    A value in a dict gets a dotted name, such as "cfg.lr".
    """
    configs = [_flatten(record.spec.options.configs, "configs.") for record in records]
    constant = _constant_names(configs)
    varied = []
    for record, config in zip(records, configs, strict=True):
        differing = {name: value for name, value in config.items() if name not in constant}
        varied.append(_flatten(record.spec.params, "") | differing)
    return varied


def rows_of(records: Sequence[Record]) -> list[Row]:
    """Return a row for each job. Every row has every column, with None for a missing value.

    A parameter or a metric whose name is already taken gets the prefix "params." or "metrics.".
    """
    varied = varied_by(records)
    params = dict.fromkeys(name for values in varied for name in values)
    metrics = dict.fromkeys(name for record in records for name in record.curves)
    param_columns = _column_names(params, "params.", taken={*_FIXED_COLUMNS})
    metric_columns = _column_names(metrics, "metrics.", taken={*_FIXED_COLUMNS, *params})
    rows = []
    for record, values in zip(records, varied, strict=True):
        row: Row = {"id": record.state.id, "name": record.state.name}
        for name, column in param_columns.items():
            row[column] = values.get(name)
        row["status"] = str(record.state.status)
        for name, column in metric_columns.items():
            row[column] = record.curves[name].last if name in record.curves else None
        row["time"] = record.elapsed
        row["worker"] = record.worker
        row["cached"] = record.state.source is not None
        rows.append(row)
    return rows


def arrange(
    rows: list[Row], sort: str | None, descending: bool, where: str | Iterable[str]
) -> list[Row]:
    """Return the rows that meet every condition in `where`, sorted by the column `sort`.

    A "-" before the column's name means descending. Rows that have no value in that column go
    last, in either direction.
    """
    columns = list(rows[0]) if rows else []
    matching = _filter(rows, where)
    if sort is None:
        return matching
    if sort not in columns and sort.startswith("-"):
        sort, descending = sort[1:], True
    column = _check_column(sort, columns)
    present = [row for row in matching if not _is_missing(row[column])]
    missing = [row for row in matching if _is_missing(row[column])]
    present.sort(key=lambda row: _sort_key(row[column]), reverse=descending)
    return present + missing


def write_csv(rows: Sequence[Row], columns: Sequence[str], file: TextIO) -> None:
    """Write a header and these columns of the rows, in a form that is safe for a spreadsheet."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_csv_cell, columns))
    for row in rows:
        writer.writerow([_csv_cell(row[column]) for column in columns])


def _flatten(values: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Return nested dicts as one dict with dotted names. A reference to a result stays whole."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, dict) and value and RESULT_OF not in value:
            flat |= _flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def _constant_names(configs: Sequence[dict[str, Any]]) -> set[str]:
    """Return the names that have the same value in all of these dicts."""
    if not configs:
        return set()
    return {
        name
        for name, value in configs[0].items()
        if all(name in config and config[name] == value for config in configs)
    }


def _column_names(names: Iterable[str], prefix: str, taken: set[str]) -> dict[str, str]:
    """Return the column for each name, which has the prefix if the name is taken."""
    return {name: prefix + name if name in taken else name for name in names}


def _csv_cell(value: Any) -> Any:
    """Return a value as it is written to CSV.

    Control codes become text, because the file may be shown in a terminal. Text that then starts
    like a formula gets a quote before it, because a spreadsheet would run it.
    """
    if isinstance(value, bool | list | dict):
        text = json.dumps(value, ensure_ascii=False)
        return text if text == printable(text) else json.dumps(value)
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", printable(value))
    return value


def _check_column(name: str, columns: Sequence[str]) -> str:
    if name not in columns:
        raise InvalidInput(f"The table has no column {name!r}. {suggest(name, columns)}")
    return name


def _filter(rows: list[Row], where: str | Iterable[str]) -> list[Row]:
    """Return the rows that meet a condition, or all of several."""
    if not rows:
        return []
    conditions = where if isinstance(where, list | tuple | set) else [where]
    tests = [_parse_condition(condition, rows) for condition in conditions]
    return [row for row in rows if all(test(row) for test in tests)]


def _parse_condition(condition: object, rows: list[Row]) -> Callable[[Row], bool]:
    """Return a function that tests a row against a condition such as "acc>0.9".

    A row fails the test if its value cannot be compared.
    """
    match = _CONDITION.fullmatch(condition) if isinstance(condition, str) else None
    if match is None:
        raise InvalidInput(
            f"{condition!r} is not a condition. Write one like acc>0.9 or lr=0.1, and give "
            "several conditions separately."
        )
    name, symbol, text = match.groups()
    column = _check_column(name, list(rows[0]))
    compare = _COMPARISONS[symbol]
    operand = _parse_operand(column, text, [row[column] for row in rows])

    def test(row: Row) -> bool:
        try:
            return bool(compare(row[column], operand))
        except TypeError:
            return False

    return test


def _parse_operand(column: str, text: str, values: list[Any]) -> Any:
    """Return the right side of a condition as the type of the column's values.

    It may be written as the table shows it, such as "yes" for True or "2m" for a time.
    """
    operand = parse_value(text)
    if column == "status":
        return check_choice(Status, text, "status")
    if column == "time":
        return parse_duration(text, "time")
    types = {type(value) for value in values if value is not None}
    if types == {bool}:
        operand = {"yes": True, "no": False}.get(text.lower(), operand)
    if types == {str} and not isinstance(operand, str | None):
        return text
    if types and types <= {int, float, bool} and isinstance(operand, str):
        raise InvalidInput(f"{column} holds no text, so it cannot be compared with {text!r}.")
    return operand


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _sort_key(value: Any) -> tuple[int, Any]:
    """Return a key that sorts numbers first, then text, and then everything else by its JSON."""
    if isinstance(value, int | float):
        return 0, value
    if isinstance(value, str):
        return 1, value
    return 2, json.dumps(value)
