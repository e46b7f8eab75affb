"""Reads Jobyard's own kind of batch file: a command, options, and a grid or points."""

from typing import Any

from tasks_pkg.batchfile.reader import FILE_OPTIONS, BatchPlan, Reader
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import named
from tasks_pkg.model.sweeps.axis_text import is_function, parse_axis
from tasks_pkg.model.sweeps.points import Point, PointTable, Sampling, check_axis, check_points
from tasks_pkg.model.targets.commands import check_line
from tasks_pkg.model.values.documents import Document, Place

_SECTIONS = ["command", "options", "grid", "points"]
_POINT_KEYS = ["name", "options", "params"]


def own_plan(document: Document, sampling: Sampling) -> BatchPlan:
    return _OwnReader(document).plan(sampling)


def has_axes(root: object) -> bool:
    """Return whether a file has a grid, as opposed to a list of points."""
    return isinstance(root, dict) and "grid" in (key.strip().lower() for key in root)


class _OwnReader(Reader):
    def plan(self, sampling: Sampling) -> BatchPlan:
        root = self.document.value
        if isinstance(root, list):
            return BatchPlan(None, {}, self._points(root, ()))
        if not isinstance(root, dict):
            cause = "it has no batch in it. Give a command, and a grid or points."
            raise self.document.error_at((), cause)

        keys = self.spellings(root, _SECTIONS + FILE_OPTIONS, ())
        options = self._batch_options(root, keys)
        command = None
        if "command" in keys:
            with self.at(keys["command"]):
                command = check_line(root[keys["command"]])
        if ("grid" in keys) == ("points" in keys):
            place = (keys["points"],) if "points" in keys else ()
            raise self.document.error_at(place, "give either a grid or a list of points.")
        if "grid" in keys:
            return BatchPlan(command, options, self._grid(keys["grid"], sampling))
        return BatchPlan(command, options, self._points(root[keys["points"]], (keys["points"],)))

    def _batch_options(self, root: dict[str, Any], keys: dict[str, str]) -> dict[str, Any]:
        """Return the options at the top of the file, together with those under `options`."""
        at_top = {key: root[key] for name, key in keys.items() if name in FILE_OPTIONS}
        options = self.options(at_top, ())
        if "options" in keys:
            place = (keys["options"],)
            nested = self.options(root[keys["options"]], place)
            if duplicates := options.keys() & nested.keys():
                cause = f"{min(duplicates)} is set both here and above. Keep one."
                raise self.document.error_at(place, cause)
            options |= nested
        return options

    def _grid(self, key: str, sampling: Sampling) -> list[Point]:
        with self.at(key):
            axes = named(self.document.value[key], "The grid")
        for name, axis in axes.items():
            with self.at(key, name):
                if isinstance(axis, str) and is_function(axis):
                    axes[name] = parse_axis(axis)
                elif axis is None or (isinstance(axis, str) and "," in axis):
                    raise InvalidInput(
                        f"{name} is not a list. Write [a, b], or [value] for just one."
                    )
                if isinstance(axis, list):
                    check_axis(name, axis)
        with self.at(key):
            return check_points(sampling.points(axes))

    def _points(self, given: Any, place: Place) -> list[Point]:
        if not isinstance(given, list):
            cause = "points must be a list, with a mapping for each job."
            raise self.document.error_at(place, cause)
        points, names = [], set()
        for index, item in enumerate(given):
            with self.at(*place, index):
                point = self._point(named(item, "A point"), (*place, index))
                if (name := point.options.get("name")) and name in names:
                    raise InvalidInput(f"another point is named {name!r}. Names must be unique.")
            names.add(name)
            points.append(point)
        with self.at(*place):
            return PointTable(check_points(points), self.document.columns)

    def _point(self, given: dict[str, Any], place: Place) -> Point:
        """Read a point. Every key except `name`, `options` and `params` is a parameter."""
        reserved = {key: value for key, value in given.items() if key.lower() in _POINT_KEYS}
        params = {key: value for key, value in given.items() if key not in reserved}
        options: dict[str, Any] = {}
        for name, key in self.spellings(reserved, _POINT_KEYS, place).items():
            if name == "params":
                params |= named(reserved[key], "params")
            elif name == "options":
                options |= self.options(reserved[key], (*place, key))
            else:
                options |= self.options({key: reserved[key]}, place)
        return Point(params, **options)
