"""The list of live workers, and their heartbeats."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from tasks_pkg.model.codec import decode, encode
from tasks_pkg.model.record import WorkerInfo
from tasks_pkg.model.resources import Reservation
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.connection.pubsub import Subscription, control_channel
from tasks_pkg.store.keys import key
from tasks_pkg.store.resources.nodes import own_queue


class Lease(NamedTuple):
    job: str
    token: str
    process_alive: bool


class Orders(NamedTuple):
    """The store's answer to a heartbeat. Attempts are named by their tokens."""

    drain: bool
    stop: dict[str, float]
    """The seconds of grace that each has left."""
    superseded: list[str]


class WorkerRegistry:
    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def read(self) -> tuple[list[WorkerInfo], bool]:
        """The live workers, and whether a monitor is alive."""
        monitored, *rows = self._client.run("read_workers")
        workers = [
            structs.replace(
                decode(text, WorkerInfo),
                draining=bool(draining),
                reservations=tuple(decode(each, Reservation) for each in reservations),
                jobs=tuple(sorted(job.decode() for job in jobs)),
            )
            for text, draining, jobs, reservations in rows
        ]
        return sorted(workers, key=lambda worker: worker.name), bool(monitored)

    def heartbeat(self, worker: WorkerInfo, lease: float, leases: Sequence[Lease]) -> Orders:
        words = [word for each in leases for word in each]
        drain, *replies = self._client.run(
            "heartbeat", worker.id, encode(worker), lease, worker.draining, *words
        )
        said = {each.token: reply for each, reply in zip(leases, replies, strict=True)}
        return Orders(
            drain=bool(drain),
            stop={
                token: float(left) for token, left in said.items() if left not in (b"go", b"gone")
            },
            superseded=[token for token, reply in said.items() if reply == b"gone"],
        )

    def listen(self, worker: str) -> Subscription:
        """Notices that a worker has new orders, and Celery's control commands."""
        return Subscription(self._client, [key("worker", worker), control_channel(self._client)])

    def drain(self, worker: str, on: bool) -> None:
        self._client.run("drain", worker, on)

    def leave(self, worker: str) -> None:
        self._client.each(
            [("ZREM", key("workers"), worker), ("UNLINK", key("worker", worker), own_queue(worker))]
        )
