"""Finds the dependencies that a user has typed as ids or names."""

from typing import TYPE_CHECKING, Any

from tasks_pkg.client.pool_internals import connection_of
from tasks_pkg.model.errors import NotFound
from tasks_pkg.model.handles import Dependable

if TYPE_CHECKING:
    from tasks_pkg.client.pool import Pool


def resolve_after(pool: "Pool", options: dict[str, Any]) -> dict[str, Any]:
    """Return the options with handles in place of the ids and names of --after."""
    if "after" not in options:
        return options
    return options | {"after": [_dependency(pool, word) for word in options["after"]]}


def _dependency(pool: "Pool", word: str) -> Dependable:
    from tasks_pkg.service.reading.query import resolve_job_or_batch

    try:
        named = resolve_job_or_batch(connection_of(pool), word)
    except NotFound as error:
        try:
            return pool.get_shards(word)
        except NotFound:
            raise error from None
    return pool.get_job(named.id) if named.kind == "job" else pool.get_batch(named.id)
