"""Reads the history of a job's metric, whole or thinned out."""

from tasks_pkg.curves.history import OUTLINE_POINTS, History
from tasks_pkg.curves.thinning import FEWEST_POINTS
from tasks_pkg.model.errors import FileUnavailable, InvalidInput
from tasks_pkg.model.record import Record
from tasks_pkg.service.connection import Connection
from tasks_pkg.store.curves.curves import StoredCurve


def history(
    connection: Connection, record: Record, metric: str, most: int | None = None
) -> History:
    """Return a metric's points, of which there are none if it has not been logged.

    With `most`, there are at most that many, and every spike is among them.
    """
    if most is not None and (not isinstance(most, int) or most < FEWEST_POINTS):
        raise InvalidInput(f"points={most!r:.80} is invalid. Give a number from {FEWEST_POINTS}.")
    if not (stored := _stored(connection, record, metric)):
        return History()
    if most is None:
        return stored.whole(connection.files)
    outline = stored.outline() if most <= OUTLINE_POINTS else None
    return (outline or _whole_or_outline(connection, stored)).thinned(most)


def fullest_history(connection: Connection, record: Record, metric: str) -> History:
    """Return all of a metric's points, or its outline if its file cannot be read."""
    stored = _stored(connection, record, metric)
    return _whole_or_outline(connection, stored) if stored else History()


def _stored(connection: Connection, record: Record, metric: str) -> StoredCurve | None:
    return connection.store.curves.of_job(record.state, metric) if metric in record.curves else None


def _whole_or_outline(connection: Connection, stored: StoredCurve) -> History:
    try:
        return stored.whole(connection.files)
    except FileUnavailable:
        if not (outline := stored.outline()):
            raise
        connection.say_once("Long curves have only their extremes, as their files cannot be read.")
        return outline
