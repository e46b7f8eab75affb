"""Reserves a node's resources, and reads the jobs that wait for some."""

from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from tasks_pkg.model import capabilities
from tasks_pkg.model.codec import decode, encode
from tasks_pkg.model.resources import Reservation, ResourceRequest, decode_request
from tasks_pkg.scheduling.avoidance import BatchLack, Lacks
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient, decoded
from tasks_pkg.store.connection.pubsub import Subscription
from tasks_pkg.store.scripting.script import Script


class Held(NamedTuple):
    """A job that waits for resources."""

    job: str
    need: ResourceRequest
    queue: str
    rank: int
    """The rank of its priority. The lowest goes first."""
    place: int
    passes: int
    peak: int
    """The most memory that a completed job of its batch has used, or 0."""
    gpu_peak: int
    requires: tuple[str, ...] = ()
    lacks: Lacks = Lacks()


class Demand(NamedTuple):
    """What a worker needs to know in order to share out its node."""

    version: int
    """The version of the node's reservations. One that was decided on an older one is refused."""
    reservations: tuple[Reservation, ...]
    held: list[Held]
    """Only the first job with each request, since those behind it would fit no better."""
    plain: list[tuple[int, str, int]]
    """The rank, queue and place of the first job with a ticket, for each queue and priority."""


class UpdateResult(Enum):
    """What became of a change to a running job's reservation."""

    DONE = b"ok"
    NODE_CHANGED = b"changed"
    SUPERSEDED = b"superseded"


class ReadDemand(Script, frozen=True):
    node: str
    queues: Sequence[str]
    supports: Sequence[str]
    cursors: Mapping[str, str]
    """Where to start in each queue whose wait lists have yet to be read."""


class Reserve(Script, frozen=True):
    job: str
    node: str
    version: int
    worker_id: str
    reservation: bytes
    claim_within: float
    passed: Sequence[str]


class UpdateReservation(Script, frozen=True):
    job: str
    token: str
    node: str
    version: int | None
    reservation: bytes
    passed: Sequence[str]


def own_queue(worker: str) -> str:
    """Return the Celery queue that has the tickets of the jobs for which a worker has reserved."""
    return keys.worker_queue(worker)


class Nodes:
    """The reservations on the pool's nodes. `passed` lists the waiting jobs that one overtakes."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def demand(self, node: str, queues: Sequence[str], runtimes: Collection[str] = ()) -> Demand:
        """Read a node's reservations, and the waiting jobs of some queues that it could run."""
        cursors = dict.fromkeys(queues, "0")
        pages: list[list[Any]] = []
        while cursors or not pages:
            script = ReadDemand(node, queues, capabilities.of_node(runtimes), cursors)
            *page, unfinished = self._client.run(script)
            pages.append(page)
            cursors = {queue.decode(): cursor.decode() for queue, cursor in unfinished}
        version, reservations, _, _ = pages[-1]
        held = {row[0]: _decode_held(row) for _, _, rows, _ in pages for row in rows}
        plain = {(rank, queue.decode(), place) for *_, rows in pages for rank, queue, place in rows}
        return Demand(
            version,
            tuple(decode(text, Reservation) for text in reservations),
            list(held.values()),
            sorted(plain),
        )

    def reserve(
        self,
        node: str,
        version: int,
        reservation: Reservation,
        passed: Sequence[str],
        claim_within: float,
    ) -> None:
        """Reserve resources for a waiting job, unless it or the node has changed since `demand`."""
        job, worker = reservation.job, reservation.worker
        self._client.run(
            Reserve(job, node, version, worker, encode(reservation), claim_within, passed)
        )

    def update_reservation(
        self,
        node: str,
        token: str,
        reservation: Reservation,
        version: int | None,
        passed: Sequence[str] = (),
    ) -> UpdateResult:
        """Change a running job's reservation. Give the node's `version` if it reserves more."""
        script = UpdateReservation(
            reservation.job, token, node, version, encode(reservation), passed
        )
        return UpdateResult(self._client.run(script))

    def listen(self) -> Subscription:
        """Subscribe to news that a job waits for resources, or that some were freed."""
        return Subscription(self._client, [keys.resource_updates()])


def _decode_held(row: Sequence[Any]) -> Held:
    job, request, queue, rank, place, passes, peak, gpu_peak, requires, avoids, batch_lacks = row
    return Held(
        job.decode(),
        decode_request(request),
        queue.decode(),
        rank,
        place,
        passes,
        peak,
        gpu_peak,
        tuple(decoded(requires)),
        Lacks(tuple(decoded(avoids)), decode(batch_lacks, dict[str, BatchLack])),
    )
