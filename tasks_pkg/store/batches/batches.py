"""Batches, pauses, and the event streams."""

import operator
import secrets
from collections.abc import Iterator
from typing import Any

from tasks_pkg.model.errors import NotFound
from tasks_pkg.model.record import ID_LENGTH, BatchState, Change
from tasks_pkg.model.states import Cause, Priority, Status
from tasks_pkg.store.connection.client import RedisClient, pairs
from tasks_pkg.store.keys import key

_PAGE = 1000


class Batches:
    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def create(
        self,
        name: str,
        max_parallel: int | None,
        paused_for: float | None,
        shards: str | None = None,
    ) -> str:
        """It cannot be found until it is published, so nobody waits on half of it."""
        batch = secrets.token_hex(ID_LENGTH // 2)
        fields = {"name": name, "created": (now := self._client.now())}
        fields |= {"paused_until": now + paused_for} if paused_for else {}
        fields |= {"max_parallel": max_parallel} if max_parallel else {}
        fields |= {"shards": shards} if shards else {}
        self._client.call(lambda client: client.hset(key("batch", batch), mapping=fields))
        return batch

    def publish(self, batch: str, name: str) -> None:
        now = self._client.now()
        self._client.call(
            lambda client: (
                client.pipeline()
                .zadd(key("batches"), {batch: 0})
                .zadd(key("batches", name), {batch: now})
                .execute()
            )
        )

    def resolve(self, word: str) -> str:
        """The newest batch of this name, or else the one whose id starts so."""
        named = key("batches", word).encode(errors="replace")
        if newest := self._client.call(lambda client: client.zrevrange(named, 0, 0)):
            return str(newest[0].decode())
        if found := self._client.starting_with(key("batches"), word):
            return found
        raise _not_found(word)

    def all(self) -> list[BatchState]:
        ids = self._client.call(lambda client: client.zrange(key("batches"), 0, -1))
        return sorted(
            (self.state(batch.decode()) for batch in ids), key=lambda state: -state.created
        )

    def state(self, batch: str) -> BatchState:
        """Its counts are the sizes of the indexes that each transition keeps, read together."""
        (now, _), flat, *counts = self._client.read_together(
            ("TIME",),
            ("HGETALL", key("batch", batch)),
            *(("ZCARD", key("members", batch, status)) for status in Status),
        )
        fields = pairs(flat)
        if b"name" not in fields:
            raise _not_found(batch)
        return BatchState(
            id=batch,
            name=fields[b"name"].decode(),
            created=float(fields[b"created"]),
            counts=dict(zip(Status, counts, strict=True)),
            max_parallel=int(fields.get(b"max_parallel", 0)) or None,
            paused=b"paused" in fields or float(fields.get(b"paused_until", 0)) > int(now),
        )

    def members(self, batch: str, status: Status | None = None) -> list[str]:
        """In the order of the points; or with a status, in the order in which they start."""
        return self._range(key("members", batch, *filter(None, [status])))

    def member(self, batch: str, index: int) -> str:
        at = operator.index(index)
        found = self._client.call(lambda client: client.zrange(key("members", batch), at, at))
        if not found:
            raise IndexError(f"Batch {batch} has no job at {index}.")
        return str(found[0].decode())

    def changes(self, batch: str | None, after: str) -> Iterator[Change]:
        """A batch's stream, or else the pool's, from just after a position."""
        stream = key("events", *filter(None, [batch]))

        def next_page(client: Any) -> list[tuple[bytes, dict[bytes, bytes]]]:
            return list(client.xrange(stream, f"({after}", "+", _PAGE))

        while page := self._client.call(next_page):
            for position, raw in page:
                after, fields = position.decode(), {k.decode(): v.decode() for k, v in raw.items()}
                cause = Cause(fields["cause"]) if fields["cause"] else None
                yield Change(
                    after, fields["job"], Status(fields["status"]), cause, float(fields["elapsed"])
                )
            if len(page) < _PAGE:
                return

    def last_position(self) -> str:
        """Of the pool's stream."""
        found = self._client.command("XREVRANGE", key("events"), "+", "-", "COUNT", 1)
        return str(found[0][0].decode()) if found else "0-0"

    def await_change(self, after: str, seconds: float) -> None:
        self._client.command(
            "XREAD", "COUNT", 1, "BLOCK", int(1000 * seconds), "STREAMS", key("events"), after
        )

    def pause_batch(self, batch: str, *, seconds: float | None = None) -> None:
        """For some seconds, or else until it is unpaused. The two kinds do not lift each other."""
        was_paused = self.state(batch).paused
        field = {"paused": 1} if seconds is None else {"paused_until": self._client.now() + seconds}
        self._client.call(lambda client: client.hset(key("batch", batch), mapping=field))
        if not was_paused:
            self._recheck(self.members(batch, Status.QUEUED))

    def unpause_batch(self, batch: str, *, timed: bool = False) -> None:
        field = "paused_until" if timed else "paused"
        self._client.call(lambda client: client.hdel(key("batch", batch), field))
        self._release(f"batch:{batch}")

    def pause_queue(self, queue: str) -> None:
        self._client.call(lambda client: client.sadd(key("paused"), queue))
        for priority in Priority:
            self._recheck(self._range(key("line", queue, priority)))
        for gate in self._client.call(lambda client: client.smembers(key("needs", queue))):
            self._recheck(self._range(key("held", gate.decode())))

    def unpause_queue(self, queue: str) -> None:
        self._client.call(lambda client: client.srem(key("paused"), queue))
        self._release(f"queue:{queue}")

    def paused_queues(self) -> list[str]:
        return sorted(
            each.decode() for each in self._client.call(lambda c: c.smembers(key("paused")))
        )

    def _recheck(self, jobs: list[str]) -> None:
        """Should we die halfway, the claim holds the rest."""
        for at in range(0, len(jobs), _PAGE):
            self._client.run("recheck", *jobs[at : at + _PAGE])

    def _release(self, gate: str) -> None:
        while self._client.run("release", gate):
            pass

    def _range(self, index: str) -> list[str]:
        return [
            job.decode() for job in self._client.call(lambda client: client.zrange(index, 0, -1))
        ]


def _not_found(word: str) -> NotFound:
    return NotFound(f"There is no batch {word!r} in this pool. `jobyard batches` lists them.")
