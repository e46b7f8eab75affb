"""Describes who holds each node's resources, and what waits in each queue."""

from collections.abc import Mapping, Sequence

from more_itertools import map_reduce
from msgspec import Struct, structs

from tasks_pkg.model.pool.owners import UNKNOWN, Order
from tasks_pkg.model.pool.worker_info import WorkerInfo, queues_of
from tasks_pkg.model.record import JobState
from tasks_pkg.model.resources import WHOLE, Usage
from tasks_pkg.model.states import Hold, Status
from tasks_pkg.scheduling.shares import Shares, size_of_pool
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.views.jobs import JobView, describe_jobs
from tasks_pkg.service.views.workers import FleetView, fleet_of, running_states

_QUEUED_EXAMINED = 10_000
_FIRST_JOBS = 3


class Holding(Struct, frozen=True):
    """Says what a job has of its node's resources, under the names that the node's view uses."""

    job: str
    name: str
    owner: str | None
    node: str
    worker: str
    reserved: dict[str, float]
    used: dict[str, float]


class QueueView(Struct, frozen=True):
    name: str
    paused: bool
    slots: int
    """Those of the workers that take its jobs."""
    queued: int
    first_jobs: list[JobView]


class Overview(FleetView, frozen=True):
    """Describes the workers and nodes of a pool, what its jobs hold, and its queues."""

    holdings: list[Holding]
    queues: list[QueueView]
    counts_all_queued: bool
    """If it is false, there are too many queued jobs to count, and a queue may have more."""


def describe_pool(connection: Connection) -> Overview:
    store = connection.store
    workers, monitored = store.workers.read()
    paused = store.queues.paused()
    oldest = store.search.oldest(Status.QUEUED, _QUEUED_EXAMINED)
    ready = store.queues.next_to_start(sorted(store.queues.with_tickets()), _FIRST_JOBS)
    of_owners = [job.job for job in store.nodes.demand_of_pool(queues_of(workers)).waiting]
    states = store.search.states([*oldest, *ready, *of_owners]).values()
    shares = store.owners.shares().in_pool_of(size_of_pool(workers))
    running = running_states(connection, workers)
    queued = map_reduce(
        (state for state in states if state.status is Status.QUEUED), lambda state: state.queue
    )

    def describe_queue(name: str) -> QueueView:
        waiting = queued.get(name, [])
        first = [state.id for state in _in_turn(waiting, shares)[:_FIRST_JOBS]]
        serving = [worker for worker in workers if name in worker.queues and worker.takes_jobs]
        return QueueView(
            name=name,
            paused=name in paused,
            slots=sum(worker.slots for worker in serving),
            queued=len(waiting),
            first_jobs=describe_jobs(connection, list(store.records.get_many(first))),
        )

    names = {*queued, *paused, *queues_of(workers)}
    return Overview(
        **structs.asdict(fleet_of(workers, monitored, running)),
        holdings=_holdings(workers, running),
        queues=list(map(describe_queue, sorted(names))),
        counts_all_queued=len(oldest) < _QUEUED_EXAMINED,
    )


def holdings_of(connection: Connection, job: str) -> list[Holding]:
    workers = [worker for worker in connection.store.workers.read().workers if job in worker.jobs]
    return _holdings(workers, connection.store.search.states([job]))


def _in_turn(states: Sequence[JobState], shares: Shares) -> list[JobState]:
    """Order queued jobs as the shares stand now, with those that are held for a reason last."""
    ranks = {owner: shares.rank(owner) for owner in shares.standings}
    if shares.rules.order is Order.FIFO:
        ranks = {}

    def turn(state: JobState) -> tuple[bool, tuple[float, float], int, int]:
        is_held = state.hold not in (None, Hold.RESOURCES)
        rank = ranks.get(state.owner or UNKNOWN, (0, 0))
        return is_held, rank, state.priority.rank, state.place or state.seq

    return sorted(states, key=turn)


def _holdings(workers: Sequence[WorkerInfo], states: Mapping[str, JobState]) -> list[Holding]:
    return [
        _holding(worker, states[job]) for worker in workers for job in worker.jobs if job in states
    ]


def _holding(worker: WorkerInfo, state: JobState) -> Holding:
    grant = worker.grant_of(state.id)
    usage = worker.usage.get(state.id, Usage())
    sizes = {gpu.index: gpu.memory for gpu in worker.capacity.gpus}
    shares = {
        f"gpu {index}": sizes.get(index, 0) if share == WHOLE else share
        for index, share in grant.gpus.items()
    }
    on_gpus = {f"gpu {index}": size for index, size in usage.gpus.items()}
    return Holding(
        job=state.id,
        name=state.name,
        owner=state.owner,
        node=worker.node,
        worker=worker.name,
        reserved=_without_zeros({"cpus": grant.cpus, "memory": grant.memory}) | shares,
        used=_without_zeros({"memory": usage.memory, **on_gpus}),
    )


def _without_zeros(amounts: dict[str, float]) -> dict[str, float]:
    return {name: amount for name, amount in amounts.items() if amount}
