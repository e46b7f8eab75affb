"""Submits jobs, and makes the other changes that users ask for."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from more_itertools import constrained_batches
from msgspec import Struct, structs

from tasks_pkg.celery_bridge.formats import control_channel, revokes_in
from tasks_pkg.model import capabilities
from tasks_pkg.model.codec import convert
from tasks_pkg.model.errors import DamagedRecord, JobyardError, QueueBlocked, WrongState
from tasks_pkg.model.record import JobState, new_id
from tasks_pkg.model.resources import encode_request
from tasks_pkg.model.spec import Dependency, Spec
from tasks_pkg.model.states import Priority, Status
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import MB
from tasks_pkg.store.backlog.backlog import Backlog
from tasks_pkg.store.cache.entries import CacheDecision
from tasks_pkg.store.connection.client import RedisClient, decoded
from tasks_pkg.store.connection.pubsub import PubSubMessage
from tasks_pkg.store.jobs import scripts, spec_templates
from tasks_pkg.store.jobs.records import not_found
from tasks_pkg.store.schema import BUDGET, MANY_DEPENDENCIES
from tasks_pkg.store.scripting.script import new_token

_SUBMITTED_BYTES_AT_ONCE = 1 * MB
_OVERHEAD_PER_JOB = 2000
"""Bytes of Redis's memory for a job's indexes, ticket and backend entry."""
_OVERHEAD_PER_DEPENDENCY = 250
_DIGITS_OF_ENVIRONMENT = 16


class NewJob(Struct, frozen=True):
    """A job that is about to be recorded."""

    spec: Spec
    decision: CacheDecision = CacheDecision()
    batch: str | None = None
    index: int | None = None
    batch_size: int | None = None
    needs_file_server: bool = False
    """Whether some of its code or arguments are not in Redis."""


_SplitJob = tuple[NewJob, spec_templates.SpecParts]
"""A new job, and its spec in the two parts that are stored."""


class Changed(NamedTuple):
    """What a user's request did to one job."""

    job: str
    status: Status | None = None
    """Its new status. It has none if it was deleted, or if it refused."""
    refusal: JobyardError | None = None


class Jobs:
    """The transitions that users ask for. A job that refuses one does not hold up the others."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def submit(self, new_jobs: Sequence[NewJob], owner: str) -> list[str]:
        """Record jobs whose blobs are in the store already, and return their ids."""
        parts = [spec_templates.split(job.spec) for job in new_jobs]
        split_jobs = list(zip(new_jobs, parts, strict=True))
        templates_size = sum(map(len, {part.template for part in parts}))
        self._client.require_memory(templates_size + sum(map(_size_in_redis, split_jobs)))
        pages = constrained_batches(
            split_jobs, _SUBMITTED_BYTES_AT_ONCE, BUDGET, get_len=_size_in_redis, strict=False
        )
        return [job for page in pages for job in self._submit_page(page, owner)]

    def launch(self, decisions: Mapping[str, CacheDecision], queue: str | None) -> list[Changed]:
        """Queue drafts, each with the cache's decision on it."""

        def request(page: Sequence[str]) -> scripts.Launch:
            return scripts.Launch(page, new_token(), queue, {job: decisions[job] for job in page})

        return self._apply(request, list(decisions))

    def stop(self, jobs: Sequence[str], grace: float | None) -> list[Changed]:
        detail = "A user asked for it."
        return self._apply(lambda page: scripts.Stop(page, new_token(), detail, grace), jobs)

    def resume(self, jobs: Sequence[str], queue: str | None = None) -> list[Changed]:
        return self._apply(lambda page: scripts.Resume(page, new_token(), queue), jobs)

    def move(
        self, jobs: Sequence[str], priority: Priority | None, queue: str | None
    ) -> list[Changed]:
        return self._apply(lambda page: scripts.Move(page, new_token(), priority, queue), jobs)

    def reset(self, jobs: Sequence[str]) -> list[Changed]:
        return self._apply(lambda page: scripts.Reset(page, new_token()), jobs)

    def delete(self, jobs: Sequence[str], *, force: bool) -> list[Changed]:
        return self._apply(lambda page: scripts.Delete(page, new_token(), force), jobs)

    def relabel(self, jobs: Sequence[str], labels: scripts.Labels) -> list[Changed]:
        self._client.require_memory(len(jobs) * len(labels.note or ""))
        return self._apply(lambda page: scripts.Relabel(page, new_token(), labels), jobs)

    def prune(self, states: Sequence[JobState], keep_tags: Sequence[str] = ()) -> list[JobState]:
        """Delete jobs unless they have changed or are needed, and return the deleted ones."""
        choices = [
            scripts.PruneChoice(state.id, state.status, len(state.attempts)) for state in states
        ]
        removed, done = [], 0
        while done < len(choices):
            for outcome in self._client.run(
                scripts.Prune(choices[done : done + BUDGET], keep_tags)
            ):
                if isinstance(outcome, int):
                    choices[done] = structs.replace(choices[done], dependents_checked=outcome)
                    break
                if outcome == b"removed":
                    removed.append(states[done])
                done += 1
        return removed

    def obey_revokes(self, messages: Sequence[PubSubMessage]) -> None:
        """Stop the jobs that Celery's control commands among `messages` revoke."""
        for message in messages:
            if message.channel == control_channel(self._client.address.db):
                for job, request_id in revokes_in(message.data):
                    detail = "It was revoked through Celery."
                    self._client.run(scripts.Stop([job], request_id, detail, None))

    def _submit_page(self, page: Sequence[_SplitJob], owner: str) -> list[str]:
        templates = {parts.template_name: parts.template for _, parts in page}
        while True:  # It is tried again in the rare case that a random id is taken.
            ids = [new_id() for _ in page]
            jobs = [
                scripts.SubmittedJob(
                    _initial_state(job)
                    | {"id": job_id, "owner": owner, "template": parts.template_name},
                    parts.overrides,
                    job.spec.options.draft,
                    job.decision,
                )
                for job_id, (job, parts) in zip(ids, page, strict=True)
            ]
            match self._client.run(scripts.Submit(jobs, templates)):
                case [b"ok", tasks]:
                    Backlog(self._client).finish(tasks)
                    return ids
                case [b"blocked", queue]:
                    raise QueueBlocked.of(queue.decode())

    def _apply(
        self, request_for: Callable[[Sequence[str]], scripts.JobRequest], jobs: Sequence[str]
    ) -> list[Changed]:
        """Make a request a page at a time, and finish the backlog tasks that it causes."""
        changes: list[Changed] = []
        unfinished: list[bytes] = []
        while page := jobs[len(changes) : len(changes) + BUDGET]:
            request = request_for(page)
            outcomes, tasks = self._client.run(request)
            if not outcomes:
                raise JobyardError(f"An earlier try to change job {page[0]} failed halfway.")
            changes += map(partial(_changed, type(request).__name__.lower()), page, outcomes)
            unfinished += tasks
        Backlog(self._client).finish(dict.fromkeys(unfinished))
        return changes


