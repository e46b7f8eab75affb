"""Finds the command, the options and the points in a parsed batch file."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.options import OPTIONS, Options, named
from tasks_pkg.model.sweeps.points import Point, PointTable, check_axis, check_points, grid
from tasks_pkg.model.targets.commands import Line, check_line
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.documents import TOO_DEEP, Document, Place

_SECTIONS = ["command", "options", "grid", "points"]
_POINT_KEYS = ["name", "options", "params"]
_FILE_OPTIONS = [name for name, option in OPTIONS.items() if not option.holds_objects]


class BatchPlan(NamedTuple):
    """What a batch file asks for."""

    command: Line | None
    options: dict[str, Any]
    points: list[Point]


def plan_of(document: Document) -> BatchPlan:
    return _Reader(document).plan()


class _Reader:
    """Checks a document, and gives each error the place of the value that caused it."""

    def __init__(self, document: Document) -> None:
        self._document = document

    def plan(self) -> BatchPlan:
        root = self._document.value
        self._check_depth(root, ())
        if isinstance(root, list):
            return BatchPlan(None, {}, self._points(root, ()))
        if not isinstance(root, dict):
            cause = "it has no batch in it. Give a command, and a grid or points."
            raise self._document.error_at((), cause)

        keys = self._spellings(root, _SECTIONS + _FILE_OPTIONS, ())
        options = self._batch_options(root, keys)
        command = None
        if "command" in keys:
            with self._at(keys["command"]):
                command = check_line(root[keys["command"]])
        if ("grid" in keys) == ("points" in keys):
            place = (keys["points"],) if "points" in keys else ()
            raise self._document.error_at(place, "give either a grid or a list of points.")
        if "grid" in keys:
            return BatchPlan(command, options, self._grid(root[keys["grid"]], keys["grid"]))
        return BatchPlan(command, options, self._points(root[keys["points"]], (keys["points"],)))

    @contextlib.contextmanager
    def _at(self, *place: str | int) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            raise self._document.error_at(place, str(error)) from None

    def _check_depth(self, value: Any, place: Place) -> None:
        if not isinstance(value, dict | list):
            return
        if len(place) > limits.NESTING:
            raise self._document.error_at(place, TOO_DEEP)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            self._check_depth(item, (*place, key))

    def _spellings(
        self, mapping: Mapping[str, Any], names: list[str], place: Place
    ) -> dict[str, str]:
        """Return how a mapping spells each of `names` that it has, and refuse any other key."""
        spellings: dict[str, str] = {}
        for key in mapping:
            name = key.strip().lower().replace("-", "_").replace(" ", "_")
            with self._at(*place, key):
                if name == "after":
                    raise InvalidInput("after cannot be set in a file. Use the flag --after.")
                if name not in names:
                    raise InvalidInput(f"there is no key {key!r}. {suggest(name, names)}")
                if name in spellings:
                    raise InvalidInput(f"{key!r} is also given as {spellings[name]!r}. Keep one.")
            spellings[name] = key
        return spellings

    def _batch_options(self, root: dict[str, Any], keys: dict[str, str]) -> dict[str, Any]:
        """Return the options at the top of the file, together with those under `options`."""
        at_top = {key: root[key] for name, key in keys.items() if name in _FILE_OPTIONS}
        options = self._options(at_top, ())
        if "options" in keys:
            place = (keys["options"],)
            nested = self._options(root[keys["options"]], place)
            if duplicates := options.keys() & nested.keys():
                cause = f"{min(duplicates)} is set both here and above. Keep one."
                raise self._document.error_at(place, cause)
            options |= nested
        return options

    def _options(self, given: Any, place: Place) -> dict[str, Any]:
        with self._at(*place):
            given = named({} if given is None else given, "options")
        options = {}
        for name, key in self._spellings(given, _FILE_OPTIONS, place).items():
            value = given[key]
            options[name] = str(value) if OPTIONS[name].is_text and type(value) is int else value
            with self._at(*place, key):
                Options().updated({name: options[name]})
        return options

    def _grid(self, axes: Any, key: str) -> list[Point]:
        with self._at(key):
            axes = named(axes, "The grid")
        for name, axis in axes.items():
            with self._at(key, name):
                if axis is None or (isinstance(axis, str) and "," in axis):
                    raise InvalidInput(
                        f"{name} is not a list. Write [a, b], or [value] for just one."
                    )
                if isinstance(axis, list):
                    check_axis(name, axis)
        with self._at(key):
            return check_points(grid(axes))

    def _points(self, given: Any, place: Place) -> list[Point]:
        if not isinstance(given, list):
            cause = "points must be a list, with a mapping for each job."
            raise self._document.error_at(place, cause)
        points, names = [], set()
        for index, item in enumerate(given):
            with self._at(*place, index):
                point = self._point(named(item, "A point"), (*place, index))
                if (name := point.options.get("name")) and name in names:
                    raise InvalidInput(f"another point is named {name!r}. Names must be unique.")
            names.add(name)
            points.append(point)
        with self._at(*place):
            return PointTable(check_points(points), self._document.columns)

    def _point(self, given: dict[str, Any], place: Place) -> Point:
        """Read a point. Every key except `name`, `options` and `params` is a parameter."""
        reserved = {key: value for key, value in given.items() if key.lower() in _POINT_KEYS}
        params = {key: value for key, value in given.items() if key not in reserved}
        options: dict[str, Any] = {}
        for name, key in self._spellings(reserved, _POINT_KEYS, place).items():
            if name == "params":
                params |= named(reserved[key], "params")
            elif name == "options":
                options |= self._options(reserved[key], (*place, key))
            else:
                options |= self._options({key: reserved[key]}, place)
        return Point(params, **options)
