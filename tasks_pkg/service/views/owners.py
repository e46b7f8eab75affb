"""Defines the JSON form of the owners who share a pool."""

from msgspec import Struct

from tasks_pkg.model.pool.owners import Amounts, Order, Quota
from tasks_pkg.scheduling.shares import Shares, size_of_pool
from tasks_pkg.service.connection import Connection

_HOUR = 3600


class OwnerView(Struct, frozen=True):
    """Describes what one owner holds now, and has used in the last seven days."""

    name: str | None
    """It is None for the jobs that have no owner."""
    share: float
    """The largest part that they hold of the pool's slots, CPUs, memory or GPUs, from 0 to 1."""
    held: Amounts
    quota: Quota
    slot_hours: float
    gpu_hours: float


class SharingView(Struct, frozen=True):
    """Describes a pool's rules for sharing, and its owners, the largest share first."""

    order: Order
    min_run_time: float
    owners: list[OwnerView]
    you: str
    """The owner of the jobs that are submitted with these settings."""


def describe_sharing(connection: Connection) -> SharingView:
    store = connection.store
    shares = store.owners.shares().in_pool_of(size_of_pool(store.workers.read().workers))
    owners = [_describe_owner(name, shares) for name in sorted(shares.standings)]
    owners.sort(key=lambda owner: (-owner.share, -owner.slot_hours))
    rules = shares.rules
    return SharingView(rules.order, rules.min_run_time, owners, connection.settings.owner)


def _describe_owner(name: str, shares: Shares) -> OwnerView:
    standing = shares.standing(name)
    week = standing.last_week(shares.now)
    return OwnerView(
        name=name or None,
        share=min(1, shares.of(name)),
        held=standing.held,
        quota=standing.quota or Quota(),
        slot_hours=week.slots / _HOUR,
        gpu_hours=week.gpus / _HOUR,
    )
