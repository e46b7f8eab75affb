"""Reads what owners hold, changes their quotas and the pool's rules, and preempts jobs."""

from collections.abc import Mapping, Sequence

from more_itertools import consume

from tasks_pkg.model.codec import encode, quick_decoder
from tasks_pkg.model.pool.owners import KeptRoom, Order, SharingRules, Standing
from tasks_pkg.scheduling.shares import Shares
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.connection.paging import run_paged
from tasks_pkg.store.scripting.script import Script

_decode = quick_decoder(tuple[dict[str, Standing], SharingRules, float])


class ReadShares(Script, frozen=True):
    pass


class Recount(Script, frozen=True):
    pass


class SetQuota(Script, frozen=True):
    owner: str
    limits: Mapping[str, float | None]
    removed: Sequence[str]


class SeparateOwners(Script, frozen=True):
    jobs: Sequence[str]


class Preempt(Script, frozen=True):
    job: str
    room: bytes
    is_for_stage: bool
    victims: Mapping[str, str]
    """The token of each one's attempt."""


def decode_shares(text: bytes) -> Shares:
    """Decode what shares.lua writes. The size of the pool is left for the caller to add."""
    return Shares(*_decode(text))


class Owners:
    """The people who share the pool."""

    def __init__(self, client: RedisClient) -> None:
        self._client = client

    def shares(self) -> Shares:
        return decode_shares(self._client.run(ReadShares()))

    def set_quota(self, owner: str, limits: Mapping[str, float | None]) -> None:
        """Change these fields of an owner's Quota. None removes a limit."""
        removed = [name for name, limit in limits.items() if limit is None]
        self._client.run(SetQuota(owner, limits, removed))

    def set_order(self, order: Order) -> None:
        self._client.pipeline([("HSET", keys.sharing_rules(), "order", order.value)])
        if order is Order.FIFO:
            return
        for name in self._client.set_members(keys.ready_indexes()):
            jobs = self._client.sorted_members(keys.ready(*name.rsplit(":", 1)))
            consume(run_paged(self._client, SeparateOwners, jobs))

    def set_min_run_time(self, seconds: float) -> None:
        self._client.pipeline([("HSET", keys.sharing_rules(), "min_run_time", seconds)])

    def preemptible_jobs(self) -> list[str]:
        """Return the preemptible jobs that run, or are about to."""
        return self._client.set_members(keys.preemptible())

    def preempt(self, room: KeptRoom, victims: Mapping[str, str]) -> bool:
        """Stop attempts for a job, unless any of them has changed. Return whether it did."""
        is_for_stage = not room.amounts.slots
        script = Preempt(room.job, encode(room), is_for_stage, victims)
        return bool(self._client.run(script))

    def recount(self) -> None:
        self._client.run(Recount())
