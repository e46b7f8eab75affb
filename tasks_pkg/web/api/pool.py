"""Defines the routes for a pool's workers, queues, batches, shard sets and health."""

from typing import Annotated

from litestar import get, put
from litestar.params import FromPath, JSONBody, QueryParameter
from msgspec import Struct

from tasks_pkg.service import control
from tasks_pkg.service.browsing import overview
from tasks_pkg.service.reading import query
from tasks_pkg.service.upkeep import doctor
from tasks_pkg.service.views import batches, owners, shards
from tasks_pkg.web.api.parameters import Pool

_Limit = Annotated[int, QueryParameter(ge=1, le=1000)]


class Pause(Struct, frozen=True, forbid_unknown_fields=True):
    paused: bool


class Drain(Struct, frozen=True, forbid_unknown_fields=True):
    draining: bool


@get("/pool", sync_to_thread=True)
def describe_pool(pool: Pool) -> overview.Overview:
    """Describe the workers and their nodes, what each job holds, and the queues."""
    return overview.describe_pool(pool)


@get("/sharing", sync_to_thread=True)
def describe_sharing(pool: Pool) -> owners.SharingView:
    """Describe the rules for sharing, and each owner's share, quota and use in the last week."""
    return owners.describe_sharing(pool)


@get("/doctor", sync_to_thread=True)
def examine(pool: Pool) -> list[doctor.Finding]:
    """Check the pool, as `jobyard doctor` does."""
    return list(doctor.examine(pool.settings))


@get("/shards", sync_to_thread=True)
def list_shard_sets(pool: Pool, limit: _Limit = 50) -> list[shards.ShardSetView]:
    """List the newest shard sets."""
    return shards.describe_shard_sets(pool, limit)


@get("/batches", sync_to_thread=True)
def list_batches(pool: Pool, limit: _Limit = 50) -> list[batches.BatchView]:
    """List the newest batches, and any older ones that have a running job."""
    return batches.describe_current_batches(pool, limit)


@get("/batches/{batch:str}", sync_to_thread=True)
def describe_batch(pool: Pool, batch: FromPath[str]) -> batches.BatchView:
    """Describe a batch, by its id or its name."""
    return batches.describe_batch(pool, query.resolve_batch(pool, batch))


@put("/batches/{batch:str}/pause", status_code=204, sync_to_thread=True)
def pause_batch(pool: Pool, batch: FromPath[str], data: JSONBody[Pause]) -> None:
    """Start no more jobs of a batch, or let them start again."""
    target = query.Named("batch", query.resolve_batch(pool, batch))
    (control.pause if data.paused else control.unpause)(pool, target)


@put("/queues/{queue:str}/pause", status_code=204, sync_to_thread=True)
def pause_queue(pool: Pool, queue: FromPath[str], data: JSONBody[Pause]) -> None:
    """Start no more jobs of a queue, or let them start again."""
    (control.pause if data.paused else control.unpause)(pool, query.Named("queue", queue))


@put("/workers/{worker:str}/drain", status_code=204, sync_to_thread=True)
def drain(pool: Pool, worker: FromPath[str], data: JSONBody[Drain]) -> None:
    """Have a worker, or those of a host, take no more jobs, or take them again."""
    control.drain(pool, worker, undo=not data.draining)


ROUTES = [
    *(describe_pool, describe_sharing, examine, list_shard_sets, list_batches, describe_batch),
    *(pause_batch, pause_queue, drain),
]
