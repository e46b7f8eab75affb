"""Reads jobs' records, singly and through the indexes."""

import contextlib
import json
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import DamagedRecord, JobNotFound, JobyardError
from tasks_pkg.model.metrics import STEP, Curve, int_if_whole
from tasks_pkg.model.record import JobState, Record
from tasks_pkg.model.states import Status
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient, decoded, pairs
from tasks_pkg.store.connection.paging import run_paged
from tasks_pkg.store.connection.pubsub import Subscription
from tasks_pkg.store.jobs import scripts, spec_templates
from tasks_pkg.store.jobs.indexes import count_in, ids_below

logger = logging.getLogger("jobyard")

_READ_AT_ONCE = 250


def not_found(job: str) -> JobNotFound:
    return JobNotFound(
        f"There is no job {job!r} in this pool. "
        "`jobyard ls` lists the jobs, and `jobyard table` a batch's."
    )


def decode_record(reply: Sequence[Any]) -> Record:
    """Decode what `read` in records.lua returns for a job."""
    state_text, template, overrides, metrics, counted_tokens, elapsed, now = reply
    state, counted = decode(state_text, JobState), decoded(counted_tokens)
    curves = {name.decode(): value for name, value in pairs(metrics).items() if value}
    step = curves.pop(STEP, None)
    return Record(
        state=state,
        spec=spec_templates.join(spec_templates.SpecParts(template, overrides)),
        curves={name: decode(value, Curve) for name, value in sorted(curves.items())},
        step=None if step is None else int_if_whole(json.loads(step)),
        now=float(now),
        counted_attempts=tuple(attempt for attempt in state.logged if attempt.token in counted),
        elapsed=round(float(elapsed), 3) if counted else None,
    )


class Records:
    """The pool's jobs, for reading."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def get(self, job: str) -> Record:
        [reply] = self._client.run(scripts.ReadJobs([job]))
        if reply == []:
            raise not_found(job)
        return self._decode(job, reply)

    def get_many(self, jobs: Sequence[str]) -> Iterator[Record]:
        """Yield the records of those of `jobs` that exist. A damaged one gives only a warning."""
        for job, reply in zip(jobs, run_paged(self._client, scripts.ReadJobs, jobs), strict=True):
            if reply != []:
                try:
                    yield self._decode(job, reply)
                except DamagedRecord as error:
                    logger.warning("%s", error)

    def state(self, job: str) -> JobState:
        """Read only a job's state, which is cheaper than its whole record."""
        text = self._client.call(lambda redis: redis.hget(keys.job(job), "head"))
        if text is None:
            raise not_found(job)
        with self._noting_damage(job):
            return decode(text, JobState)

    def active(self) -> list[str]:
        """Return the jobs that have an open attempt."""
        indexes = [keys.by_status(status) for status in Status if status.active]
        return [job for index in indexes for job in self._client.sorted_members(index)]

    def damaged(self) -> dict[str, str]:
        """Return what is wrong with each record that some process has failed to use."""
        found = self._client.fields(keys.damaged())
        return {job.decode(): problem.decode(errors="replace") for job, problem in found.items()}

    def resolve(self, prefix: str) -> str:
        """Return the id of the one job whose id starts with `prefix`."""
        if found := self._client.complete_id(keys.ids(), prefix):
            return found
        raise not_found(prefix)

    def all(self) -> Iterator[Record]:
        """Yield every job, newest first. None is missed that exists for the whole time."""
        below = float("inf")
        while page := ids_below(self._client, [keys.jobs()], below, _READ_AT_ONCE):
            yield from self.get_many(page.jobs)
            below = page.last_seq

    def count(self, statuses: Sequence[Status]) -> int:
        return count_in(self._client, [keys.by_status(status) for status in statuses])

    def watch(self, ids: Sequence[str]) -> Subscription:
        """Subscribe to the changes of some jobs or batches: statuses, log text and metrics."""
        return Subscription(self._client, list(map(keys.updates, ids)))

    def _decode(self, job: str, reply: Any) -> Record:
        with self._noting_damage(job):
            return decode_record(reply)

    @contextlib.contextmanager
    def _noting_damage(self, job: str) -> Iterator[None]:
        """Turn a failure to decode a record into `DamagedRecord`, and note it for `doctor`."""
        try:
            yield
        except (TypeError, ValueError) as error:
            note = "HSET", keys.damaged(), job, str(error)
            with contextlib.suppress(JobyardError):
                self._client.without_retries().pipeline([note])
            raise DamagedRecord.of(job) from error
