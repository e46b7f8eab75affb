"""Reserves a node's resources, and reads the jobs that wait for some."""

from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from more_itertools import chunked
from msgspec import Struct, structs

from tasks_pkg.model import capabilities
from tasks_pkg.model.codec import encode, quick_decoder
from tasks_pkg.model.pool.owners import Amounts, KeptRoom
from tasks_pkg.model.pool.worker_info import WorkerInfo, queues_of
from tasks_pkg.model.resources import Reservation, decode_request
from tasks_pkg.model.states import Priority
from tasks_pkg.scheduling.avoidance import BatchLack, Lacks
from tasks_pkg.scheduling.cores import Crowd
from tasks_pkg.scheduling.shares import Shares
from tasks_pkg.scheduling.waiting import Waiting
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient, decoded
from tasks_pkg.store.connection.pubsub import Subscription
from tasks_pkg.store.scripting.script import Script
from tasks_pkg.store.sharing.owners import decode_shares


class Demand(NamedTuple):
    """What a worker needs to know in order to choose the next job for its node."""

    version: int
    """The version of the node's reservations. A decision that is based on an older one fails."""
    reservations: tuple[Reservation, ...]
    kept: list[KeptRoom]
    """What is kept, on any node, for the jobs and stages that others are preempted for."""
    is_contested: bool
    """Whether the next ticket of the queues may be out of turn, so that its claim would fail."""
    waiting: list[Waiting]
    """Only each owner's first job with each request, since those behind it would fit no better."""
    shares: Shares
    """The shares of those who own these jobs, or the node's waiting stages."""


class Decision(NamedTuple):
    """What a worker knew when it chose a job or a stage, and the jobs that this overtakes."""

    node_version: int
    owner_version: int | None = None
    """The version of the owner's standing, if the choice depended on it."""
    passed: Sequence[str] = ()


class _Details(Struct, frozen=True):
    """The fields of a waiting job that needs more than any free slot."""

    request: str
    passes: int = 0
    peak: float = 0
    gpu_peak: float = 0
    requires: tuple[str, ...] = ()
    avoids: tuple[str, ...] = ()
    batch_lacks: str = "{}"
    preemptible: bool = False
    preemptions: int = 0


class _Row(Struct, frozen=True, array_like=True):
    """A waiting job, as read_demand.lua writes it."""

    job: str
    queue: str
    rank: int
    place: int
    owner: str
    has_ticket: bool
    details: _Details | None = None


_decode_rows = quick_decoder(list[_Row])
_decode_lacks = quick_decoder(dict[str, BatchLack])
_decode_room = quick_decoder(KeptRoom)
_decode_reservation = quick_decoder(Reservation)


class UpdateResult(Enum):
    """What became of a change to a running job's reservation."""

    DONE = b"ok"
    NODE_CHANGED = b"changed"
    SUPERSEDED = b"superseded"


class ReadDemand(Script, frozen=True):
    node: str
    queues: Sequence[str]
    supports: Sequence[str] | None
    """It is None for a reader that is no worker, and wants all the jobs that are next."""
    cursors: Mapping[str, str]
    """Where to start in each queue whose wait lists have yet to be read."""


class Reserve(Script, frozen=True):
    job: str
    node: str
    version: int
    owner_version: int | None
    worker_id: str
    reservation: bytes
    amounts: Amounts
    claim_within: float
    passed: Sequence[str]
    found_in: str
    """The job's wait list if it is plain. Its record has not been read, and may be damaged."""


class UpdateReservation(Script, frozen=True):
    job: str
    token: str
    node: str
    version: int | None
    owner_version: int | None
    reservation: bytes
    amounts: Amounts
    passed: Sequence[str]


def own_queue(worker: str) -> str:
    """Return the Celery queue that has the tickets of the jobs for which a worker has reserved."""
    return keys.worker_queue(worker)


