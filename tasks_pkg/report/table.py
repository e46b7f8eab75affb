"""A batch as rows: made, filtered, sorted, and written as CSV."""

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


def varied_by(records: Sequence[Record]) -> list[dict[str, Any]]:
    """Each job's parameters, a dict's as "cfg.lr", with the parts of the configs that differ."""
    configs = [_flatten(record.spec.options.configs, "configs.") for record in records]
    same = {
        name
        for name in (configs or [{}])[0]
        if all(name in each and each[name] == configs[0][name] for each in configs)
    }
    return [
        _flatten(record.spec.params, "") | {name: each[name] for name in each if name not in same}
        for record, each in zip(records, configs, strict=True)
    ]


def _flatten(values: dict[str, Any], prefix: str) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        is_nested = isinstance(value, dict) and value and RESULT_OF not in value
        flat |= _flatten(value, f"{prefix}{name}.") if is_nested else {prefix + name: value}
    return flat


def rows_of(records: Sequence[Record]) -> list[Row]:
    """Every row has every column. A name that is taken gets "params." or "metrics." before it."""
    varied = varied_by(records)
    params = dict.fromkeys(name for each in varied for name in each)
    metrics = dict.fromkeys(name for record in records for name in record.curves)
    param_columns = {name: f"params.{name}" if name in _FIXED_COLUMNS else name for name in params}
    metric_columns = {
        name: f"metrics.{name}" if name in _FIXED_COLUMNS or name in params else name for name in metrics
    }
    return [
        {
            "id": record.state.id,
            "name": record.state.name,
            **{column: values.get(name) for name, column in param_columns.items()},
            "status": str(record.state.status),
            **{
                column: record.curves[name].last if name in record.curves else None
                for name, column in metric_columns.items()
            },
            "time": record.elapsed,
            "worker": record.worker,
            "cached": record.state.source is not None,
        }
        for record, values in zip(records, varied, strict=True)
    ]


def arrange(
    rows: list[Row], sort: str | None, descending: bool, where: str | Iterable[str]
) -> list[Row]:
    """Rows that lack the sorted value go last, in either direction."""
    columns = list(rows[0]) if rows else []
    conditions = where if isinstance(where, list | tuple | set) else [where]
    tests = [_parse_condition(condition, rows) for condition in conditions] if rows else []
    rows = [row for row in rows if all(test(row) for test in tests)]
    if sort is None:
        return rows
    if sort not in columns and sort.startswith("-"):
        sort, descending = sort[1:], True
    column = _check_column(sort, columns)
    present = [row for row in rows if not _is_missing(row[column])]
    present.sort(key=lambda row: _sort_key(row[column]), reverse=descending)
    return present + [row for row in rows if _is_missing(row[column])]


def write_csv(rows: Sequence[Row], columns: Sequence[str], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_csv_cell, columns))
    writer.writerows([_csv_cell(row[column]) for column in columns] for row in rows)


def _csv_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, so that gets a quote before it."""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str):
        # Also after a mark that another locale's spreadsheet takes to start a new cell.
        return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])", r"\1'", value)
    return value


def _check_column(name: str, columns: Sequence[str]) -> str:
    if name not in columns:
        raise InvalidInput(f"The table has no column {name!r}. {suggest(name, columns)}")
    return name


def _parse_condition(condition: object, rows: list[Row]) -> Callable[[Row], bool]:
    pattern = rf"\s*([^<>=!]+?)\s*({'|'.join(_COMPARISONS)})\s*([^<>=]*?)\s*"
    if not (match := re.fullmatch(pattern, condition) if isinstance(condition, str) else None):
        raise InvalidInput(
            f"{condition!r} is not a condition. Write one like acc>0.9 or lr=0.1, each on its own."
        )
    column, compare = _check_column(match[1], list(rows[0])), _COMPARISONS[match[2]]
    wanted = _parse_operand(column, match[3], [row[column] for row in rows])

    def test(row: Row) -> bool:
        try:
            return bool(compare(row[column], wanted))
        except TypeError:
            return False

    return test


def _parse_operand(column: str, text: str, values: list[Any]) -> Any:
    """The text as a value of the column's kind, which it may spell as the table does."""
    kinds, value = {type(each) for each in values} - {type(None)}, parse_value(text)
    if column == "status":
        return check_choice(Status, text, "status")
    if column == "time":
        return parse_duration(text, "time")
    if kinds == {bool}:
        value = {"yes": True, "no": False}.get(text.lower(), value)
    if kinds == {str} and not isinstance(value, str | None):
        return text
    if kinds and kinds <= {int, float, bool} and isinstance(value, str):
        raise InvalidInput(f"{column} holds no text, so it cannot be compared with {text!r}.")
    return value


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _sort_key(value: Any) -> tuple[int, Any]:
    if isinstance(value, int | float):
        return 0, value
    return (1, value) if isinstance(value, str) else (2, json.dumps(value))
