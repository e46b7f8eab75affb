"""Fills in the options that the user has not given from the project's pyproject.toml."""

import contextlib
import functools
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from msgspec import structs

from tasks_pkg.model.options import OPTIONS, Options
from tasks_pkg.model.options.rules import Override
from tasks_pkg.project.discovery import find_project

_MAY_HAVE_OPTIONS = re.compile(rb"(?m)tool\W+jobyard\b|^\s*jobyard\s*[.=]")
_ALTERNATIVES = ({"environment", "image"}, {"gpus", "gpu_memory", "device"})
"""Giving one option of such a set overrides all that the project says of it."""


def with_project_defaults(options: Options, given: Collection[str]) -> Options:
    """Return `options`, with the project's defaults for those that were not `given`.

    A dict such as `env` keeps the project's other names, unless it was given as None.
    """
    if not (defaults := _project_options()):
        return options
    overridden = set(given).union(*(names for names in _ALTERNATIVES if names & set(given)))
    merged = {
        name for name in given if OPTIONS[name].in_point is Override.MERGES and options.is_set(name)
    }
    kept = {name: value for name, value in defaults.items() if name not in overridden - merged}
    filled = options.updated(kept)
    return structs.replace(
        filled, **{name: getattr(filled, name) | getattr(options, name) for name in merged}
    )


def _project_options() -> dict[str, Any]:
    """Return the options of the nearest file that has any, from the working folder to the root."""
    root, cwd = find_project(for_command=False, in_place=False)
    for folder in (cwd, *cwd.parents[: len(cwd.parts) - len(root.parts)]):
        with contextlib.suppress(OSError):
            path = folder / "pyproject.toml"
            if (options := _options_in(path.read_bytes(), path)) is not None:
                return options
    return {}


@functools.lru_cache(maxsize=8)
def _options_in(data: bytes, path: Path) -> dict[str, Any] | None:
    # Most files have none, and an error elsewhere in such a file is no concern of ours.
    if not _MAY_HAVE_OPTIONS.search(data.replace(b"\0", b"")):
        return None
    from tasks_pkg.batchfile.project_options import read_project_options  # It is slow to import.

    return read_project_options(data, path)
