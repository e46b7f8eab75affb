"""Sets of shards, and the desk at which one holder works on one of them."""

import contextlib
import dataclasses
import json
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from tasks_pkg.model.errors import InvalidInput, NotFound
from tasks_pkg.model.metrics import whole
from tasks_pkg.model.record import ID_LENGTH
from tasks_pkg.model.shards import KINDS, Failure, Plan, Progress, Range
from tasks_pkg.model.values import limits
from tasks_pkg.store.attempts.writer import Superseded
from tasks_pkg.store.connection.client import Arg, RedisClient, pairs
from tasks_pkg.store.connection.pubsub import Subscription
from tasks_pkg.store.keys import key

_PAGE = 1000

Taken = tuple[str, Range]
"""A shard's name in the store, and its range."""


class ShardSets:
    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def create(self, plan: Plan, retries: int, timeout: float | str | None) -> str:
        session = self.session(secrets.token_hex(ID_LENGTH // 2))
        layout = json.dumps([plan.size, plan.epochs, plan.seed])
        session.add_plan(plan, "layout", layout, "retries", retries, "timeout", timeout)
        return session.id

    def session(self, set_id: str, holder: str = "", job: str = "") -> "ShardSession":
        """The holder is a job's token, or a client's "ID/LEASE"."""
        return ShardSession(self._client, set_id, holder, job)

    def resolve(self, prefix: str) -> str:
        if found := self._client.starting_with(key("shard_sets"), prefix):
            return found
        raise _not_found(prefix)

    def all(self) -> dict[str, float]:
        """Newest first, each with the last time that it was added to, or finished."""
        ids = [each.decode() for each in self._client.command("ZRANGE", key("shard_sets"), 0, -1)]
        times = self._client.each(
            [("HMGET", key("shards", each), "created", "stirred") for each in ids]
        )
        made = [
            (float(at), each, float(last or at))
            for each, (at, last) in zip(ids, times, strict=True)
            if at
        ]
        return {each: last for _, each, last in sorted(made, reverse=True)}

    def renew(self, holder: str, *, leaving: bool = False) -> bool:
        """Whether the client still holds any shard."""
        return bool(self._client.run("shards/renew", holder, leaving))

    def retries(self, set_id: str) -> int:
        found = self._client.command("HGET", key("shards", set_id), "retries")
        if found is None:
            raise _not_found(set_id)
        return int(found)

    def note_consumers(self, set_id: str, batch: str) -> None:
        self._client.command("SADD", key("shards", set_id, "batches"), batch)

    def consumers(self, set_id: str) -> list[str]:
        """The batches that `run` has started."""
        found = self._client.command("SMEMBERS", key("shards", set_id, "batches"))
        return sorted(batch.decode() for batch in found)

    def delete(self, set_id: str) -> None:
        self._client.run("shards/delete", set_id)


class ShardSession:
    """Its VERBS take and give JSON's types, since a job's supervisor calls them for it."""

    VERBS = ("exchange", "await_news", "add", "progress", "failures", "retry", "close")

    def __init__(self, client: RedisClient, set_id: str, holder: str, job: str) -> None:
        self._client = client
        self.id = set_id
        self._holder = holder
        self._job = job
        self._plans: dict[int, Plan] = {}
        self._idle_subscriptions: list[Subscription] = []

    def exchange(
        self, report: Mapping[str, Any] | None, take: str | None, own: Sequence[str]
    ) -> Taken | int:
        """See lua/shards/exchange.lua."""
        request: dict[str, Any] = {"take": take, "own": own} if take else {}
        if report:
            counters = report.get("counters", {}).items()
            request["report"] = {**report, "counters": [str(x) for each in counters for x in each]}
        verdict, *found = self._client.run(
            "shards/exchange", self.id, self._job, self._holder, json.dumps(request)
        )
        self._require(verdict)
        return found[0] if isinstance(found[0], int) else (found[0].decode(), self._range(found[0]))

    def await_news(self, seconds: float) -> None:
        """Return when a shard may have come free, or the set may have finished."""
        try:
            subscription = self._idle_subscriptions.pop()
        except IndexError:
            subscription = Subscription(self._client, [key("job", self.id)])
        subscription.wait(seconds)
        self._idle_subscriptions.append(subscription)

    def add(self, files: list[tuple[str, int, int]], kind: str, version: int | str | None) -> None:
        layout = self._client.command("HGET", key("shards", self.id), "layout")
        if layout is None:
            raise _not_found(self.id)
        size, epochs, seed = json.loads(layout)
        if kind != "training":
            epochs, seed = 1, None
        self.add_plan(Plan(files, size, epochs, seed, kind, version))

    def add_plan(self, plan: Plan, *settings: str | float | None) -> None:
        if plan.count > limits.SHARDS:
            raise InvalidInput(
                f"That is {plan.count:,} shards, and the limit is {limits.SHARDS:,}. "
                "Give a larger size."
            )
        text = json.dumps([getattr(plan, each.name) for each in dataclasses.fields(plan)])
        self._client.reserve(len(text))
        self._request("add", text, plan.count, KINDS.index(plan.kind), *settings)

    def progress(self) -> Progress:
        (layout, total, done), doing, failed, counters = self._client.read_together(
            ("HMGET", key("shards", self.id), "layout", "total", "done"),
            ("HLEN", key("shards", self.id, "doing")),
            ("HLEN", key("shards", self.id, "failed")),
            ("HGETALL", key("shards", self.id, "counters")),
        )
        if layout is None:
            raise _not_found(self.id)
        totals = {
            name.decode(): whole(json.loads(amount))
            for name, amount in sorted(pairs(counters).items())
        }
        done = int(done or 0)
        return Progress(int(total or 0) - doing - done - failed, doing, done, failed, totals)

    def failures(self, limit: int | None) -> list[Failure]:
        failed = self._failed(limit)
        return [
            Failure(*self._range(shard), failed[shard].decode(errors="replace"))
            for shard in sorted(failed, key=lambda each: list(map(int, each.split(b":"))))
        ][:limit]

    def retry(self) -> None:
        failed = list(self._failed(None))
        for at in range(0, len(failed), _PAGE):
            self._request("retry", *failed[at : at + _PAGE])

    def close(self) -> None:
        """Let go of its connections, until the next wait."""
        with contextlib.suppress(IndexError):
            while True:
                self._idle_subscriptions.pop().close()

    def _failed(self, limit: int | None) -> dict[bytes, bytes]:
        def read(client: Any) -> dict[bytes, bytes]:
            failed = {}
            for shard, message in client.hscan_iter(key("shards", self.id, "failed"), count=_PAGE):
                failed[shard] = message
                if limit is not None and len(failed) >= max(limit, _PAGE):
                    break
            return failed

        return self._client.call(read)

    def _range(self, shard: bytes) -> Range:
        plan, index = map(int, shard.split(b":"))
        if plan not in self._plans:
            text = self._client.bulk.command("LINDEX", key("shards", self.id, "plans"), plan)
            if text is None:
                raise _not_found(self.id)
            self._plans[plan] = Plan(*json.loads(text))
        return self._plans[plan].shard(index)

    def _request(self, verb: str, *args: Arg) -> None:
        request = secrets.token_hex(8)
        self._require(
            self._client.bulk.run(
                f"shards/{verb}", self.id, request, self._job, self._holder, *args
            )
        )

    def _require(self, verdict: bytes) -> None:
        if verdict == b"gone":
            raise Superseded
        if verdict == b"missing":
            raise _not_found(self.id)


def _not_found(word: str) -> NotFound:
    return NotFound(f"There are no shards {word!r} in this pool. `jobyard shards` lists them.")
