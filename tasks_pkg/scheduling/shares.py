"""Ranks a pool's owners, and applies their quotas. These are pure functions."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import structs

from tasks_pkg.model.pool.owners import Amounts, KeptRoom, Quota, SharingRules, Standing
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.resources import WHOLE, Capacity, ResourceRequest
from tasks_pkg.model.values.units import GB

_DIGITS_OF_SHARE = 6
_ROUNDING_ERROR = 0.001
_NEWCOMER = Standing()


class Shares(NamedTuple):
    """How a pool is shared among some owners at one moment."""

    standings: Mapping[str, Standing] = {}
    rules: SharingRules = SharingRules()
    now: float = 0
    pool: Amounts = Amounts()
    """All that the pool has. While that is left empty, all owners rank the same."""

    def in_pool_of(self, size: Amounts) -> "Shares":
        """Return these shares in a pool of this size. A resource that it lacks counts as 1."""
        return self._replace(pool=Amounts(*(amount or 1 for amount in structs.astuple(size))))

    def standing(self, owner: str) -> Standing:
        return self.standings.get(owner, _NEWCOMER)

    def of(self, owner: str) -> float:
        """Return an owner's share: the largest part that they hold of any one resource."""
        return round(self.standing(owner).held.share_of(self.pool), _DIGITS_OF_SHARE)

    def rank(self, owner: str) -> tuple[float, float]:
        """Return what orders the owners' turns, of which the lowest is first."""
        return self.of(owner), self.standing(owner).recent_use(self.now).share_of(self.pool)

    def blocking_quota(self, owner: str, more: Amounts) -> Literal["slots", "gpus"] | None:
        """Name the quota that forbids an owner to take more for a job that is not preemptible."""
        standing = self.standing(owner)
        if standing.quota is None:
            return None
        return _exceeded(standing.quota, standing.held - standing.preemptible, more)

    def is_beyond_quota(self, owner: str, more: Amounts) -> bool:
        """Return whether all of an owner's jobs, with this much more, would exceed their quota."""
        standing = self.standing(owner)
        return bool(standing.quota and _exceeded(standing.quota, standing.held, more))

    def with_room_given(self, room: KeptRoom) -> "Shares":
        return self.with_more(room.owner, room.amounts, preemptible=room.preemptible)

    def with_more(self, owner: str, more: Amounts, *, preemptible: bool) -> "Shares":
        """Return the shares after an owner has got more, or with negative amounts less."""
        standing = self.standing(owner)
        changed = structs.replace(standing, held=standing.held + more)
        if preemptible:
            changed = structs.replace(changed, preemptible=standing.preemptible + more)
        return self._replace(standings={**self.standings, owner: changed})


def size_of_pool(workers: Sequence[WorkerInfo]) -> Amounts:
    """Add up what these workers have. Those of one node have its resources in common."""
    capacities = {worker.node: worker.capacity for worker in workers}.values()
    return Amounts(
        slots=sum(worker.slots for worker in workers),
        cpus=sum(capacity.cpus for capacity in capacities),
        gigabytes=sum(capacity.memory for capacity in capacities) / GB,
        gpus=len({(worker.node, gpu.index) for worker in workers for gpu in worker.capacity.gpus}),
    )


def amounts_needed(need: ResourceRequest, capacity: Capacity, slots: int = 1) -> Amounts:
    """Return the most that a request would come to on a node. Its smallest GPU decides that."""
    sizes = [gpu.memory for gpu in capacity.gpus if gpu.memory >= need.gpu_memory]
    part = need.gpu_memory / min(sizes) if sizes and need.gpu_memory != WHOLE else 1
    return Amounts(slots, need.cpus, need.memory / GB, need.gpus * part)


def _exceeded(quota: Quota, held: Amounts, more: Amounts) -> Literal["slots", "gpus"] | None:
    """Name the limit that taking more would pass, among the resources that `more` asks for."""
    total = held + more
    if more.slots and quota.slots is not None and total.slots > quota.slots:
        return "slots"
    if more.gpus and quota.gpus is not None and total.gpus > quota.gpus + _ROUNDING_ERROR:
        return "gpus"
    return None
