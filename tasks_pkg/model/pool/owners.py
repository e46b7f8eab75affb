"""Describes what each owner holds of a pool, what they may hold, and the pool's rules for that."""

from enum import StrEnum

from msgspec import Struct

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.resources import WHOLE, Capacity, Grant
from tasks_pkg.model.values.units import GB

UNKNOWN = ""
"""The owner of the jobs that have none, because Jobyard 0.1 submitted them."""

HALF_LIFE = 3600
"""After this many seconds, what an owner has held counts half as much towards their recent use."""
DAY = 86400
DAYS_KEPT = 7


def check_owner(value: object, source: str) -> str:
    """Return a person's name, without any spaces around it."""
    name = value.strip() if isinstance(value, str) else ""
    if not name or len(name) > 200 or not name.isprintable():
        raise InvalidInput(
            f"{source}={value!r:.80} is not a name. Give 1 to 200 characters of text."
        )
    return name


class Order(StrEnum):
    """Whether owners take turns, or all their jobs wait in one line."""

    FAIR = "fair"
    FIFO = "fifo"


class Amounts(Struct, frozen=True):
    """Some of a pool's slots, CPUs, memory and GPUs. A share of a GPU is a fraction of one."""

    slots: float = 0
    cpus: float = 0
    gigabytes: float = 0
    gpus: float = 0

    @classmethod
    def of(cls, grant: Grant, capacity: Capacity, slots: int = 1) -> "Amounts":
        """Return what a job holds that has this grant on a node of this capacity."""
        sizes = {gpu.index: gpu.memory for gpu in capacity.gpus}
        gpus = sum(
            share / sizes[index] if share != WHOLE and sizes.get(index) else 1
            for index, share in grant.gpus.items()
        )
        return cls(slots, grant.cpus, grant.memory / GB, gpus)

    def __add__(self, other: "Amounts") -> "Amounts":
        return Amounts(
            self.slots + other.slots,
            self.cpus + other.cpus,
            self.gigabytes + other.gigabytes,
            self.gpus + other.gpus,
        )

    def __mul__(self, factor: float) -> "Amounts":
        return Amounts(
            self.slots * factor, self.cpus * factor, self.gigabytes * factor, self.gpus * factor
        )

    def __sub__(self, other: "Amounts") -> "Amounts":
        return self + other * -1

    def share_of(self, pool: "Amounts") -> float:
        """Return the largest part that these are of any one of a pool's resources."""
        return max(
            self.slots / pool.slots if pool.slots else 0,
            self.cpus / pool.cpus if pool.cpus else 0,
            self.gigabytes / pool.gigabytes if pool.gigabytes else 0,
            self.gpus / pool.gpus if pool.gpus else 0,
        )


class Quota(Struct, frozen=True):
    """The most that an owner's jobs may hold at once, apart from preemptible ones."""

    slots: int | None = None
    gpus: float | None = None

    def __str__(self) -> str:
        limits = {"slot": self.slots, "GPU": self.gpus}
        return " and ".join(
            f"{limit:g} {noun}{'' if limit == 1 else 's'}"
            for noun, limit in limits.items()
            if limit is not None
        )


class Standing(Struct, frozen=True):
    """What one owner holds and has used. store/sharing/standings.lua keeps it."""

    held: Amounts = Amounts()
    preemptible: Amounts = Amounts()
    """The part of `held` that preemptible jobs have."""
    waiting: Amounts = Amounts()
    """The part of `held` that the other jobs keep while they wait for jobs."""
    quota: Quota | None = None
    version: int = 0
    """It rises whenever the owner gets more, so that no two workers decide on the same figures."""
    since: float = 0
    """The time up to which the two fields below count."""
    recent: Amounts = Amounts()
    """The mean of `held`, weighted by `HALF_LIFE`."""
    days: dict[int, Amounts] = {}
    """`held` times seconds, for each recent day, by its number since the epoch."""

    def recent_use(self, now: float) -> Amounts:
        weight: float = 0.5 ** (max(0, now - self.since) / HALF_LIFE)
        return self.recent * weight + self.held * (1 - weight)

    def last_week(self, now: float) -> Amounts:
        """Return `held` times seconds, for today and the six days before it, in UTC."""
        first_day = int(now // DAY) - DAYS_KEPT + 1
        uncounted = self.held * max(0, now - max(self.since, first_day * DAY))
        return sum((used for day, used in self.days.items() if day >= first_day), uncounted)


class KeptRoom(Struct, frozen=True):
    """What is kept for a job or a stage, while other jobs are preempted for it."""

    job: str
    owner: str
    preemptible: bool
    worker: str
    node: str
    grant: Grant
    amounts: Amounts
    """What it will add to its owner's share. A stage adds no slot."""


class SharingRules(Struct, frozen=True):
    """A pool's settings for sharing it."""

    order: Order = Order.FAIR
    min_run_time: float = 60
    """The seconds for which a job runs before it may be preempted for the first time."""
