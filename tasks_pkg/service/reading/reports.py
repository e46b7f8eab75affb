"""Gathers what a report shows, and writes the report."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from tasks_pkg.model.errors import FileUnavailable, InvalidInput, NotFound
from tasks_pkg.model.record import Record
from tasks_pkg.report.page import render
from tasks_pkg.report.runs import Run, charted_metrics, points_in_each
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import curves, outputs
from tasks_pkg.service.reading.query import Named
from tasks_pkg.service.reading.tables import read_table
from tasks_pkg.tables.filters import JobFilter
from tasks_pkg.tables.table import Layout


def write_report(
    connection: Connection,
    named: Sequence[Named] | None,
    wanted: JobFilter,
    layout: Layout,
    to: str,
) -> Path:
    """Write the report of what `read_table` gives to a file or into a folder. Return its path."""
    path = _report_path(to)
    table = read_table(connection, named, wanted, layout)
    if not table.members:
        raise NotFound("No job matches, so there is nothing to report.")
    if layout.goal:
        layout.goal.require_best_row(table.members)
    records = [record for members in table.members for record in members]
    charted, points = charted_metrics(records, layout.goal), points_in_each(len(records))
    runs = {record.state.id: _read_run(connection, record, charted, points) for record in records}
    batch_ids = dict.fromkeys(record.state.batch for record in records)
    batches = [connection.store.batches.state(batch) for batch in batch_ids if batch]
    page = render(table, batches, runs, charted)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise FileUnavailable(f"Cannot write {path}: {error.strerror}.") from None
    return path


def _report_path(to: str) -> Path:
    path = Path(to).expanduser()
    if to.endswith(("/", os.sep)) or path.is_dir():
        path /= "report.html"
    if path.suffix.lower() not in (".html", ".htm"):
        raise InvalidInput(f"A report is HTML, and would replace {path}. End its name in .html.")
    return path


def _read_run(connection: Connection, record: Record, charted: Iterable[str], points: int) -> Run:
    store = connection.store
    histories = {
        name: curves.history(connection, record, name, points)
        for name in charted
        if name in record.curves and record.curves[name].seen > 1
    }
    stages = [
        stage for attempt in record.counted_attempts for stage in store.outputs.stages(attempt)
    ]
    read_whole = partial(curves.fullest_history, connection, record)
    return Run(record, histories, read_whole, stages, outputs.traceback_of(connection, record))
