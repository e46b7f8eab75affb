"""Submits jobs, and makes the other changes that users ask for."""

import os
from collections.abc import Sequence

from more_itertools import chunked
from msgspec import Struct

from tasks_pkg.celery_bridge.formats import control_channel, revokes_in
from tasks_pkg.model import capabilities
from tasks_pkg.model.errors import WrongState
from tasks_pkg.model.record import JobState, new_id
from tasks_pkg.model.resources import encode_request
from tasks_pkg.model.spec import Spec
from tasks_pkg.model.values.text import one_line
from tasks_pkg.store.cache.entries import CacheDecision
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.connection.pubsub import PubSubMessage
from tasks_pkg.store.jobs import scripts, spec_templates
from tasks_pkg.store.jobs.records import not_found
from tasks_pkg.store.scripting.script import new_token

_SUBMITTED_AT_ONCE = 200
_OVERHEAD_PER_JOB = 2000
"""Bytes of Redis's memory for a job's indexes, ticket and backend entry."""


class NewJob(Struct, frozen=True):
    """A job that is about to be recorded."""

    spec: Spec
    decision: CacheDecision = CacheDecision()
    batch: str | None = None
    index: int | None = None
    batch_size: int | None = None


class Jobs:
    """The transitions that users ask for. A refused one raises `JobNotFound` or `WrongState`."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def submit(self, new_jobs: Sequence[NewJob], owner: str) -> list[str]:
        """Record jobs whose blobs are in the store already, and return their ids."""
        parts = [spec_templates.split(job.spec) for job in new_jobs]
        self._client.require_memory(
            sum(map(len, {part.template for part in parts}))
            + sum(len(part.overrides) + _OVERHEAD_PER_JOB for part in parts)
        )
        pages = chunked(zip(new_jobs, parts, strict=True), _SUBMITTED_AT_ONCE)
        return [job for page in pages for job in self._submit_page(page, owner)]

    def launch(self, job: str, queue: str | None, decision: CacheDecision) -> None:
        self._request(scripts.Launch(job, new_token(), queue, decision))

    def stop(self, job: str, grace: float | None) -> None:
        self._request(scripts.Stop(job, new_token(), "A user asked for it.", grace))

    def resume(self, job: str) -> None:
        self._request(scripts.Resume(job, new_token()))

    def reset(self, job: str) -> None:
        self._request(scripts.Reset(job, new_token()))

    def delete(self, job: str, *, force: bool) -> None:
        self._request(scripts.Delete(job, new_token(), force))

    def prune(self, state: JobState) -> bool:
        """Delete a job unless it has moved on from `state` or is needed. Return whether it went."""
        return bool(self._client.run(scripts.Prune(state.id, state.status, len(state.attempts))))

    def obey_revokes(self, messages: Sequence[PubSubMessage]) -> None:
        """Stop the jobs that Celery's control commands among `messages` revoke."""
        for message in messages:
            if message.channel == control_channel(self._client.address.db):
                for job, request_id in revokes_in(message.data):
                    detail = "It was revoked through Celery."
                    self._client.run(scripts.Stop(job, request_id, detail, None))

    def _submit_page(
        self, page: Sequence[tuple[NewJob, spec_templates.SpecParts]], owner: str
    ) -> list[str]:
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
            if self._client.run(scripts.Submit(jobs, templates)) == b"ok":
                return ids

    def _request(self, request: scripts.JobRequest) -> None:
        reply = self._client.run(request).decode()
        if reply == "missing":
            raise not_found(request.job)
        if reply != "ok":
            raise WrongState.refusal(type(request).__name__.lower(), request.job, reply)


def _initial_state(job: NewJob) -> dict[str, object]:
    """Return what the scripts need to know of a new job, since they never read its spec."""
    spec, options, title = job.spec, job.spec.options, job.spec.title
    requires = capabilities.required_by(options)
    state: dict[str, object] = {
        "name": options.name or title,
        "label": one_line(repr(spec.params), 300),
        "queue": options.queue,
        "priority": options.priority,
        "project": options.project or one_line(os.path.basename(spec.origin.root), 200),
        "tags": options.tags or None,
        "requires": requires or None,
        "retries": options.retries or 0,
        "timeout": options.timeout,
        "grace": options.grace,
        "after": [{"kind": on.kind, "id": on.id, "size": on.size} for on in spec.after] or None,
        "always": options.always or None,
        "batch": job.batch,
        "index": job.index,
        "batch_size": job.batch_size,
    }
    if options.need or requires:
        state["request"] = state["original_request"] = encode_request(options.need, requires)
    if spec.identity:
        state |= {"cache": options.cache, "code": spec.code_version, "target": title}
    return state
