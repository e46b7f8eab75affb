"""Lays out some jobs' values as the columns of a table with a row for each job."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.record import Record
from tasks_pkg.tables.names import (
    MISSING,
    TABLE_FIELDS,
    Kind,
    Place,
    flatten,
    known_names,
    places_of,
)


class Column(NamedTuple):
    """Holds a value for each row, which is None where there is none."""

    name: str
    values: list[Any]
    place: Place | None = None
    """Where a job has the value. A group's count or deviation has no place."""

    @property
    def kind(self) -> Kind | None:
        return self.place.kind if self.place else None

    @property
    def types(self) -> set[type]:
        return {type(value) for value in self.values if value is not None}

    @property
    def varies(self) -> bool:
        return len(set(map(json.dumps, self.values))) > 1

    def at(self, rows: Sequence[int]) -> "Column":
        return self._replace(values=[self.values[row] for row in rows])


class JobColumns:
    """Has the usual columns of some jobs, and makes any other that is asked for by name."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records
        points = varied_by(records)
        param_names = dict.fromkeys(name for point in points for name in point)
        metric_names = dict.fromkeys(name for record in records for name in record.curves)
        self.params = [
            Column(
                f"params.{name}" if name in TABLE_FIELDS else name,
                [point.get(name) for point in points],
                Place(Kind.PARAM, name),
            )
            for name in param_names
        ]
        """These include the values of configs that differ between the jobs."""
        self.metrics = [
            self._read(
                f"metrics.{name}" if name in TABLE_FIELDS or name in param_names else name,
                Place(Kind.METRIC, name),
            )
            for name in metric_names
        ]
        fields = {name: self._read(name, Place(Kind.FIELD, name)) for name in TABLE_FIELDS}
        self.usual = [
            *(fields["id"], fields["name"], *self.params, fields["status"], *self.metrics),
            *(fields["time"], fields["worker"], fields["cached"]),
        ]
        self._by_name = {column.name: column for column in self.usual}

    def find(self, name: str) -> Column | None:
        if name in self._by_name:
            return self._by_name[name]
        for place in places_of(name):
            if any(place.in_record(record) is not MISSING for record in self.records):
                return self._read(name, place)
        return None

    def get(self, name: str) -> Column:
        if column := self.find(name):
            return column
        raise no_such_column(name, {*self._by_name, *known_names(self.records, name)})

    def shown_for(self, name: str) -> list[Column]:
        return [self.get(name)]

    def _read(self, name: str, place: Place) -> Column:
        values = (place.in_record(record) for record in self.records)
        return Column(name, [None if value is MISSING else value for value in values], place)


def no_such_column(name: str, known: set[str]) -> InvalidInput:
    return InvalidInput(f"The table has no column {name!r}. {suggest(name, known)}")


def varied_by(records: Sequence[Record]) -> list[dict[str, Any]]:
    """Return each job's parameters, with those values of its configs that differ between jobs.

    A value in a dict gets a dotted name, such as "cfg.lr".
    """
    configs = [flatten(record.spec.options.configs, "configs.") for record in records]
    constant = constant_names(configs)
    varied = []
    for record, config in zip(records, configs, strict=True):
        differing = {name: value for name, value in config.items() if name not in constant}
        varied.append(flatten(record.spec.params) | differing)
    return varied


def constant_names(dicts: Sequence[dict[str, Any]]) -> set[str]:
    """Return the names that have the same value in all of these dicts."""
    if not dicts:
        return set()
    return {
        name
        for name, value in dicts[0].items()
        if all(name in other and other[name] == value for other in dicts)
    }
