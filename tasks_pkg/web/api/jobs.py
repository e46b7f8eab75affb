"""Defines the routes that list and describe jobs."""

from typing import Annotated
from urllib.parse import urlencode

from litestar import get
from litestar.params import FromPath, FromQuery, QueryParameter
from msgspec import Struct, structs

from tasks_pkg.model.values.text import printable
from tasks_pkg.service.browsing import overview, table_pages
from tasks_pkg.service.browsing.scopes import Scope
from tasks_pkg.service.provenance.diff import diff_jobs
from tasks_pkg.service.reading import outputs, query
from tasks_pkg.service.views.diffs import JobDiff
from tasks_pkg.service.views.jobs import JobDetails, JobView, describe_job_in_full
from tasks_pkg.service.views.listing import list_page
from tasks_pkg.tables.filters import JobFilter
from tasks_pkg.tables.table import Layout
from tasks_pkg.web.api.parameters import (
    Batch,
    Job,
    Over,
    Owner,
    Pool,
    Search,
    Statuses,
    split_commas,
)
from tasks_pkg.web.responses import AnyRequest, ViewResponse

_LONGEST_LIST = 1000
_LAST_PAGE = 10_000


class Traceback(Struct, frozen=True):
    text: str


@get("/jobs", sync_to_thread=True)
def list_jobs(
    request: AnyRequest,
    pool: Pool,
    where: FromQuery[list[str] | None] = None,
    status: Statuses = None,
    name: FromQuery[str | None] = None,
    tag: FromQuery[list[str] | None] = None,
    project: FromQuery[str | None] = None,
    queue: FromQuery[str | None] = None,
    owner: Owner = None,
    since: FromQuery[str | None] = None,
    before: FromQuery[str | None] = None,
    batch: Batch = None,
    limit: Annotated[int, QueryParameter(ge=1, le=_LONGEST_LIST)] = 50,
    cursor: Annotated[int | None, QueryParameter(ge=1, le=2**53)] = None,
) -> ViewResponse[list[JobView]]:
    """List the newest jobs that match, newest last, as `jobyard ls --json` does.

    If there are older ones, the header `Link` has the next page, and `Next-Cursor` its cursor.
    """
    wanted = JobFilter.of(
        where=where,
        status=split_commas(status),
        name=name,
        tag=tag,
        project=project,
        queue=queue,
        owner=owner,
        since=since,
        before=before,
    )
    batch = query.resolve_batch(pool, batch) if batch else None
    jobs, cursor = list_page(pool, structs.replace(wanted, batch=batch, below_seq=cursor), limit)
    if cursor is None:
        return ViewResponse(jobs)
    filters = [pair for pair in request.query_params.multi_items() if pair[0] != "cursor"]
    link = f"{request.url.path}?{urlencode([*filters, ('cursor', cursor)])}"
    return ViewResponse(jobs, headers={"Link": f'<{link}>; rel="next"', "Next-Cursor": str(cursor)})


@get("/table", sync_to_thread=True)
def read_table(
    pool: Pool,
    search: Search = "",
    status: Statuses = None,
    batch: Batch = None,
    owner: Owner = None,
    over: Over = None,
    columns: Annotated[list[str] | None, QueryParameter(max_items=100)] = None,
    sort: Annotated[str | None, QueryParameter(description="A `-` means descending.")] = None,
    page: Annotated[int, QueryParameter(ge=1, le=_LAST_PAGE)] = 1,
) -> table_pages.TablePage:
    """Return a page of the table of jobs or of groups, with its cells as text."""
    scope = Scope.of(pool, search, split_commas(status), batch, owner)
    return table_pages.read_page(pool, scope, Layout.of(over, columns, sort), page)


@get("/jobs/{id:str}", sync_to_thread=True)
def describe_job(pool: Pool, job: Job) -> JobDetails:
    """Describe a job, as `jobyard show --json` does."""
    return describe_job_in_full(pool, job.state.id)


@get("/jobs/{id:str}/traceback", sync_to_thread=True)
def read_traceback(pool: Pool, job: Job) -> Traceback:
    """Return a failed job's traceback. It is empty for any other job."""
    return Traceback(printable(outputs.traceback_of(pool, job)))


@get("/jobs/{id:str}/holding", sync_to_thread=True)
def read_holding(pool: Pool, job: Job) -> list[overview.Holding]:
    """List what a running job has reserved and uses. The list is empty for any other job."""
    return overview.holdings_of(pool, job.state.id)


@get("/jobs/{id:str}/diff/{other:str}", sync_to_thread=True)
def diff(pool: Pool, job: Job, other: FromPath[str]) -> JobDiff:
    """List what differs between two jobs, as `jobyard diff --json` does."""
    return diff_jobs(pool, job.state.id, query.resolve_job(pool, other))


ROUTES = [list_jobs, read_table, describe_job, read_traceback, read_holding, diff]
