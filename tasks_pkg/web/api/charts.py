"""Defines the routes that give curves and comparisons."""

from typing import Annotated

from litestar import Response, get, post
from litestar.params import FromQuery, JSONBody, QueryParameter
from msgspec import Struct

from tasks_pkg.curves.thinning import FEWEST_POINTS
from tasks_pkg.model.errors import NotFound, suggest
from tasks_pkg.service.browsing import comparisons, lines
from tasks_pkg.service.browsing.scopes import Scope
from tasks_pkg.service.reading import curves
from tasks_pkg.web.api.parameters import (
    MOST_NAMED_JOBS,
    Batch,
    Job,
    Over,
    Owner,
    Pool,
    Search,
    Statuses,
    split_commas,
)
from tasks_pkg.web.api.slow_reads import read_slowly


class CurveView(Struct, frozen=True):
    points: list[tuple[float, float]]
    """Each is a step and its value, which is null if it is not finite."""


@get("/jobs/{id:str}/curve", sync_to_thread=True)
def read_curve(
    pool: Pool,
    job: Job,
    metric: FromQuery[str],
    points: Annotated[int, QueryParameter(ge=FEWEST_POINTS, le=lines.MOST_POINTS)] = 500,
) -> CurveView:
    """Return at most so many points of a metric, with the extremes of each bucket."""
    if job.state.status.final and metric not in job.curves:
        hint = suggest(metric, job.curves)
        raise NotFound(f"Job {job.state.id} has no metric {metric!r:.200}. {hint}")
    return CurveView(list(curves.history(pool, job, metric, points).samples()))


# Lines have many numbers and no text of users, so Litestar's quicker encoder suits them.
@post("/lines", status_code=200, response_class=Response)
async def read_lines(pool: Pool, data: JSONBody[lines.LinesRequest]) -> list[lines.Line]:
    """Return one metric of many jobs, for a chart. This changes nothing."""
    return await read_slowly(lambda: lines.read_lines(pool, data))


@get("/comparison", sync_to_thread=True)
def compare(
    pool: Pool,
    search: Search = "",
    status: Statuses = None,
    batch: Batch = None,
    owner: Owner = None,
    jobs: Annotated[list[str] | None, QueryParameter(max_items=MOST_NAMED_JOBS)] = None,
    over: Over = None,
    plots: FromQuery[bool] = False,
    goal: Annotated[str | None, QueryParameter(description="The metric to plot.")] = None,
) -> comparisons.Comparison:
    """List the entries and the metrics of some jobs, and plot their results if that is asked."""
    scope = Scope.of(pool, search, split_commas(status), batch, owner, jobs)
    return comparisons.compare(pool, scope, over, goal, with_plots=plots)


ROUTES = [read_curve, read_lines, compare]
