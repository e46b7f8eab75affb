"""What is promised on each node, and the jobs that are held for resources."""

from collections.abc import Sequence
from typing import NamedTuple

from tasks_pkg.model.codec import decode, encode
from tasks_pkg.model.resources import Reservation, ResourceRequest
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.connection.pubsub import Subscription
from tasks_pkg.store.keys import key


class Held(NamedTuple):
    job: str
    need: ResourceRequest
    queue: str
    rank: int
    """Of its priority, the highest first."""
    place: int
    passes: int
    peak: int
    gpu_peak: int
    """The peaks of its batch's completed jobs, or 0."""


class Demand(NamedTuple):
    version: int
    """Of the node's holdings. A promise that was decided on an older one is refused."""
    reservations: tuple[Reservation, ...]
    held: list[Held]
    """The first of each kind of need, since those behind it would fit no better."""
    plain: list[tuple[int, str, int]]
    """The rank, queue and place of the first job in each line."""


def own_queue(worker: str) -> str:
    """Where a worker gets the tickets of the jobs that it has made room for."""
    return key("tickets", worker)


class Nodes:
    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def demand(self, node: str, queues: Sequence[str]) -> Demand:
        version, reservations, held, plain = self._client.run("read_demand", node, *queues)
        return Demand(
            version,
            tuple(decode(each, Reservation) for each in reservations),
            [
                Held(job.decode(), decode(need, ResourceRequest), queue.decode(), *rest)
                for job, need, queue, *rest in held
            ],
            [(rank, queue.decode(), place) for rank, queue, place in plain],
        )

    def reserve(
        self,
        node: str,
        version: int,
        reservation: Reservation,
        passed: Sequence[str],
        retry_policy: float,
    ) -> None:
        """It does nothing if the node or the job has changed since they were read."""
        self._client.run(
            "reserve",
            reservation.job,
            node,
            version,
            reservation.worker,
            encode(reservation),
            retry_policy,
            *passed,
        )

    def set_reservation(
        self,
        node: str,
        token: str,
        reservation: Reservation,
        version: int | None,
        passed: Sequence[str] = (),
    ) -> bool | None:
        """False if the node has changed since `version`, and None if the attempt is over."""
        reply = self._client.run(
            "write_holding", reservation.job, token, node, version, encode(reservation), *passed
        )
        return None if reply == b"gone" else bool(reply == b"ok")

    def listen(self) -> Subscription:
        """Notices that a job is held, or that something was given back."""
        return Subscription(self._client, [key("room")])
