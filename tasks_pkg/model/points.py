"""The points of a batch: each job's parameters, and what it has of its own."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import structs

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.handles import ResultRef
from tasks_pkg.model.options import Options, named
from tasks_pkg.model.values import limits

OF_THE_BATCH = ("max_parallel", "shuffle", "callbacks", "in_place", "inputs")


class Point:
    """Parameters, with options that go over the batch's: `Point({"lr": 1}, name="bold")`."""

    def __init__(self, params: Mapping[str, Any], **options: Any) -> None:
        self.params = named(params, "A point")
        self.options = options
        if options:
            Options().updated(options)
        for name in options:
            if name in OF_THE_BATCH:
                raise InvalidInput(f"{name} is one for the whole batch. Set it there.")

    def over(self, batch: Options) -> Options:
        """Its own options over the batch's. `env`, `configs` and `metrics` go over them by name."""
        if not self.options:
            return batch
        own = batch.updated(self.options)
        merged = {
            name: getattr(batch, name) | getattr(own, name)
            for name in ("env", "configs", "metrics")
        }
        return structs.replace(own, cache=own.cache or batch.cache, **merged)

    def __repr__(self) -> str:
        return f"Point({self.params}{''.join(f', {k}={v!r}' for k, v in self.options.items())})"


def check_points(points: Any) -> list[Point]:
    if isinstance(points, Mapping | str) or not isinstance(points, Iterable):
        raise InvalidInput(f"The points are a {type(points).__name__}. Give a list of dicts.")
    if hasattr(points, "to_dict"):
        points = points.to_dict("records")
    given = list(itertools.islice(points, limits.BATCH_JOBS + 1))
    _check_count(
        len(given), "more than " * (len(given) > limits.BATCH_JOBS) + f"{limits.BATCH_JOBS:,}"
    )
    checked = [each if isinstance(each, Point) else Point(each) for each in given]
    names: set[str] = set()
    for point in checked:
        if (name := point.options.get("name")) in names:
            raise InvalidInput(f"Two points are named {name!r}. Names are unique in a batch.")
        if name is not None:
            names.add(name)
    return checked


def grid(axes: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every combination, the last axis changing fastest. What is no list is one value."""
    if not axes:
        raise InvalidInput("A sweep needs at least one axis, as in lr=[0.01, 0.1].")
    values = {name: _axis(name, axis) for name, axis in axes.items()}
    size = math.prod(map(len, values.values()))
    _check_count(size, f"{size:,}")
    return [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]


def _axis(name: str, axis: Any) -> Any:
    if isinstance(axis, str | bytes | Mapping | ResultRef) or not hasattr(axis, "__iter__"):
        return [axis]
    if isinstance(axis, set | frozenset):
        axis = sorted(axis, key=repr)
    elif getattr(axis, "ndim", None) in (0, 1):
        axis = axis.tolist() if axis.ndim else [axis.item()]
    elif not isinstance(axis, range):
        axis = list(itertools.islice(axis, limits.BATCH_JOBS + 1))
    if not axis:
        raise InvalidInput(
            f"The axis {name} is empty, so the sweep has no points. Give it a value."
        )
    return axis


def _check_count(count: int, shown: str) -> None:
    if count == 0:
        raise InvalidInput("The batch has no points. Give at least one.")
    if count > limits.BATCH_JOBS:
        raise InvalidInput(
            f"That is {shown} points, and a batch may have {limits.BATCH_JOBS:,}. Take a sample."
        )
