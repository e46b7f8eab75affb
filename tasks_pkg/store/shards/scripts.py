"""The arguments of the scripts in this folder."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from tasks_pkg.store.scripting.script import Script


class ShardReport(Struct, frozen=True):
    id: str
    """The hand-out's id, or for "recant" the shard itself."""
    outcome: str
    """One of "done", "fail", "back" (returned unfinished) and "recant" (not done after all)."""
    message: str | None
    counters: Mapping[str, str]


class HolderScript(Script, frozen=True):
    """A script that acts on a set for a holder. `job` is None if the holder is a client."""

    set: str
    job: str | None
    holder: str


class Exchange(HolderScript, frozen=True):
    report: ShardReport | None
    take: str | None
    """A new id for the hand-out, if a shard is wanted."""
    own: Sequence[str]
    """The hand-outs that the caller holds itself, and so would not wait for."""


class AddPlan(HolderScript, frozen=True):
    request_id: str
    plan: bytes
    count: int
    kind_rank: int
    settings: Mapping[str, str] | None


class RetryShards(HolderScript, frozen=True):
    request_id: str
    shards: Sequence[str]


class RenewLease(Script, frozen=True):
    holder: str
    leaving: bool


class DeleteSet(Script, frozen=True):
    set: str
