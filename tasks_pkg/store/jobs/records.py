"""Reading jobs' records, singly and through the indexes."""

import json
from collections.abc import Iterator, Sequence
from itertools import compress, islice
from typing import Any

from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import JobNotFound
from tasks_pkg.model.metrics import STEP, Curve, whole
from tasks_pkg.model.record import JobState, Record
from tasks_pkg.model.states import Priority, Status
from tasks_pkg.store.connection.client import RedisClient, pairs
from tasks_pkg.store.connection.pubsub import Subscription
from tasks_pkg.store.jobs import spec_templates
from tasks_pkg.store.keys import key

_PAGE = 250


def not_found(job: str) -> JobNotFound:
    return JobNotFound(
        f"There is no job {job!r} in this pool. "
        "`jobyard ls` lists the jobs, and `jobyard table` a batch's."
    )


def decode_record(reply: Sequence[Any]) -> Record | None:
    if not reply:
        return None
    state, mold, own, flat, now = reply
    curves = {name.decode(): value for name, value in pairs(flat).items()}
    step = curves.pop(STEP, None)
    return Record(
        state=decode(state, JobState),
        spec=spec_templates.join(mold, own),
        curves={name: decode(value, Curve) for name, value in sorted(curves.items())},
        step=None if step is None else whole(json.loads(step)),
        now=float(now),
    )


class Records:
    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def get(self, job: str) -> Record:
        if record := next(self.get_many([job]), None):
            return record
        raise not_found(job)

    def get_many(self, jobs: Sequence[str]) -> Iterator[Record]:
        """The records of those of `jobs` that exist."""
        for start in range(0, len(jobs), _PAGE):
            replies = self._client.run("read_jobs", *jobs[start : start + _PAGE])
            yield from filter(None, map(decode_record, replies))

    def state(self, job: str) -> JobState:
        data = self._client.command("HGET", key("job", job), "head")
        if data is None:
            raise not_found(job)
        return decode(data, JobState)

    def resolve(self, prefix: str) -> str:
        """The id that starts with `prefix`."""
        if found := self._client.starting_with(key("ids"), prefix):
            return found
        raise not_found(prefix)

    def find(
        self,
        *,
        statuses: Sequence[Status] = (),
        queue: str | None = None,
        project: str | None = None,
        tags: Sequence[str] = (),
        batch: str | None = None,
        limit: int | None = None,
    ) -> list[Record]:
        """The jobs that have one of the statuses and all of the rest, newest first."""

        def wanted(record: Record) -> bool:
            state = record.state
            return (
                (not statuses or state.status in statuses)
                and queue in (None, state.queue)
                and project in (None, state.project)
                and batch in (None, state.batch)
                and set(tags) <= set(state.tags)
            )

        # Each choice is a set of indexes that between them hold every match. Read the smallest.
        choices = [[key("jobs")], *([key("tag", tag)] for tag in tags)]
        choices += [[key("status", status) for status in set(statuses)]] if statuses else []
        choices += [[key("queue", queue)]] if queue is not None else []
        choices += [[key("project", project)]] if project is not None else []
        choices += (
            [[key("members", batch, each) for each in set(statuses or Status)]] if batch else []
        )
        indexes = min(choices, key=self._count) if len(choices) > 1 else choices[0]
        page = min(limit or _PAGE, _PAGE) if len(choices) == 1 else _PAGE
        return list(islice(filter(wanted, self._newest_first(indexes, page)), limit))

    def all(self) -> Iterator[Record]:
        """Newest first, a page at a time. None is missed that exists throughout."""
        return self._newest_first([key("jobs")], _PAGE)

    def waiting_queues(self) -> set[str]:
        """Those with jobs that wait for a worker, and those of the newest that are held."""
        lines = [line.decode() for line in self._client.command("SMEMBERS", key("lines"))]
        sizes = self._client.each([("EXISTS", key("line", line)) for line in lines])
        held = {each.state.queue for each in self.find(statuses=[Status.QUEUED], limit=1000)}
        return held | {line.rpartition(":")[0] for line in compress(lines, sizes)}

    def count(self, statuses: Sequence[Status]) -> int:
        return self._count([key("status", status) for status in statuses])

    def count_ahead(self, states: Sequence[JobState]) -> list[int]:
        """For each job that is queued, how many of its queue go before it."""
        order = list(Priority)

        def ask(client: Any) -> list[int | None]:
            pipe = client.pipeline(transaction=False)
            for state in states:
                if state.status is Status.QUEUED:
                    pipe.zrank(key("line", state.queue, state.priority), state.id)
                    for higher in order[: order.index(state.priority)]:
                        pipe.zcard(key("line", state.queue, higher))
            return list(pipe.execute())

        counts = (count or 0 for count in self._client.call(ask))
        return [
            sum(islice(counts, order.index(state.priority) + 1))
            if state.status is Status.QUEUED
            else 0
            for state in states
        ]

    def watch(self, jobs: Sequence[str]) -> Subscription:
        """Notices of new statuses, log text and metrics."""
        return Subscription(self._client, [key("job", job) for job in jobs])

    def _count(self, indexes: Sequence[str]) -> int:
        return self._client.call(lambda client: sum(client.zcard(index) for index in indexes))

    def _newest_first(self, indexes: Sequence[str], page: int) -> Iterator[Record]:
        def page_below(score: bytes) -> list[tuple[bytes, bytes]]:
            span = (b"(" + score, "-inf", "WITHSCORES", "LIMIT", 0, page)
            parts = self._client.read_together(
                *(("ZREVRANGEBYSCORE", each, *span) for each in indexes)
            )
            rows = [row for part in parts for row in pairs(part).items()]
            return sorted(rows, key=lambda row: -float(row[1]))[:page]

        below = b"+inf"
        while rows := page_below(below):
            yield from self.get_many([job.decode() for job, _ in rows])
            below = rows[-1][1]
