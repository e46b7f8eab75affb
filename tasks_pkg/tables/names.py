"""Says what a name such as `lr`, `loss:min` or `owner` stands for in a job.

A name has a few places to look in, in a fixed order. The prefixes `params.`, `metrics.` and `job.`
reach what an earlier place would hide.
"""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from operator import attrgetter
from typing import Any, NamedTuple

from tasks_pkg.model.handles import RESULT_OF
from tasks_pkg.model.metrics import Curve
from tasks_pkg.model.record import JobState, Record

MISSING: Any = object()
"""This stands for a value that a job does not have. A parameter's own value may be None."""

STATE_FIELDS: dict[str, Callable[[JobState], Any]] = {
    **{name: attrgetter(name) for name in ("id", "name", "project", "queue", "owner", "created")},
    "status": lambda state: str(state.status),
    "cached": lambda state: state.source is not None,
    "tag": lambda state: list(state.tags),
    "note": attrgetter("note"),
}
RECORD_FIELDS: dict[str, Callable[[Record], Any]] = {
    "time": attrgetter("elapsed"),
    "worker": attrgetter("worker"),
}
TABLE_FIELDS = ("id", "name", "status", "time", "worker", "cached")
"""Every table has these, and they hide parameters and metrics. Those hide the other fields."""

_STATISTICS = ("last", "min", "max")


class Kind(Enum):
    """The parts of a job that have values by name."""

    FIELD = auto()
    PARAM = auto()
    CONFIG = auto()
    METRIC = auto()


class Place(NamedTuple):
    """Names one value of a job."""

    kind: Kind
    key: str
    statistic: str = "last"

    def in_record(self, record: Record) -> Any:
        """Return a job's value, or `MISSING`."""
        match self.kind:
            case Kind.FIELD if self.key in RECORD_FIELDS:
                return RECORD_FIELDS[self.key](record)
            case Kind.FIELD:
                return STATE_FIELDS[self.key](record.state)
            case Kind.PARAM:
                return nested_value(record.spec.params, self.key)
            case Kind.CONFIG:
                return nested_value(record.spec.options.configs, self.key)
        return self.in_curve(record.curves.get(self.key))

    def in_curve(self, curve: Curve | None) -> Any:
        return getattr(curve, self.statistic) if curve else MISSING


def places_of(name: str) -> list[Place]:
    """Return where to look for a name. The first place that has a value gives it."""
    if name in TABLE_FIELDS:
        return [Place(Kind.FIELD, name)]
    prefix, _, rest = name.partition(".")
    places = [Place(Kind.PARAM, name)]
    if prefix == "params":
        places.append(Place(Kind.PARAM, rest))
    if prefix == "configs":
        places.append(Place(Kind.CONFIG, rest))
    places += metric_places_of(name)
    if (field := name.removeprefix("job.")) in STATE_FIELDS or field in RECORD_FIELDS:
        places.append(Place(Kind.FIELD, field))
    return places


def metric_places_of(name: str) -> list[Place]:
    """Return the metrics that a name may mean: `loss:min` is the lowest value of `loss`."""
    places = []
    for spelling in dict.fromkeys([name, name.removeprefix("metrics.")]):
        places.append(Place(Kind.METRIC, spelling))
        metric, _, statistic = spelling.rpartition(":")
        if metric and statistic in _STATISTICS:
            places.append(Place(Kind.METRIC, metric, statistic))
    return places


def find_metric(name: str, known: Iterable[str]) -> Place | None:
    """Return which of these metrics a name means, and which of its values."""
    return next((place for place in metric_places_of(name) if place.key in known), None)


def metric_value(record: Record, name: str) -> float | None:
    place = find_metric(name, record.curves)
    return place.in_record(record) if place else None


def known_names(records: Iterable[Record], like: str = "") -> set[str]:
    """Return what a mistyped name may have meant. With a colon, it may have meant an extreme."""
    names = {*STATE_FIELDS, *RECORD_FIELDS}
    for record in records:
        names.update(flatten(record.spec.params), flatten(record.spec.options.configs, "configs."))
        names.update(spellings_of(record.curves, like))
    return names


def spellings_of(metrics: Iterable[str], like: str) -> list[str]:
    suffixes = ["", *(f":{statistic}" for statistic in _STATISTICS if ":" in like)]
    return [metric + suffix for metric in metrics for suffix in suffixes]


def nested_value(values: Mapping[str, Any], name: str) -> Any:
    """Return the value of a plain name or a dotted one, or `MISSING`."""
    if name in values or "." not in name:
        return values.get(name, MISSING)
    for key, inner in values.items():
        if isinstance(inner, dict) and name.startswith(f"{key}."):
            found = nested_value(inner, name[len(key) + 1 :])
            if found is not MISSING:
                return found
    return MISSING


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested dicts as one dict with dotted names. A reference to a result stays whole."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, dict) and value and RESULT_OF not in value:
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat
