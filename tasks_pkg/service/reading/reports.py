"""Gathers what a batch's report shows, and writes the report."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tasks_pkg.model.errors import FileUnavailable, InvalidInput
from tasks_pkg.model.record import Record
from tasks_pkg.model.states import Status
from tasks_pkg.report.page import render
from tasks_pkg.report.runs import Run, charted_metrics, points_in_each
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import curves, query
from tasks_pkg.tables.goals import Goal
from tasks_pkg.tables.table import varied_by


def write_report(connection: Connection, batch: str, goal: Goal | None, to: str) -> Path:
    """Write a batch's report to an HTML file, or into a folder, and return the file's path."""
    state = connection.store.batches.state(batch)
    records = query.batch_records(connection, batch)
    path = _report_path(to)
    if goal:
        goal.require_best(records)
    charted = charted_metrics(records, goal)
    runs = [
        _read_run(connection, record, params, charted, len(records))
        for record, params in zip(records, varied_by(records), strict=True)
    ]
    page = render(state, runs, charted, goal)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise FileUnavailable(f"Cannot write {path}: {error.strerror}.") from None
    return path


def _report_path(to: str) -> Path:
    path = Path(to).expanduser()
    if to.endswith(os.sep) or path.is_dir():
        path /= "report.html"
    if path.suffix.lower() not in (".html", ".htm"):
        raise InvalidInput(f"A report is HTML, and would replace {path}. End its name in .html.")
    return path


def _read_run(
    connection: Connection,
    record: Record,
    params: dict[str, Any],
    charted: Iterable[str],
    batch_size: int,
) -> Run:
    store = connection.store
    histories = {}
    for name in charted:
        if name in record.curves and record.curves[name].seen > 1:
            most = points_in_each(batch_size)
            histories[name] = curves.history(connection, record, name, most).samples()
    stages = [
        stage for attempt in record.counted_attempts for stage in store.outputs.stages(attempt)
    ]
    traceback = ""
    if record.state.status is Status.FAILED:
        traceback, _ = store.outputs.failure(record.state.output or "")
    return Run(record, params, histories, stages, traceback)
