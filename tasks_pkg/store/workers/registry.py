"""The list of live workers, and their heartbeats."""

import time
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from msgspec import Struct, structs

from tasks_pkg.celery_bridge.formats import control_channel
from tasks_pkg.model import capabilities
from tasks_pkg.model.codec import decode, encode
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.resources import Reservation
from tasks_pkg.model.states import Cause
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient, decoded
from tasks_pkg.store.connection.pubsub import Subscription
from tasks_pkg.store.scripting.script import Script

LIST_PACKAGES = b"list packages"
"""A client publishes this on a worker's channel."""
_SECONDS_TO_ANSWER = 3
_POLL_PERIOD = 0.01


class Lease(Struct, frozen=True):
    """An attempt whose lease a heartbeat renews."""

    job: str
    token: str
    process_alive: bool


class Orders(NamedTuple):
    """The store's answer to a heartbeat. Attempts are named by their tokens."""

    drain: bool
    stop: dict[str, tuple[Cause, float]]
    """Why each attempt that must end must do so, and the seconds of grace that it has left."""
    superseded: list[str]


class Alive(NamedTuple):
    """The pool's live processes."""

    workers: list[WorkerInfo]
    monitored: bool


class ReadWorkers(Script, frozen=True):
    pass


class Heartbeat(Script, frozen=True):
    worker_id: str
    description: bytes
    lease: float
    draining: bool
    attempts: Sequence[Lease]


class Drain(Script, frozen=True):
    worker_id: str
    draining: bool


class WorkerRegistry:
    """The pool's workers. One is listed for a lease after each of its heartbeats."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def read(self) -> Alive:
        monitored, *rows = self._client.run(ReadWorkers())
        workers = [
            structs.replace(
                decode(description, WorkerInfo),
                draining=bool(draining),
                reservations=tuple(decode(text, Reservation) for text in reservations),
                jobs=tuple(sorted(decoded(jobs))),
            )
            for description, draining, jobs, reservations in rows
        ]
        return Alive(sorted(workers, key=lambda worker: worker.name), bool(monitored))

    def heartbeat(self, worker: WorkerInfo, lease: float, leases: Sequence[Lease]) -> Orders:
        """Keep a worker listed, renew its attempts' leases, and return its orders."""
        drain, *replies = self._client.run(
            Heartbeat(worker.id, encode(worker), lease, worker.draining, leases)
        )
        orders = Orders(bool(drain), stop={}, superseded=[])
        for attempt, reply in zip(leases, replies, strict=True):
            if reply == b"superseded":
                orders.superseded.append(attempt.token)
            elif reply != b"go":
                cause, grace = decoded(reply)
                orders.stop[attempt.token] = Cause(cause), float(grace)
        return orders

    def listen(self, worker: str) -> Subscription:
        """Subscribe to news that a worker has orders, and to Celery's control commands."""
        channels = [keys.worker(worker), control_channel(self._client.address.db)]
        return Subscription(self._client, channels)

    def ask_for_packages(self, queue: str) -> list[WorkerInfo]:
        """Have the workers of a queue list their own packages, and return those that listen.

        One that is too slow to answer is returned without `packages`.
        """
        asked = {
            worker.id: worker.packages_answers
            for worker in self.read().workers
            if queue in worker.queues and capabilities.ENVIRONMENT in worker.supports
        }
        orders = [("PUBLISH", keys.worker(worker), LIST_PACKAGES) for worker in asked]
        listening = set(compress(asked, self._client.pipeline(orders)))
        deadline = time.monotonic() + _SECONDS_TO_ANSWER
        while True:
            workers = [worker for worker in self.read().workers if worker.id in listening]
            late = [worker for worker in workers if worker.packages_answers == asked[worker.id]]
            if not late or time.monotonic() > deadline:
                return [
                    structs.replace(worker, packages=None) if worker in late else worker
                    for worker in workers
                ]
            time.sleep(_POLL_PERIOD)

    def drain(self, worker: str, draining: bool) -> None:
        self._client.run(Drain(worker, draining))

    def leave(self, worker: str) -> None:
        """Take a worker off the list."""
        self._client.pipeline(
            [
                ("ZREM", keys.workers(), worker),
                ("UNLINK", keys.worker(worker), keys.worker_queue(worker)),
            ]
        )
