"""Reads the default options that a project's pyproject.toml has in `[tool.jobyard]`."""

import os
from pathlib import Path
from typing import Any

from tasks_pkg.batchfile.json_and_toml import parse_toml
from tasks_pkg.batchfile.reader import Reader
from tasks_pkg.model.environment import MINE, NODE
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places import images
from tasks_pkg.model.values.documents import Malformed
from tasks_pkg.model.values.text import decode_text

_PLACE = "tool", "jobyard"


def read_project_options(data: bytes, path: Path) -> dict[str, Any] | None:
    """Return the options in a pyproject.toml, or None if it has no table for them."""
    try:
        document = parse_toml(decode_text(data, path))
        tools = document.value.get("tool")
        if not isinstance(tools, dict) or (table := tools.get("jobyard")) is None:
            return None
        if isinstance(table, dict):
            table = {key: _located(key.lower(), item, path.parent) for key, item in table.items()}
        return Reader(document).options(table, _PLACE)
    except Malformed as error:
        raise InvalidInput(error.describe(path)) from None


def _located(option: str, value: Any, folder: Path) -> Any:
    """Make the paths in an option's value start from the file's folder, wherever we are in it."""
    if option == "inputs" and isinstance(value, list):
        return [_located(option, item, folder) for item in value]
    if not isinstance(value, str) or not value:
        return value
    is_path = {
        "inputs": True,
        "environment": value.lower() not in (MINE, NODE),
        "image": "://" not in value and (value.startswith(".") or value.endswith(images.SUFFIXES)),
    }
    return str(folder / os.path.expanduser(value)) if is_path.get(option) else value
