"""From a parsed file to a command, options and points, blaming the line of whatever is wrong."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.options import Options, named
from tasks_pkg.model.points import Point, check_points, grid
from tasks_pkg.model.targets.commands import Line, check_line
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.literals import Malformed, Place

_KEYS = ("command", "options", "grid", "points")
_OPTIONS = [
    name for name in Options.__struct_fields__ if name not in ("cache_key", "callbacks", "after")
]


class Plan(NamedTuple):
    command: Line | None
    options: dict[str, Any]
    points: list[Point]


def plan_of(document: Any, lines: dict[Place, int]) -> Plan:
    return _Reader(lines).plan(document)


class _Reader:
    def __init__(self, lines: dict[Place, int]) -> None:
        self._lines = lines

    @contextlib.contextmanager
    def _at(self, *place: str | int) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            nearest = (self._lines.get(place[:size]) for size in range(len(place), -1, -1))
            raise Malformed(next(filter(None, nearest), 1), str(error)) from None

    def plan(self, document: Any) -> Plan:
        self._check_depth(document, ())
        if isinstance(document, list):
            return Plan(None, {}, self._points(document, ()))
        with self._at():
            if not isinstance(document, dict):
                raise InvalidInput("it has no batch in it. Give a command, and a grid or points.")
        keys = self._known(document, [*_KEYS, *_OPTIONS], ())
        options = self._options(
            {key: document[key] for name, key in keys.items() if name in _OPTIONS}, ()
        )
        if "options" in keys:
            inner = self._options(document[keys["options"]], (keys["options"],))
            with self._at(keys["options"]):
                if doubled := options.keys() & inner.keys():
                    raise InvalidInput(f"{min(doubled)} is set both here and above. Keep one.")
            options |= inner
        command = None
        if "command" in keys:
            with self._at(keys["command"]):
                command = check_line(document[keys["command"]])
        with self._at(keys.get("points", "")):
            if ("grid" in keys) == ("points" in keys):
                raise InvalidInput("give either a grid or a list of points.")
        if "points" in keys:
            return Plan(command, options, self._points(document[keys["points"]], (keys["points"],)))
        return Plan(command, options, self._grid(document[keys["grid"]], keys["grid"]))

    def _check_depth(self, value: Any, place: Place) -> None:
        if len(place) > limits.NESTING:
            with self._at(*place):
                raise InvalidInput(f"values are nested more than {limits.NESTING} deep.")
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(item, dict | list):
                    self._check_depth(item, (*place, key))

    def _known(self, mapping: Mapping[str, Any], names: list[str], place: Place) -> dict[str, str]:
        """Each of our names that is there, with its spelling in the file."""
        found: dict[str, str] = {}
        for key in mapping:
            name = key.strip().lower().replace("-", "_").replace(" ", "_")
            with self._at(*place, key):
                if name == "after":
                    raise InvalidInput("after cannot be set in a file. Use the flag --after.")
                if name not in names:
                    raise InvalidInput(f"there is no key {key!r}. {suggest(name, names)}")
                if name in found:
                    raise InvalidInput(f"{key!r} is also given as {found[name]!r}. Keep one.")
            found[name] = key
        return found

    def _options(self, given: Any, place: Place) -> dict[str, Any]:
        with self._at(*place):
            given = named({} if given is None else given, "options")
        options = {}
        for name, key in self._known(given, _OPTIONS, place).items():
            value = given[key]
            options[name] = (
                str(value) if type(value) is int and name in ("name", "queue", "project") else value
            )
            with self._at(*place, key):
                Options().updated({name: options[name]})
        return options

    def _grid(self, axes: Any, key: str) -> list[Point]:
        with self._at(key):
            axes = named(axes, "The grid")
        for name, axis in axes.items():
            with self._at(key, name):
                if axis is None or (isinstance(axis, str) and "," in axis):
                    raise InvalidInput(f"{name} is no list. Write [a, b], or [value] for just one.")
                if axis == []:
                    grid({name: axis})
        with self._at(key):
            return check_points(grid(axes))

    def _points(self, given: Any, place: Place) -> list[Point]:
        with self._at(*place):
            if not isinstance(given, list):
                raise InvalidInput("points must be a list, with a mapping for each job.")
        points, names = [], set()
        for at, each in enumerate(given):
            with self._at(*place, at):
                points.append(point := self._point(named(each, "A point"), (*place, at)))
                if (name := point.options.get("name")) and name in names:
                    raise InvalidInput(f"another point is named {name!r}. Names must be unique.")
                names.add(name)
        with self._at(*place):
            return check_points(points)

    def _point(self, given: dict[str, Any], place: Place) -> Point:
        """`name`, `options` and `params` are ours. All other keys are parameters."""
        ours = {
            key: given.pop(key)
            for key in list(given)
            if key.lower() in ("name", "options", "params")
        }
        options: dict[str, Any] = {}
        for name, key in self._known(ours, ["name", "options", "params"], place).items():
            if name == "params":
                given |= named(ours[key], "params")
            else:
                options |= (
                    self._options({key: ours[key]}, place)
                    if name == "name"
                    else self._options(ours[key], (*place, key))
                )
        return Point(given, **options)