class Nodes:
    """The reservations on the pool's nodes. `amounts` is what one adds to its owner's share."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def demand(self, node: str, queues: Sequence[str], runtimes: Collection[str] = ()) -> Demand:
        """Read a node's reservations, and the waiting jobs of some queues that it could run."""
        return self._read_demand(node, queues, capabilities.of_node(runtimes))

    def demand_of_pool(self, queues: Sequence[str]) -> Demand:
        """Read the jobs of some queues that are next, whatever they require of a worker."""
        return self._read_demand("", queues, None)

    def crowd(self, node: str, workers: Sequence[WorkerInfo]) -> Crowd:
        """Read what runs on a node and what waits for it. The list of `workers` may be older."""
        local = [worker for worker in workers if worker.node == node]
        queues = queues_of(local)
        reserved, *replies = self._client.read_together(
            ("HVALS", keys.reservations(node)),
            *(("SMEMBERS", keys.worker_jobs(worker.id)) for worker in local),
            *(("ZCARD", keys.ready(queue, priority)) for queue in queues for priority in Priority),
        )
        jobs, counts = replies[: len(local)], replies[len(local) :]
        return Crowd(
            local=[
                structs.replace(worker, jobs=tuple(decoded(ids)))
                for worker, ids in zip(local, jobs, strict=True)
            ],
            remote=[worker for worker in workers if worker.node != node],
            reservations=list(map(_decode_reservation, reserved)),
            ready_jobs=dict(zip(queues, map(sum, chunked(counts, len(Priority))), strict=True)),
        )

    def reserve(
        self,
        node: str,
        job: Waiting,
        reservation: Reservation,
        amounts: Amounts,
        decision: Decision,
        claim_within: float,
    ) -> bool:
        """Reserve for a waiting job, and return True, unless the decision is out of date."""
        script = Reserve(
            job=job.job,
            node=node,
            version=decision.node_version,
            owner_version=decision.owner_version,
            worker_id=reservation.worker,
            reservation=encode(reservation),
            amounts=amounts,
            claim_within=claim_within,
            passed=decision.passed,
            found_in=keys.awaiting_turn(job.queue, list(Priority)[job.rank], job.owner),
        )
        return bool(self._client.run(script))

    def update_reservation(
        self,
        node: str,
        token: str,
        reservation: Reservation,
        amounts: Amounts,
        decision: Decision | None = None,
    ) -> UpdateResult:
        """Change a running job's reservation. Give the `decision` if it reserves more."""
        version, owner_version, passed = decision or (None, None, ())
        script = UpdateReservation(
            reservation.job,
            token,
            node,
            version,
            owner_version,
            encode(reservation),
            amounts,
            passed,
        )
        return UpdateResult(self._client.run(script))

    def listen(self) -> Subscription:
        """Subscribe to news that a job waits for resources, or that some were freed."""
        return Subscription(self._client, [keys.resource_updates()])

    def _read_demand(
        self, node: str, queues: Sequence[str], supports: Sequence[str] | None
    ) -> Demand:
        cursors = dict.fromkeys(queues, "0")
        waiting: dict[str, Waiting] = {}
        shares = Shares()
        while True:
            reply = self._client.run(ReadDemand(node, queues, supports, cursors))
            version, reserved, rooms, is_contested, rows, of_owners, unfinished = reply
            waiting |= {row.job: _waiting_of(row) for row in _decode_rows(rows)}
            if of_owners:
                latest = decode_shares(of_owners)
                shares = latest._replace(standings={**shares.standings, **latest.standings})
            cursors = {queue.decode(): cursor.decode() for queue, cursor in unfinished}
            if not cursors:
                break
        reservations = tuple(map(_decode_reservation, reserved))
        kept = list(map(_decode_room, rooms))
        return Demand(
            version, reservations, kept, bool(is_contested), list(waiting.values()), shares
        )


def _waiting_of(row: _Row) -> Waiting:
    details = row.details
    job = Waiting(row.job, row.queue, row.rank, row.place, row.owner, row.has_ticket, not details)
    if not details:
        return job
    return job._replace(
        need=decode_request(details.request),
        passes=details.passes,
        peak=int(details.peak),
        gpu_peak=int(details.gpu_peak),
        requires=details.requires,
        lacks=Lacks(details.avoids, _decode_lacks(details.batch_lacks.encode())),
        preemptible=details.preemptible,
        was_preempted=details.preemptions > 0,
    )
