"""Creates, finds and pauses batches. hooks.lua keeps their indexes."""

import contextlib
import operator

from tasks_pkg.model.errors import NotFound
from tasks_pkg.model.pool.batch_state import BatchState
from tasks_pkg.model.record import new_id
from tasks_pkg.model.states import Status
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient, pairs
from tasks_pkg.store.lifecycle.limits import apply_limits, release_group
from tasks_pkg.store.scripting.script import Script


class RenameBatch(Script, frozen=True):
    batch: str
    name: str


class Batches:
    """The pool's batches."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def create(
        self,
        name: str,
        owner: str,
        max_parallel: int | None,
        paused_for: float | None,
        shards: str | None = None,
    ) -> str:
        """Make an empty batch. It is hidden until `publish`, so nobody waits on half of it."""
        batch, now = new_id(), self._client.now()
        optional = {
            "paused_until": now + paused_for if paused_for else None,
            "max_parallel": max_parallel,
            "shards": shards,
        }
        fields = {field: value for field, value in optional.items() if value}
        self._set(batch, {"name": name, "owner": owner, "created": now, **fields})
        return batch

    def publish(self, batch: str, name: str) -> None:
        """Let a batch be found by its id and its name."""
        now = self._client.now()
        self._client.call(
            lambda redis: (
                redis.pipeline()
                .zadd(keys.batches(), {batch: 0})
                .zadd(keys.batches_by_name(name), {batch: now})
                .execute()
            )
        )

    def rename(self, batch: str, name: str) -> None:
        self._client.run(RenameBatch(batch, name))

    def resolve(self, name_or_id: str) -> str:
        """Return the newest batch of this name, or else the one whose id starts with it."""
        index = keys.batches_by_name(name_or_id).encode(errors="replace")
        if newest := self._client.call(lambda redis: redis.zrevrange(index, 0, 0)):
            return str(newest[0].decode())
        if found := self._client.complete_id(keys.batches(), name_or_id):
            return found
        raise _not_found(name_or_id)

    def count_named(self, name: str) -> int:
        index = keys.batches_by_name(name).encode(errors="replace")
        return int(self._client.call(lambda redis: redis.zcard(index)))

    def ids(self) -> list[str]:
        return self._client.sorted_members(keys.batches())

    def all(self, limit: int | None = None) -> list[BatchState]:
        """Return every batch, newest first, or only the newest few."""
        ids = self.ids()
        times = self._client.pipeline([("HGET", keys.batch(batch), "created") for batch in ids])
        by_time = [(float(time), batch) for time, batch in zip(times, ids, strict=True) if time]
        states = []
        for _, batch in sorted(by_time, reverse=True)[:limit]:
            with contextlib.suppress(NotFound):  # It has just been deleted.
                states.append(self.state(batch))
        return states

    def state(self, batch: str) -> BatchState:
        """Read a batch's settings and its count of jobs in each status, at one moment."""
        (now, _), flat_fields, *counts = self._client.read_together(
            ("TIME",),
            ("HGETALL", keys.batch(batch)),
            *(("ZCARD", keys.members_by_status(batch, status)) for status in Status),
        )
        fields = pairs(flat_fields)
        if b"name" not in fields:
            raise _not_found(batch)
        return BatchState(
            id=batch,
            name=fields[b"name"].decode(),
            created=float(fields[b"created"]),
            counts=dict(zip(Status, counts, strict=True)),
            max_parallel=int(fields.get(b"max_parallel", 0)) or None,
            paused=b"paused" in fields or float(fields.get(b"paused_until", 0)) > int(now),
            owner=fields.get(b"owner", b"").decode() or None,
        )

    def members(self, batch: str, status: Status | None = None) -> list[str]:
        """Return a batch's jobs in their points' order, or one status's in submission order."""
        index = keys.members_by_status(batch, status) if status else keys.members(batch)
        return self._client.sorted_members(index)

    def first_unfinished(self, batch: str, limit: int) -> list[str]:
        """Return a batch's oldest jobs in each status that is not final."""
        indexes = [keys.members_by_status(batch, status) for status in Status if not status.final]
        pages = self._client.pipeline([("ZRANGE", index, 0, limit - 1) for index in indexes])
        return [job.decode() for page in pages for job in page]

    def member(self, batch: str, index: int) -> str:
        position = operator.index(index)
        found = self._client.call(
            lambda redis: redis.zrange(keys.members(batch), position, position)
        )
        if not found:
            raise IndexError(f"Batch {batch} has no job at {index}.")
        return str(found[0].decode())

    def pause(self, batch: str, *, seconds: float | None = None) -> None:
        """Pause a batch for some seconds, or else until `unpause`.

        A batch can have both kinds of pause, and the end of one leaves the other in force.
        """
        was_paused = self.state(batch).paused
        if seconds is None:
            self._set(batch, {"paused": 1})
        else:
            self._set(batch, {"paused_until": self._client.now() + seconds})
        if not was_paused:
            apply_limits(self._client, self.members(batch, Status.QUEUED))

    def unpause(self, batch: str, *, timed: bool = False) -> None:
        field = "paused_until" if timed else "paused"
        self._client.call(lambda redis: redis.hdel(keys.batch(batch), field))
        release_group(self._client, "batch", batch)

    def _set(self, batch: str, fields: dict[str, object]) -> None:
        self._client.call(lambda redis: redis.hset(keys.batch(batch), mapping=fields))


def _not_found(name_or_id: str) -> NotFound:
    return NotFound(f"There is no batch {name_or_id!r} in this pool. `jobyard batches` lists them.")
