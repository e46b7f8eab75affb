"""Batch files: YAML, JSON or TOML with a command and its points, or a sheet of points.

The sweep files of Weights & Biases and the batch files of hyperctl are read too.
"""

from pathlib import Path
from typing import Any

from tasks_pkg.batchfile.hyperctl import hyperctl_plan, is_hyperctl
from tasks_pkg.batchfile.json_and_toml import parse_json, parse_toml
from tasks_pkg.batchfile.plan import has_axes, own_plan
from tasks_pkg.batchfile.reader import BatchPlan
from tasks_pkg.batchfile.sheets import parse_sheet
from tasks_pkg.batchfile.wandb import is_wandb, wandb_plan
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.sweeps.points import Sampling
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.documents import TOO_DEEP, Document, Malformed, Place
from tasks_pkg.model.values.text import decode_text
from tasks_pkg.model.values.units import show_size
from tasks_pkg.model.values.yaml_text import parse_yaml

_PARSERS = {
    ".yaml": parse_yaml,
    ".yml": parse_yaml,
    ".json": parse_json,
    ".toml": parse_toml,
    ".csv": parse_sheet,
    ".tsv": parse_sheet,
    ".txt": parse_sheet,
}
_DOS_END_OF_FILE = "\x1a"


def read_batch_file(path: Path, sampling: Sampling | None = None) -> BatchPlan:
    """Read a batch file. An error names the file, the place in it and the cause."""
    if (parse := _PARSERS.get(path.suffix.lower())) is None:
        raise InvalidInput(
            f"{path} has an unknown extension. Save it as one of: {', '.join(_PARSERS)}."
        )
    limit = limits.YAML_FILE if parse is parse_yaml else limits.BATCH_FILE
    try:
        return _plan_of(parse(_read_text(path, limit)), sampling or Sampling())
    except Malformed as error:
        raise InvalidInput(error.describe(path)) from None


def _plan_of(document: Document, sampling: Sampling) -> BatchPlan:
    """Tell the kind of a batch file from its keys, and read it."""
    root = document.value
    _check_depth(document, root, ())
    is_foreign = isinstance(root, dict) and not has_axes(root) and "points" not in root
    if is_foreign and is_wandb(root):
        return wandb_plan(document, sampling)
    if sampling.samples and not has_axes(root):
        raise Malformed("--samples draws from the axes of a grid, and this file has none.")
    if is_foreign and is_hyperctl(root):
        return hyperctl_plan(document)
    return own_plan(document, sampling)


def _check_depth(document: Document, value: Any, place: Place) -> None:
    if not isinstance(value, dict | list):
        return
    if len(place) > limits.NESTING:
        raise document.error_at(place, TOO_DEEP)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        _check_depth(document, item, (*place, key))


def _read_text(path: Path, limit: int) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise Malformed(f"it is over {show_size(limit)}. Use a grid, a CSV, or several files.")
    text = decode_text(data, path)
    if "\0" in text:
        raise Malformed("it is not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip(_DOS_END_OF_FILE)
