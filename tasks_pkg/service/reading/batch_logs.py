"""Reads the logs of a batch's jobs together, as whole lines that each name their job."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tasks_pkg.model.states import Status
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import logs, query
from tasks_pkg.tables.labels import labels_of

_POLL_PERIOD = 0.25
"""New output is announced only to those who watch its job, so a batch's is looked for."""


class BatchLine(NamedTuple):
    label: str
    text: str
    """It has no newline."""


def read(connection: Connection, batch: str, tail: int | None) -> Iterator[BatchLine]:
    """Yield the log of each job's latest attempt in turn, or the last lines of each."""
    records = query.batch_records(connection, batch)
    labels = labels_of(records)
    for record in records:
        if record.state.logged:
            lines = logs.LineSplitter()
            for text in logs.read(connection, record.state.logged[-1], tail):
                yield from _labelled(labels[record.state.id], lines.feed(text))
            yield from _labelled(labels[record.state.id], lines.close())


def follow(connection: Connection, batch: str, tail: int | None) -> Iterator[BatchLine]:
    """Yield the jobs' lines as they arrive, until every job has ended."""
    records = query.batch_records(connection, batch)
    labels = labels_of(records)
    cursors = {
        record.state.id: logs.LogCursor(connection, record.state, tail) for record in records
    }
    splitters = {job: logs.LineSplitter() for job in cursors}
    ended: set[str] = set()
    with_output = [status for status in Status if status.active or status.final]
    for store in connection.changes([batch], None, _POLL_PERIOD):
        # This is read first, so that the last turn sees the end of every log.
        is_finished = store.batches.state(batch).finished
        for status in with_output:
            jobs = store.batches.members(batch, status)
            jobs = [job for job in jobs if status.active or job not in ended]
            for record in store.records.get_many(jobs):
                job, state = record.state.id, record.state
                for update in cursors[job].advance(store, state):
                    yield from _labelled(labels[job], splitters[job].feed(update.text))
                if state.status.final:
                    ended.add(job)
                    yield from _labelled(labels[job], splitters[job].close())
                else:
                    ended.discard(job)
        if is_finished:
            return


def _labelled(label: str, lines: Iterable[str]) -> Iterator[BatchLine]:
    return (BatchLine(label, line.removesuffix("\n")) for line in lines)
