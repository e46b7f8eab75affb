"""Defines the JSON form of a shard set."""

from msgspec import Struct, structs

from tasks_pkg.service.connection import Connection


class ShardSetView(Struct, frozen=True):
    """Describes a shard set by its counts of shards and the totals of its counters."""

    id: str
    finished: bool
    todo: int
    doing: int
    done: int
    failed: int
    counters: dict[str, float]


class ShardFailureView(Struct, frozen=True):
    """Describes a shard that has used up its retries, with its last message."""

    name: str
    start: int
    end: int
    epoch: int
    kind: str
    version: int | str | None
    message: str


class ShardSetDetails(ShardSetView, frozen=True):
    """Describes a shard set with all its failed shards."""

    failures: list[ShardFailureView]


def describe_shard_set(connection: Connection, set_id: str) -> ShardSetView:
    """Describe the shard set with this full id."""
    progress = connection.store.shards.session(set_id).progress()
    return ShardSetView(set_id, progress.finished, **progress._asdict())


def describe_shard_sets(connection: Connection, limit: int | None = None) -> list[ShardSetView]:
    """Describe every shard set, newest first, or only the newest few."""
    newest = list(connection.store.shards.all())[:limit]
    return [describe_shard_set(connection, set_id) for set_id in newest]


def describe_shard_set_in_full(connection: Connection, set_id: str) -> ShardSetDetails:
    """Describe the shard set with this full id, and its failed shards."""
    failures = connection.store.shards.session(set_id).failures(None)
    return ShardSetDetails(
        **structs.asdict(describe_shard_set(connection, set_id)),
        failures=[ShardFailureView(**failure._asdict()) for failure in failures],
    )
