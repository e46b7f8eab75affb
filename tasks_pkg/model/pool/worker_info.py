"""Describes a worker as its heartbeats list it."""

from collections.abc import Iterable

from msgspec import Struct, field

from tasks_pkg.model.environment import NODE
from tasks_pkg.model.resources import (
    Capacity,
    FreeSample,
    Grant,
    Node,
    Reservation,
    Usage,
)
from tasks_pkg.model.states import Phase


class Activity(Struct, frozen=True, omit_defaults=True):
    """What a worker's attempt is doing, if its job is not simply running."""

    phase: Phase
    seconds: int
    """How long it has been in that phase."""
    file_store_stall: int = 0
    """For how many seconds the file store has not answered it."""
    awaited: tuple[str, ...] = ()
    """The jobs or batches that the job waits for, while it lends its slot."""


class WorkerInfo(Struct, frozen=True):
    """A live worker, as of its last heartbeat."""

    id: str
    name: str
    host: str
    pid: int
    queues: tuple[str, ...]
    slots: int
    python: str
    jobs: tuple[str, ...] = ()
    leaving: bool = False
    draining: bool = False
    node: str = ""
    capacity: Capacity = Capacity()
    free: FreeSample = field(default=FreeSample(), name="reading")
    usage: dict[str, Usage] = {}
    """What each of its own jobs uses."""
    reservations: tuple[Reservation, ...] = field(default=(), name="holdings")
    """Those of all the jobs on its node."""
    files: str | None = None
    """Its file store, without any password."""
    files_problem: str | None = None
    file_server_problem: str | None = None
    """Why it cannot reach the pool's file server, if it has tried in vain."""
    supports: tuple[str, ...] = ()
    """Its capabilities. It runs only jobs that require no others."""
    problem: str | None = None
    """What is wrong with its node. While anything is, it takes no jobs."""
    gpu_warnings: tuple[str, ...] = ()
    """Why it found no GPU, or fewer than its node has."""
    activities: dict[str, Activity] = {}
    lent_slots: int = 0
    """How many of its jobs have lent their slots, because they wait for other jobs."""
    default_environment: str = NODE
    """What it gives to a job that names no environment."""
    packages: str | None = None
    """The blob of its own Python's environment, as of the last time that a client asked."""
    packages_answers: int = 0
    """How often it has listed them."""

    def view(self, workers: "list[WorkerInfo]") -> Node:
        """Return its node, with the usage that all of that node's workers report."""
        usage = {
            job: used
            for worker in workers
            if worker.node == self.node
            for job, used in worker.usage.items()
            if job in worker.jobs
        }
        return Node.of(self.capacity, self.free, self.reservations, usage)

    def grant_of(self, job: str) -> Grant:
        return sum((held.total for held in self.reservations if held.job == job), Grant())

    @property
    def gpu_errors(self) -> dict[str, str]:
        """NVML's error for each of its own GPUs that does not answer, by index."""
        own = {gpu.index for gpu in self.capacity.gpus}
        return {index: error for index, error in self.free.errors.items() if index in own}

    @property
    def takes_jobs(self) -> bool:
        return not (self.draining or self.leaving or self.problem)

    @property
    def free_slots(self) -> int:
        return max(0, self.slots + self.lent_slots - len(self.jobs))

    @property
    def state(self) -> str:
        if self.leaving:
            return "leaving"
        if self.draining:
            return "draining" if self.jobs else "drained"
        if self.problem:
            return "unwell"
        return "busy" if self.jobs else "idle"


def queues_of(workers: Iterable[WorkerInfo]) -> list[str]:
    return sorted({queue for worker in workers for queue in worker.queues})
