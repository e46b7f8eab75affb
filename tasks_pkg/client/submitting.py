"""Turns a user's target and points into a submission, and that into a handle."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tasks_pkg.client.batch import Batch
from tasks_pkg.client.display.transfers import transfer_bar
from tasks_pkg.client.job import Job
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import Options
from tasks_pkg.model.sweeps.points import Point, PointTable, as_table, check_points
from tasks_pkg.model.targets.calls import Call
from tasks_pkg.model.targets.commands import Line, check_line
from tasks_pkg.model.values.to_json import describe
from tasks_pkg.service.connection import Connection

# A process that only looks at jobs needs none of this slow import, so functions make it.
if TYPE_CHECKING:
    from tasks_pkg.service.submit.submission import Submission

Target = Callable[..., Any] | str | Sequence[str | os.PathLike[str]]
Points = Iterable[Mapping[str, Any] | Point]


def call_of(fn: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    """Check that `fn` is callable, and pair it with its arguments."""
    if not callable(fn):
        is_command = isinstance(fn, str | list | tuple)
        fix = "Use run() for a command." if is_command else "Pass the function without calling it."
        raise InvalidInput(f"{describe(fn)} is not callable. {fix}")
    return Call(fn, args, kwargs)


def submit_job(
    connection: Connection, options: Options, target: Call | Line, params: dict[str, Any]
) -> Job:
    """Submit one job."""
    from tasks_pkg.service.submit.submission import Submission

    with transfer_bar("Uploading") as on_progress:
        requests = [(params, options)]
        submission = Submission.of(connection, options, target, requests, on_progress=on_progress)
    return Job(connection, submission.job(), options.callbacks)


def submit_batch(
    connection: Connection,
    options: Options,
    target: Target,
    points: Points,
    paused_for: float | None = None,
) -> Batch:
    """Submit a job for each point. With `paused_for`, the batch starts paused for those seconds."""
    submission = prepare_batch(connection, options, target, points, dry=False)
    return Batch(connection, submission.batch(options, paused_for), options.callbacks)


def prepare_batch(
    connection: Connection, options: Options, target: Target, points: Points, *, dry: bool
) -> "Submission":
    """Check a batch and look it up in the cache, which is on by default in a batch.

    Its code is uploaded too, unless `dry` is set.
    """
    from tasks_pkg.service.submit.submission import Submission

    if not options.cache:
        options = options.updated({"cache": True})
    table = PointTable(check_points(points)) if callable(target) else as_table(points)
    requests = [(point.params, point.over(options)) for point in table]
    checked = call_of(target, (), {}) if callable(target) else check_line(target)
    with transfer_bar("Uploading") as on_progress:
        return Submission.of(
            connection,
            options,
            checked,
            requests,
            columns=table.columns,
            dry=dry,
            on_progress=on_progress,
        )
