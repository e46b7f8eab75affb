"""Names the jobs of a batch by what tells them apart."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tasks_pkg.model.record import Record
from tasks_pkg.tables.columns import varied_by

_LONGEST_LABEL = 200
"""A file's name may have 255 bytes, and the label may yet gain an id."""


def labels_of(records: Sequence[Record]) -> dict[str, str]:
    """Return a label such as "lr=0.1,seed=2" for each job, which can also name a folder.

    A job's id is added if its label would be another's too, on any filesystem.
    """
    points = [{name: _text(value) for name, value in point.items()} for point in varied_by(records)]
    names = dict.fromkeys(name for point in points for name in point)
    differing = [name for name in names if len({point.get(name) for point in points}) > 1]
    labels = {}
    for record, point in zip(records, points, strict=True):
        pairs = ",".join(f"{name}={point[name]}" for name in differing if name in point)
        labels[record.state.id] = _as_file_name(pairs or record.state.name)
    counts = Counter(label.casefold() for label in labels.values())
    return {
        job: label if label and counts[label.casefold()] == 1 else f"{label},{job}".lstrip(",")
        for job, label in labels.items()
    }


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _as_file_name(text: str) -> str:
    safe = re.sub(r"[^\w=,.+\[\]-]", "_", text).lstrip(".-")
    return safe.encode()[:_LONGEST_LABEL].decode(errors="ignore")
