"""Defines the JSON form of a job: a short one for lists, and a full one."""

import json
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs

from tasks_pkg.model.record import Attempt, Record, Stored
from tasks_pkg.model.states import Cause, Priority, Status
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.explain import explain_job, explain_states
from tasks_pkg.service.reading import outputs
from tasks_pkg.service.reading.environments import read_environment


class MetricView(Struct, frozen=True):
    """Sums up all the values of one metric."""

    min: float
    max: float
    last: float


class AttemptView(Struct, frozen=True):
    """Describes one run of a job. `ended` and `cause` are None while it is open."""

    number: int
    worker: str
    started: float
    ended: float | None
    cause: Cause | None
    detail: str
    peak: int | None
    gpu_peak: int | None


class FileView(Struct, frozen=True):
    """Describes one of a job's files."""

    size: int
    on_node: str | None
    """The node that has the file, if it did not reach the file store."""
    digest: str


class StageView(Struct, frozen=True):
    """Describes a named part of a job by the time that it took."""

    name: str
    seconds: float


class EnvironmentView(Struct, frozen=True):
    """Describes the environment that a job ran with, or else the one that it asks for."""

    name: str | None
    """It is None for a job that names none, until an attempt has completed or failed."""
    python: str | None
    packages: dict[str, str]
    """The versions, each with any commit or digest that tells it from others."""
    image: str | None
    image_digest: str | None


class JobView(Struct, frozen=True):
    """Describes a job in a list."""

    id: str
    name: str
    status: Status
    queue: str
    priority: Priority
    preemptible: bool
    project: str
    tags: tuple[str, ...]
    note: str | None
    owner: str | None
    """Who submitted it. Jobyard 0.1 did not record that."""
    created: float
    batch: str | None
    requires: tuple[str, ...]
    """The capabilities that a worker needs in order to run it."""
    cached: bool
    params: dict[str, Any]
    metrics: dict[str, MetricView]
    iterations: float | None
    """The last step that it logged."""
    elapsed: float | None
    worker: str | None
    why: str


class JobDetails(JobView, frozen=True):
    """Describes all that is known of a job."""

    target: str
    """Its command, or its function's name."""
    root: str
    """The project's folder on the submitter's machine."""
    folder: str
    """Its working folder, relative to `root`."""
    in_place: bool
    commit: str | None
    uncommitted: tuple[str, ...] | None
    """The first paths that differed from the commit, or None if that is not known."""
    interpreter: str | None
    result: Any
    attempts: list[AttemptView]
    files: dict[str, FileView]
    left_out: dict[str, str]
    """The project's paths that were not shipped, each with the reason."""
    configs: dict[str, Any]
    secrets: tuple[str, ...]
    """The names of its secrets."""
    needs: str | None
    """The resources that it requests, in words."""
    after: list[str]
    """The kind and the id of each dependency."""
    parent: str | None
    """The job that it is a clone of."""
    source: str | None
    """The job whose result it has, if it is a cache hit."""
    stages: list[StageView]
    environment: EnvironmentView
    packages: dict[str, str]


def describe_jobs(connection: Connection, records: Sequence[Record]) -> list[JobView]:
    """Describe jobs for a list, with a few reads however many jobs there are."""
    reasons = explain_states(connection, records)
    return [_describe(record, why) for record, why in zip(records, reasons, strict=True)]


def describe_job_in_full(connection: Connection, job: str) -> JobDetails:
    """Describe all that is known of the job with this full id."""
    store = connection.store
    record = store.records.get(job)
    state, spec = record.state, record.spec
    result = store.outputs.json_result(state.output) if state.output else None
    files = outputs.list_files(connection, record)
    return JobDetails(
        **structs.asdict(_describe(record, explain_job(connection, record))),
        target=spec.shown_target,
        root=spec.origin.root,
        folder=spec.origin.folder,
        in_place=spec.options.in_place,
        commit=spec.origin.commit,
        uncommitted=spec.origin.uncommitted,
        interpreter=spec.origin.interpreter,
        result=json.loads(result) if result else None,
        attempts=[_describe_attempt(attempt) for attempt in state.attempts],
        files={path: _describe_file(file.content) for path, file in files.items() if file.content},
        left_out=outputs.left_out(connection, record),
        configs=spec.options.configs,
        secrets=spec.options.secrets,
        needs=str(state.need) if state.need else None,
        after=[f"{dependency.kind} {dependency.id}" for dependency in spec.after],
        parent=spec.parent,
        source=state.source.id if state.source else None,
        stages=[
            StageView(stage.name, stage.seconds)
            for attempt in record.counted_attempts
            for stage in store.outputs.stages(attempt)
        ],
        environment=_describe_environment(connection, record),
        packages=outputs.packages(connection, record),
    )


def _describe(record: Record, why: str) -> JobView:
    state = record.state
    return JobView(
        id=state.id,
        name=state.name,
        status=state.status,
        queue=state.queue,
        priority=state.priority,
        preemptible=state.preemptible,
        project=state.project,
        tags=state.tags,
        note=state.note,
        owner=state.owner,
        created=state.created,
        batch=state.batch,
        requires=state.requires,
        cached=state.source is not None,
        params=record.spec.params,
        metrics={
            name: MetricView(curve.min, curve.max, curve.last)
            for name, curve in record.curves.items()
        },
        iterations=record.step,
        elapsed=record.elapsed,
        worker=record.worker,
        why=why,
    )


def _describe_environment(connection: Connection, record: Record) -> EnvironmentView:
    label, environment, image_digest = read_environment(connection, record)
    return EnvironmentView(
        name=label,
        python=environment.python if environment else None,
        packages=environment.pins if environment else {},
        image=record.spec.options.image,
        image_digest=image_digest or None,
    )


def _describe_attempt(attempt: Attempt) -> AttemptView:
    return AttemptView(
        number=attempt.number,
        worker=attempt.worker,
        started=attempt.started,
        ended=attempt.ended,
        cause=attempt.cause,
        detail=attempt.detail,
        peak=attempt.peak,
        gpu_peak=attempt.gpu_peak,
    )


def _describe_file(content: Stored) -> FileView:
    return FileView(
        content.size, content.node if content.node_local_reason else None, content.digest
    )
