"""The points of a batch: each job's parameters, and the options that it has of its own."""

import itertools
import math
import random
from collections.abc import Iterable, Mapping, Sized
from typing import Any, NamedTuple, Unpack

from msgspec import structs

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.handles import ResultRef
from tasks_pkg.model.options import OPTIONS, OptionKeywords, Options, named, parsers
from tasks_pkg.model.options.rules import Override
from tasks_pkg.model.sweeps.distributions import Distribution
from tasks_pkg.model.values import limits


class Point:
    """One job's parameters, with options that override the batch's.

    For example: `Point({"lr": 1}, name="bold")`.
    """

    def __init__(self, params: Mapping[str, Any], **options: Unpack[OptionKeywords]) -> None:
        self.params = named(params, "A point")
        self.options: dict[str, Any] = dict(options)
        if options:
            Options().updated(options)
        for name in options:
            if OPTIONS[name].in_point is Override.REFUSED:
                raise InvalidInput(f"{name} is for the whole batch. Set it there.")

    def over(self, batch: Options) -> Options:
        """Return the batch's options, with this point's own applied to them."""
        if not self.options:
            return batch
        own = batch.updated(self.options)
        merged = {
            name: getattr(batch, name) | getattr(own, name)
            for name in self.options
            if OPTIONS[name].in_point is Override.MERGES
        }
        return structs.replace(own, cache=own.cache or batch.cache, **merged)

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"Point({self.params}{options})"


class PointTable(list[Point]):
    """The rows of a table, as points that leave out their empty cells."""

    def __init__(self, points: Iterable[Point], columns: Iterable[str] = ()) -> None:
        super().__init__(points)
        self.columns = tuple(columns)
        """The names of its parameters, including any that is empty in every row."""


def as_table(points: Any) -> PointTable:
    """Return a command's points. A DataFrame's missing values count as empty cells."""
    if isinstance(points, PointTable):
        return points
    if not (hasattr(points, "isna") and hasattr(points, "columns")):
        return PointTable(check_points(points))
    rows = zip(points.to_dict("records"), points.isna().to_dict("records"), strict=True)
    filled = ({name: row[name] for name in row if not is_empty[name]} for row, is_empty in rows)
    return PointTable(check_points(filled), map(str, points.columns))


def check_points(points: Any) -> list[Point]:
    """Return the points of a list of dicts or `Point`s, or of a DataFrame's rows."""
    if isinstance(points, Mapping | str) or not isinstance(points, Iterable):
        raise InvalidInput(f"The points are a {type(points).__name__}. Give a list of dicts.")
    if hasattr(points, "to_dict"):
        points = points.to_dict("records")
    given = list(itertools.islice(points, limits.BATCH_JOBS + 1))
    if not given:
        raise InvalidInput("The batch has no points. Give at least one.")
    if len(given) > limits.BATCH_JOBS:
        raise _too_many_points(f"more than {limits.BATCH_JOBS:,}")
    checked = [point if isinstance(point, Point) else Point(point) for point in given]
    names: set[str] = set()
    for point in checked:
        if (name := point.options.get("name")) in names:
            raise InvalidInput(f"Two points are named {name!r}. Names are unique in a batch.")
        if name is not None:
            names.add(name)
    return checked


def grid(axes: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return every combination of the axes' values, with the last axis changing fastest."""
    values = _checked_axes(axes)
    for name, axis in values.items():
        if isinstance(axis, Distribution):
            raise InvalidInput(
                f"{name} is a distribution, which has no list of values for a grid. "
                "Draw from it with --samples N, or in Python with random_points()."
            )
    if (size := math.prod(map(len, values.values()))) > limits.BATCH_JOBS:
        raise _too_many_points(f"{size:,}")
    return [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]


def random_points(axes: Mapping[str, Any], samples: int, seed: int = 0) -> list[dict[str, Any]]:
    """Draw the points of a random search. An axis is a list of values or a distribution.

    Each axis has a generator of its own. So more samples, or a change to another axis, leave its
    earlier draws as they were.
    """
    samples = parsers.integer(1, limits.BATCH_JOBS)(samples, "samples")
    seed = parsers.integer(0, 2**63 - 1)(seed, "seed")
    columns = {}
    for name, axis in _checked_axes(axes).items():
        # Of the generator's methods, only `random` is the same in every version of Python.
        generator = random.Random(f"{seed} {name}")
        columns[name] = [_value_at(axis, generator.random()) for _ in range(samples)]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class Sampling(NamedTuple):
    """Says whether a sweep is a random search or a grid."""

    samples: int | None = None
    seed: int = 0

    def points(self, axes: Mapping[str, Any]) -> list[dict[str, Any]]:
        return grid(axes) if self.samples is None else random_points(axes, self.samples, self.seed)


def check_axis(name: str, values: Sized) -> None:
    if not values:
        raise InvalidInput(
            f"The axis {name} is empty, so the sweep has no points. Give it a value."
        )


def _checked_axes(axes: Mapping[str, Any]) -> dict[str, Any]:
    """Return each axis as a distribution, or as a sequence that is not empty."""
    if not named(axes, "The sweep"):
        raise InvalidInput("A sweep needs at least one axis, as in lr=[0.01, 0.1].")
    checked = {name: _values_of(axis) for name, axis in axes.items()}
    for name, axis in checked.items():
        if not isinstance(axis, Distribution):
            check_axis(name, axis)
    return checked


def _value_at(axis: Any, fraction: float) -> Any:
    if isinstance(axis, Distribution):
        return axis.quantile(fraction)
    return axis[int(fraction * len(axis))]


def _values_of(axis: Any) -> Any:
    """Return an axis as a distribution or a sequence. Text, a dict or a job counts as one value."""
    if isinstance(axis, Distribution):
        return axis
    if isinstance(axis, str | bytes | Mapping | ResultRef) or not hasattr(axis, "__iter__"):
        return [axis]
    if isinstance(axis, set | frozenset):
        return sorted(axis, key=repr)
    if getattr(axis, "ndim", None) in (0, 1):
        return axis.tolist() if axis.ndim else [axis.item()]
    if isinstance(axis, range):
        return axis
    return list(itertools.islice(axis, limits.BATCH_JOBS + 1))


def _too_many_points(count: str) -> InvalidInput:
    return InvalidInput(
        f"That is {count} points, and a batch may have {limits.BATCH_JOBS:,}. Take a sample."
    )