def _changed(action: str, job: str, outcome: Sequence[bytes]) -> Changed:
    """Decode an outcome of requests.lua."""
    match decoded(outcome):
        case ["done"]:
            return Changed(job)
        case ["done", status]:
            return Changed(job, convert(status, Status))
        case ["wrong_state", status]:
            return Changed(job, refusal=WrongState.refusal(action, job, status))
        case ["blocked", queue]:
            return Changed(job, refusal=QueueBlocked.of(queue))
        case ["damaged"]:
            return Changed(job, refusal=DamagedRecord.of(job))
    return Changed(job, refusal=not_found(job))


def _size_in_redis(split_job: _SplitJob) -> int:
    job, parts = split_job
    dependencies = _OVERHEAD_PER_DEPENDENCY * len(job.spec.after)
    curves = job.decision.own_curves.size if job.decision.own_curves else 0
    note = len(job.spec.options.note or "")
    return len(parts.overrides) + _OVERHEAD_PER_JOB + dependencies + curves + note


def _stored_dependency(dependency: Dependency) -> dict[str, object]:
    size = dependency.size if dependency.kind == "batch" else None
    return {"kind": dependency.kind, "id": dependency.id, "size": size}


def _environment_digest(spec: Spec) -> str:
    options = spec.options
    chosen = options.environment, options.image, spec.origin.interpreter, spec.environment
    return hashlib.sha256(repr(chosen).encode()).hexdigest()[:_DIGITS_OF_ENVIRONMENT]


def _initial_state(job: NewJob) -> dict[str, object]:
    """Return what the scripts need to know of a new job, since they never read its spec."""
    spec, options, title = job.spec, job.spec.options, job.spec.title
    requires = capabilities.required_by(spec)
    if job.needs_file_server:
        requires += (capabilities.FILE_SERVER,)
    after = list(spec.after)
    if len(after) > MANY_DEPENDENCIES:
        after.sort(key=lambda on: on.id)  # dependencies/watches.lua says why.
    state: dict[str, object] = {
        "name": options.name or title,
        "label": one_line(repr(spec.params), 300),
        "queue": options.queue,
        "priority": options.priority,
        "project": options.project or one_line(os.path.basename(spec.origin.root), 200),
        "tags": options.tags or None,
        "note": options.note or None,
        "requires": requires or None,
        "retries": options.retries or 0,
        "timeout": options.timeout,
        "grace": options.grace,
        "after": [_stored_dependency(on) for on in after] or None,
        "always": options.always or None,
        "preemptible": options.preemptible or None,
        "batch": job.batch,
        "index": job.index,
        "batch_size": job.batch_size,
    }
    if spec.identity or job.batch:
        state["environment_digest"] = _environment_digest(spec)
    if options.need or requires:
        state["request"] = state["original_request"] = encode_request(options.need, requires)
    if spec.identity:
        state |= {"cache": options.cache, "code": spec.code_version, "target": title}
    return state
