"""Batch files: YAML, JSON or TOML with a command and its points, or a sheet of points."""

from pathlib import Path

from tasks_pkg.batchfile import documents, sheets
from tasks_pkg.batchfile.plan import Plan, plan_of
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.literals import Malformed, parse_yaml
from tasks_pkg.model.values.text import decode_text
from tasks_pkg.model.values.units import show_size

_READERS = {
    ".yaml": parse_yaml,
    ".yml": parse_yaml,
    ".json": documents.read_json,
    ".toml": documents.read_toml,
    ".csv": sheets.read_sheet,
    ".tsv": sheets.read_sheet,
    ".txt": sheets.read_sheet,
}


def read_batch_file(path: Path) -> Plan:
    if (reader := _READERS.get(path.suffix.lower())) is None:
        raise InvalidInput(f"{path} is of no known kind. Save it as one of: {', '.join(_READERS)}.")
    limit = limits.YAML_FILE if reader is parse_yaml else limits.BATCH_FILE
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    try:
        if len(data) > limit:
            raise Malformed(
                None, f"it is over {show_size(limit)}. Use a grid, a CSV, or several files."
            )
        text = decode_text(data).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
        if "\0" in text:
            raise Malformed(None, "it is not text. Save it as UTF-8.")
        return plan_of(*reader(text))
    except Malformed as error:
        raise InvalidInput(
            f"{path}{f', line {error.line}' if error.line else ''}: {error}"
        ) from None
