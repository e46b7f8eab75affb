"""Brings a pool that an older Jobyard wrote up to this one's format.

The pool's format is raised first, which makes older processes refuse it. The old format is noted
until every migration has run, so whichever process connects next repeats an interrupted upgrade.
"""

from collections.abc import Callable

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.store import keys, schema
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.workers.registry import WorkerRegistry

MIGRATIONS: dict[int, Callable[[RedisClient], None]] = {}
"""By the format that each leads to. Each works in small steps, and is safe to run again at any
time, also beside itself and on data that is in the new format already."""


def upgrade(client: RedisClient) -> None:
    """Run the migrations that the pool has yet to finish, if there are any."""
    found, unfinished = client.call(lambda redis: redis.mget(keys.format(), keys.migrating_from()))
    if found and int(found) < schema.FORMAT:
        _require_no_workers(client, int(found))
        client.call(lambda redis: redis.set(keys.migrating_from(), found, nx=True))
        client.call(lambda redis: redis.set(keys.format(), schema.FORMAT))
    elif not unfinished:
        return
    for number in range(int(unfinished or found) + 1, schema.FORMAT + 1):
        MIGRATIONS[number](client)
    client.call(lambda redis: redis.delete(keys.migrating_from()))


def _require_no_workers(client: RedisClient, found: int) -> None:
    """Refuse to change the format under workers, which would lose their running jobs."""
    if names := [worker.name for worker in WorkerRegistry(client).read().workers]:
        raise JobyardError(
            f"The pool at {client.address} has format {found}, and this Jobyard needs format "
            f"{schema.FORMAT}. Stop the older workers ({', '.join(names[:10])}) and try again. "
            "The pool is then upgraded."
        )
