"""Creates, finds and deletes sets of shards."""

import json

from tasks_pkg.model.record import new_id
from tasks_pkg.model.shards import ShardPlan
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.shards import scripts
from tasks_pkg.store.shards.session import ShardSession, not_found


class ShardSets:
    """The pool's sets of shards."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def create(self, plan: ShardPlan, retries: int, timeout: float | str | None) -> str:
        session = self.session(new_id())
        settings = {
            "layout": json.dumps([plan.size, plan.epochs, plan.seed]),
            "retries": str(retries),
            "timeout": str(timeout or ""),
        }
        session.add_plan(plan, settings)
        return session.id

    def session(self, set_id: str, holder: str = "", job: str | None = None) -> ShardSession:
        """Start working on a set. The holder is an attempt's token, or a client's "ID/LEASE"."""
        return ShardSession(self._client, set_id, holder, job)

    def resolve(self, prefix: str) -> str:
        if found := self._client.complete_id(keys.shard_sets(), prefix):
            return found
        raise not_found(prefix)

    def all(self) -> dict[str, float]:
        """Return every set, newest first, with the last time that it grew or finished."""
        ids = self._client.sorted_members(keys.shard_sets())
        times = self._client.pipeline(
            [("HMGET", keys.shard_set(set_id), "created", "stirred") for set_id in ids]
        )
        rows = [
            (float(created), set_id, float(updated or created))
            for set_id, (created, updated) in zip(ids, times, strict=True)
            if created
        ]
        return {set_id: updated for _, set_id, updated in sorted(rows, reverse=True)}

    def renew(self, holder: str, *, leaving: bool = False) -> bool:
        """Renew a client's lease, or give its shards back. Return whether it still holds any."""
        return bool(self._client.run(scripts.RenewLease(holder, leaving)))

    def retries(self, set_id: str) -> int:
        found = self._client.call(lambda redis: redis.hget(keys.shard_set(set_id), "retries"))
        if found is None:
            raise not_found(set_id)
        return int(found)

    def note_consumers(self, set_id: str, batch: str) -> None:
        self._client.call(lambda redis: redis.sadd(keys.shard_consumers(set_id), batch))

    def consumers(self, set_id: str) -> list[str]:
        """Return the batches that `Shards.run` has started."""
        return self._client.set_members(keys.shard_consumers(set_id))

    def delete(self, set_id: str) -> None:
        while self._client.run(scripts.DeleteSet(set_id)):
            pass
