"""Gathers from the store what a batch's report shows."""

import os
from pathlib import Path
from typing import Any

from tasks_pkg.model import metrics
from tasks_pkg.model.errors import FileUnavailable, InvalidInput
from tasks_pkg.model.record import BatchState, Record
from tasks_pkg.model.states import Status
from tasks_pkg.report.goals import Goal
from tasks_pkg.report.page import render
from tasks_pkg.report.runs import Run, charted_metrics, thinned
from tasks_pkg.report.table import varied_by
from tasks_pkg.store import Store


def write_report(
    store: Store, state: BatchState, records: list[Record], goal: Goal | None, to: str
) -> Path:
    path = Path(to).expanduser()
    if to.endswith(os.sep) or path.is_dir():
        path /= "report.html"
    if path.suffix.lower() not in (".html", ".htm"):
        raise InvalidInput(f"A report is HTML, and would replace {path}. End its name in .html.")
    if goal:
        goal.require_best(records)
    charted = charted_metrics(records, goal)

    def gather(record: Record, params: dict[str, Any]) -> Run:
        output, histories = record.state.output or "", {}
        for name in charted:
            if (curve := record.curves.get(name)) and curve.seen > 1:
                packed = store.outputs.points(output, name)
                histories[name] = (
                    thinned(metrics.history(curve, packed), len(records)) if packed else []
                )
        stages = [stage for each in record.counted_attempts for stage in store.outputs.stages(each)]
        failed = record.state.status is Status.FAILED
        return Run(
            record, params, histories, stages, store.outputs.failure(output)[0] if failed else ""
        )

    page = render(state, list(map(gather, records, varied_by(records))), charted, goal)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise FileUnavailable(f"Cannot write {path}: {error.strerror}.") from None
    return path
