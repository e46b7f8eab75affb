"""Defines the routes that change jobs."""

from typing import Annotated, Any

from litestar import post
from litestar.params import FromQuery, JSONBody
from msgspec import Meta, Struct

from tasks_pkg.model.record import ID_LENGTH
from tasks_pkg.model.values.literals import parse_value
from tasks_pkg.service import control, labels, sharing
from tasks_pkg.service.reading import query
from tasks_pkg.service.submit.clones import clone_for_someone_else
from tasks_pkg.service.views.jobs import JobDetails, describe_job_in_full
from tasks_pkg.web.api.parameters import Job, Pool

_MOST_SELECTED = 20_000
_REFUSALS_QUOTED = 10

_WholeId = Annotated[str, Meta(min_length=ID_LENGTH, max_length=ID_LENGTH)]
_Tags = Annotated[list[str], Meta(max_length=100)]


class CloneRequest(Struct, frozen=True, forbid_unknown_fields=True):
    params: dict[str, Any] = {}
    """The values to change. Text is read as on the command line."""
    launch: bool = False


class Selection(Struct, frozen=True, forbid_unknown_fields=True):
    ids: Annotated[list[_WholeId], Meta(min_length=1, max_length=_MOST_SELECTED)]
    """The ids of jobs. A batch's id stands for its jobs."""


class Deletion(Selection, frozen=True):
    force: bool = False
    """Whether running jobs are killed and deleted too."""


class Relabelling(Selection, frozen=True):
    name: str | None = None
    note: str | None = None
    add_tags: _Tags = []
    remove_tags: _Tags = []


class Owners(Struct, frozen=True):
    warning: str | None
    """It counts the jobs of other people than the server's user, if there are any."""


class Outcome(Struct):
    """Counts the jobs that an action changed, and those that refused it."""

    changed: int = 0
    refused: int = 0
    reasons: list[str] = []
    """Those of the first few refusals."""

    def count(self, change: control.Changed) -> None:
        if change.refusal is None:
            self.changed += 1
            return
        self.refused += 1
        if len(self.reasons) < _REFUSALS_QUOTED:
            self.reasons.append(str(change.refusal))


@post("/jobs/{id:str}/stop", status_code=200, sync_to_thread=True)
def stop(pool: Pool, job: Job) -> JobDetails:
    """Stop a job without waiting. It keeps its files and metrics."""
    control.stop(pool, job.state.id)
    return describe_job_in_full(pool, job.state.id)


@post("/jobs/{id:str}/resume", status_code=200, sync_to_thread=True)
def resume(pool: Pool, job: Job, queue: FromQuery[str | None] = None) -> JobDetails:
    """Queue a stopped or failed job again."""
    control.resume(pool, job.state.id, queue)
    return describe_job_in_full(pool, job.state.id)


@post("/jobs/{id:str}/reset", status_code=200, sync_to_thread=True)
def reset(pool: Pool, job: Job) -> JobDetails:
    """Kill a job if it is running, discard its output, and make it a draft."""
    control.reset(pool, job.state.id)
    return describe_job_in_full(pool, job.state.id)


@post("/jobs/{id:str}/launch", status_code=200, sync_to_thread=True)
def launch(pool: Pool, job: Job) -> JobDetails:
    """Queue a draft."""
    control.launch(pool, job.state.id)
    return describe_job_in_full(pool, job.state.id)


@post("/jobs/{id:str}/clone", sync_to_thread=True)
def clone(pool: Pool, job: Job, data: JSONBody[CloneRequest]) -> JobDetails:
    """Make a job with the same code and other parameters. It is a draft unless it is launched."""
    params = {
        name: parse_value(value) if isinstance(value, str) else value
        for name, value in data.params.items()
    }
    new_job = clone_for_someone_else(pool, job, params)
    if data.launch:
        control.launch(pool, new_job)
    return describe_job_in_full(pool, new_job)


@post("/selection/owners", status_code=200, sync_to_thread=True)
def name_owners(pool: Pool, data: JSONBody[Selection]) -> Owners:
    """Say whose jobs an action on these would touch. It changes nothing."""
    return Owners(sharing.whose_jobs(pool, query.expand(pool, data.ids)))


@post("/selection/stop", status_code=200, sync_to_thread=True)
def stop_selection(pool: Pool, data: JSONBody[Selection]) -> Outcome:
    """Stop many jobs."""
    outcome = Outcome()
    control.stop_jobs(pool, query.expand(pool, data.ids, control.STOPPABLE), report=outcome.count)
    return outcome


@post("/selection/resume", status_code=200, sync_to_thread=True)
def resume_selection(pool: Pool, data: JSONBody[Selection]) -> Outcome:
    """Resume many jobs."""
    outcome = Outcome()
    control.resume_jobs(pool, query.expand(pool, data.ids, control.RESUMABLE), report=outcome.count)
    return outcome


@post("/selection/delete", status_code=200, sync_to_thread=True)
def delete_selection(pool: Pool, data: JSONBody[Deletion]) -> Outcome:
    """Delete many jobs, with their logs and files."""
    outcome = Outcome()
    control.delete_jobs(pool, query.expand(pool, data.ids), outcome.count, force=data.force)
    return outcome


@post("/selection/label", status_code=200, sync_to_thread=True)
def label_selection(pool: Pool, data: JSONBody[Relabelling]) -> Outcome:
    """Change the names, notes and tags of many jobs."""
    change = labels.check_labels(data.name, data.note, None, data.add_tags, data.remove_tags)
    outcome = Outcome()
    labels.relabel_jobs(pool, query.expand(pool, data.ids), change, outcome.count)
    return outcome


ROUTES = [
    *(stop, resume, reset, launch, clone),
    *(name_owners, stop_selection, resume_selection, delete_selection, label_selection),
]
