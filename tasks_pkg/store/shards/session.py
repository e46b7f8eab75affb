"""One holder's work on one set of shards."""

import contextlib
import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

from more_itertools import chunked

from tasks_pkg.model.errors import InvalidInput, NotFound
from tasks_pkg.model.metrics import int_if_whole
from tasks_pkg.model.shards import KINDS, Exchanged, Failure, Progress, Range, ShardPlan
from tasks_pkg.model.values import limits
from tasks_pkg.store import keys
from tasks_pkg.store.attempts.writer import Superseded
from tasks_pkg.store.connection.client import PAGE, RedisClient, pairs
from tasks_pkg.store.connection.pubsub import Subscription
from tasks_pkg.store.scripting.script import new_token
from tasks_pkg.store.shards import scripts


def not_found(set_id: str) -> NotFound:
    return NotFound(f"There are no shards {set_id!r} in this pool. `jobyard shards` lists them.")


class ShardSession:
    """Takes and reports shards. It uses only JSON's types, so a worker can call it for a job."""

    def __init__(self, client: RedisClient, set_id: str, holder: str, job: str | None) -> None:
        self._client = client
        self.id = set_id
        self._caller = set_id, job, holder
        self._plans: dict[int, ShardPlan] = {}
        self._idle_subscriptions: list[Subscription] = []
        """Several threads may wait at once, and each needs a subscription of its own."""

    def exchange(
        self, report: Mapping[str, Any] | None, take: str | None, own: Sequence[str]
    ) -> Exchanged:
        """Report on one shard and take another. See `Exchange` in scripts.py for the arguments."""
        sent = None
        if report:
            counters = {name: str(amount) for name, amount in report.get("counters", {}).items()}
            sent = scripts.ShardReport(
                report["id"], report["outcome"], report.get("message"), counters
            )
        verdict, *rest = self._client.run(scripts.Exchange(*self._caller, sent, take, own))
        self._require_ok(verdict)
        if isinstance(found := rest[0], int):
            return Exchanged(held_by_others=found)
        return Exchanged(found.decode(), self._range(found.decode()))

    def await_news(self, seconds: float) -> None:
        """Wait until a shard may have come free or the set may have finished, or the time is up."""
        try:
            subscription = self._idle_subscriptions.pop()
        except IndexError:
            subscription = Subscription(self._client, [keys.updates(self.id)])
        subscription.wait(seconds)
        self._idle_subscriptions.append(subscription)

    def add(self, files: list[tuple[str, int, int]], kind: str, version: int | str | None) -> None:
        """Add shards of the set's size. Only training shards get its epochs and its shuffle."""
        layout = self._client.call(lambda redis: redis.hget(keys.shard_set(self.id), "layout"))
        if layout is None:
            raise not_found(self.id)
        size, epochs, seed = json.loads(layout)
        if kind != "training":
            epochs, seed = 1, None
        self.add_plan(ShardPlan(files, size, epochs, seed, kind, version))

    def add_plan(self, plan: ShardPlan, settings: Mapping[str, str] | None = None) -> None:
        """Add a plan's shards. With `settings`, this creates the set."""
        if plan.count > limits.SHARDS:
            raise InvalidInput(
                f"That is {plan.count:,} shards, and the limit is {limits.SHARDS:,}. "
                "Give a larger size."
            )
        text = json.dumps([getattr(plan, field.name) for field in dataclasses.fields(plan)])
        self._client.require_memory(len(text))
        script = scripts.AddPlan(
            *self._caller, new_token(), text.encode(), plan.count, KINDS.index(plan.kind), settings
        )
        self._require_ok(self._client.bulk.run(script))

    def progress(self) -> Progress:
        (layout, total, done), doing, failed, counters = self._client.read_together(
            ("HMGET", keys.shard_set(self.id), "layout", "total", "done"),
            ("HLEN", keys.shards_doing(self.id)),
            ("HLEN", keys.shards_failed(self.id)),
            ("HGETALL", keys.shard_counters(self.id)),
        )
        if layout is None:
            raise not_found(self.id)
        totals = {
            name.decode(): int_if_whole(json.loads(amount))
            for name, amount in sorted(pairs(counters).items())
        }
        done = int(done or 0)
        return Progress(int(total or 0) - doing - done - failed, doing, done, failed, totals)

    def failures(self, limit: int | None) -> list[Failure]:
        messages = self._failure_messages(limit)
        shards = sorted(messages, key=_plan_and_index)[:limit]
        return [Failure(*self._range(shard), messages[shard]) for shard in shards]

    def retry(self) -> None:
        """Put the failed shards back, with fresh retries."""
        for page in chunked(self._failure_messages(None), PAGE):
            script = scripts.RetryShards(*self._caller, new_token(), page)
            self._require_ok(self._client.bulk.run(script))

    def close(self) -> None:
        """Close the connections that `await_news` keeps. The session can still be used."""
        with contextlib.suppress(IndexError):
            while True:
                self._idle_subscriptions.pop().close()

    def _failure_messages(self, limit: int | None) -> dict[str, str]:
        """Read at least `limit` failed shards, or all of them, with their messages."""

        def read(redis: Any) -> dict[str, str]:
            messages = {}
            for shard, message in redis.hscan_iter(keys.shards_failed(self.id), count=PAGE):
                messages[shard.decode()] = message.decode(errors="replace")
                if limit is not None and len(messages) >= max(limit, PAGE):
                    break
            return messages

        return self._client.call(read)

    def _range(self, shard: str) -> Range:
        plan, index = _plan_and_index(shard)
        if plan not in self._plans:
            text = self._client.bulk.call(
                lambda redis: redis.lindex(keys.shard_plans(self.id), plan)
            )
            if text is None:
                raise not_found(self.id)
            self._plans[plan] = ShardPlan(*json.loads(text))
        return self._plans[plan].shard(index)

    def _require_ok(self, verdict: bytes) -> None:
        if verdict == b"superseded":
            raise Superseded
        if verdict == b"missing":
            raise not_found(self.id)


def _plan_and_index(shard: str) -> tuple[int, int]:
    plan, index = shard.split(":")
    return int(plan), int(index)
