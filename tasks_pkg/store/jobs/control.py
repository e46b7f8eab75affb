"""The transitions that users ask for."""

import os
import secrets
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from tasks_pkg.model.codec import encode
from tasks_pkg.model.errors import WrongState
from tasks_pkg.model.record import ID_LENGTH
from tasks_pkg.model.spec import Spec
from tasks_pkg.model.values.text import one_line
from tasks_pkg.store.cache.entries import CacheDecision
from tasks_pkg.store.connection.client import Arg, RedisClient
from tasks_pkg.store.connection.pubsub import PubSubMessage, revokes_in
from tasks_pkg.store.jobs import spec_templates
from tasks_pkg.store.jobs.records import not_found
from tasks_pkg.store.keys import key

_MENDS = {
    ("launch", "stopped"): "Resume it, or reset it first.",
    ("launch", "failed"): "Resume it, or reset it first.",
    ("launch", "completed"): "Reset it first to run it again.",
    ("resume", "created"): "Launch it.",
    ("resume", "stopping"): "Wait until it has stopped.",
    ("resume", "completed"): "Reset and launch it to run it again.",
    ("delete", "running"): "Stop it first, or force it.",
    ("delete", "stopping"): "Wait until it has stopped, or force it.",
}
_PAGE = 200


class NewJob(Struct, frozen=True):
    """A job that is about to be recorded."""

    spec: Spec
    decision: CacheDecision = CacheDecision()
    batch: str | None = None
    index: int | None = None
    among: int | None = None
    """The size of its batch."""


class Jobs:
    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def submit(self, new_jobs: Sequence[NewJob]) -> list[str]:
        """Record jobs, whose blobs are in the store already, and return their ids."""
        parts = [spec_templates.split(each.spec) for each in new_jobs]
        names = {mold: spec_templates.name_of(mold) for mold in {mold for mold, _ in parts}}
        # Each job's indexes, ticket and backend entry take room too.
        self._client.reserve(sum(map(len, names)) + sum(len(own) + 2000 for _, own in parts))
        ids: list[str] = []
        while page := new_jobs[len(ids) : len(ids) + _PAGE]:
            fresh = [secrets.token_hex(ID_LENGTH // 2) for _ in page]
            words: list[bytes] = []
            sent = set()
            for job, new_job, (mold, own) in zip(
                fresh, page, parts[len(ids) : len(ids) + _PAGE], strict=True
            ):
                state = _state(new_job) | {"id": job, "mold": names[mold]}
                words += [encode([state, new_job.decision]), own, b"" if mold in sent else mold]
                sent.add(mold)
            if self._client.run("submit", *words) == b"ok":
                ids += fresh
        return ids

    def launch(self, job: str, queue: str | None, decision: CacheDecision) -> None:
        self._request("launch", job, queue, encode(decision))

    def stop(self, job: str, grace: float | None) -> None:
        self._request("stop", job, "A user asked for it.", grace)

    def resume(self, job: str) -> None:
        self._request("resume", job)

    def reset(self, job: str) -> None:
        self._request("reset", job)

    def delete(self, job: str, *, force: bool) -> None:
        self._request("delete", job, force)

    def prune(self, job: str, ended_before: float) -> bool:
        """Delete it, unless it has come to be wanted again."""
        return bool(self._client.run("delete", job, "", False, ended_before) == b"ok")

    def obey_revokes(self, notices: list[PubSubMessage]) -> list[str]:
        """Stop the jobs that Celery's control commands among `notices` name, and return them."""
        controls = [notice for notice in notices if not notice.channel.startswith(key())]
        revokes = [revoke for notice in controls for revoke in revokes_in(notice)]
        detail = "It was revoked through Celery."
        return [
            job
            for job, request in revokes
            if self._client.run("stop", job, request, detail, None) == b"ok"
        ]

    def _request(self, verb: str, job: str, *args: Arg) -> None:
        reply = self._client.run(verb, job, secrets.token_hex(8), *args).decode()
        if reply == "missing":
            raise not_found(job)
        if reply != "ok":
            mend = _MENDS.get((verb, reply), "It has been launched already.")
            raise WrongState(f"Cannot {verb} job {job}, which is {reply}. {mend}")


def _state(new_job: NewJob) -> dict[str, Any]:
    """What the scripts need of a job. They never read its spec."""
    spec, options, title = new_job.spec, new_job.spec.options, new_job.spec.title
    state = {
        "name": options.name or title,
        "label": one_line(repr(spec.params), 300),
        "queue": options.queue,
        "priority": options.priority,
        "project": options.project or one_line(os.path.basename(spec.origin.root), 200),
        "tags": options.tags or None,
        "retries": options.retries or 0,
        "timeout": options.timeout,
        "grace": options.grace,
        "draft": options.draft or None,
        "after": [{"kind": each.kind, "id": each.id, "size": each.size} for each in spec.after]
        or None,
        "always": options.always or None,
        "batch": new_job.batch,
        "index": new_job.index,
        "among": new_job.among,
    }
    if options.need:
        state |= dict.fromkeys(["need", "asked"], encode(options.need).decode())
    if spec.identity:
        state |= {"cache": options.cache, "code": spec.code_version, "family": title}
    return {field: value for field, value in state.items() if value is not None}
