"""Reduces the histories of one metric to the lines and bands that a chart has room for."""

from collections.abc import Iterable, Sequence, Sized
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tasks_pkg.curves.bands import band_of
from tasks_pkg.curves.history import History
from tasks_pkg.curves.thinning import FEWEST_POINTS, first_oddities
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.record import Record
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import curves

MOST_LINES = 100
MOST_JOBS = 2000
MOST_POINTS = 10_000
_MOST_POINTS_READ = 20_000_000
"""Bands and windows are made of whole histories, which take time and memory."""


class LinesRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """Asks for a line for each group of jobs. A group of several gets a band."""

    metric: str
    groups: Annotated[list[list[str]], Meta(max_length=MOST_LINES)]
    points: Annotated[int, Meta(ge=FEWEST_POINTS, le=MOST_POINTS)] = 500
    axis: Literal["step", "time"] = "step"
    """The time is in seconds since a job's first value of the metric."""
    window: tuple[float, float] | None = None
    """The part of the axis to return."""
    averaged: bool = False
    """Whether a single job gets a band too, whose means can be smoothed."""

    def is_band(self, jobs: Sized) -> bool:
        return self.averaged or len(jobs) > 1


class Line(Struct, frozen=True, omit_defaults=True):
    """Holds a job's points, or the means of a band with its edges. Either has every spike."""

    xs: list[float]
    ys: list[float]
    """A value that is not finite is null."""
    lows: list[float] | None = None
    highs: list[float] | None = None
    diverged_at: float | None = None
    """Where a value first is NaN or infinite."""
    caveat: str | None = None


def read_lines(connection: Connection, request: LinesRequest) -> list[Line]:
    """Return a line for each group, which is empty if its jobs have no points or are gone."""
    jobs = [job for group in request.groups for job in group]
    if len(jobs) > MOST_JOBS:
        raise InvalidInput(f"A chart may have {MOST_JOBS:,} jobs, not {len(jobs):,}.")
    found = connection.store.records.get_many(jobs)
    records = {record.state.id: record for record in found if request.metric in record.curves}
    groups = [
        [records[job] for job in dict.fromkeys(group) if job in records] for group in request.groups
    ]
    read_whole = (
        job for group in groups if request.window or request.is_band(group) for job in group
    )
    if (count := _count_points(read_whole, request.metric)) > _MOST_POINTS_READ:
        raise InvalidInput(
            f"These curves have {count:,} points. Bands, smoothing and zooming can read "
            f"{_MOST_POINTS_READ:,}. Hide some lines, or narrow the search."
        )
    return [_line(connection, group, request) for group in groups]


def _count_points(records: Iterable[Record], metric: str) -> int:
    return sum(record.curves[metric].kept for record in records)


def _line(connection: Connection, records: Sequence[Record], request: LinesRequest) -> Line:
    is_band, caveat = request.is_band(records), None
    if is_band or request.window:
        histories = [curves.fullest_history(connection, job, request.metric) for job in records]
        if sum(map(len, histories)) < _count_points(records, request.metric):
            caveat = (
                "Some curves have only their extremes, as their files cannot be read from here."
            )
    else:
        histories = [
            curves.history(connection, job, request.metric, request.points) for job in records
        ]
    if request.axis == "time":
        if not all(any(history.times) for history in histories):
            caveat = "Some curves are left out, because their points have no times."
        histories = [history.over_time() for history in histories]

    odd_steps = (run.steps[index] for run in histories for index in first_oddities(run.values))
    diverged_at = min(odd_steps, default=None)
    if request.window:
        histories = [history.around(*request.window) for history in histories]
    if is_band:
        band = band_of(histories, request.points)
        return Line(band.steps, band.means, band.lows, band.highs, diverged_at, caveat)
    thinned = histories[0].thinned(request.points) if histories else History()
    return Line(list(thinned.steps), list(thinned.values), diverged_at=diverged_at, caveat=caveat)
