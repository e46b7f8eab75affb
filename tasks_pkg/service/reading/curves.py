"""Reads the history of a job's metric, whole or thinned out."""

from tasks_pkg.curves.history import OUTLINE_POINTS, History
from tasks_pkg.curves.thinning import FEWEST_POINTS
from tasks_pkg.model.errors import FileUnavailable, InvalidInput
from tasks_pkg.model.record import Record
from tasks_pkg.service.connection import Connection


def history(
    connection: Connection, record: Record, metric: str, most: int | None = None
) -> History:
    """Return a metric's points, of which there are none if it has not been logged.

    With `most`, there are at most that many, and every spike is among them.
    """
    if most is not None and (not isinstance(most, int) or most < FEWEST_POINTS):
        raise InvalidInput(f"points={most!r:.80} is invalid. Give a number from {FEWEST_POINTS}.")
    stored = metric in record.curves and connection.store.curves.of_job(record.state, metric)
    if not stored:
        return History()
    if most is None:
        return stored.whole(connection.files)
    outline = stored.outline()
    if outline and most <= OUTLINE_POINTS:
        return outline.thinned(most)
    try:
        return stored.whole(connection.files).thinned(most)
    except FileUnavailable:
        if not outline:
            raise
        connection.say_once("Long curves have less detail, because their files cannot be read.")
        return outline.thinned(most)
