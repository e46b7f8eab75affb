"""What the pool knows of jobs and workers. Times are seconds of the epoch, by Redis's clock."""

from typing import NamedTuple

from msgspec import Struct, field

from tasks_pkg.model.metrics import Curve
from tasks_pkg.model.resources import Capacity, FreeSample, Node, Reservation, Usage
from tasks_pkg.model.spec import Spec
from tasks_pkg.model.states import Cause, Hold, Priority, Status

ID_LENGTH = 12


class Attempt(Struct, frozen=True):
    """One run of a job. `ended` and `cause` are None while it is open."""

    number: int
    worker: str
    started: float
    token: str
    output: str
    """Names the files and curves that it wrote to. A resumed attempt goes on with the last's."""
    ended: float | None = None
    cause: Cause | None = None
    detail: str = ""
    peak: int | None = None
    """The most memory that its whole process tree was seen to use, in bytes."""
    gpu_peak: int | None = None
    """The same on the card where it used most."""
    reservation: str | None = field(default=None, name="holding")
    """What it was promised at its start, as JSON."""


class StopOrder(Struct, frozen=True):
    cause: Cause
    kill_at: float
    detail: str = ""


class Source(Struct, frozen=True):
    """The job whose result a cache hit shares."""

    id: str
    attempts: tuple[Attempt, ...]


class Stage(Struct, frozen=True, array_like=True):
    name: str
    seconds: float


class JobState(Struct, frozen=True):
    """The part of a record that the Lua transitions own."""

    id: str
    name: str
    status: Status
    queue: str
    priority: Priority
    project: str
    created: float
    tags: tuple[str, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    output: str | None = None
    hold: Hold | None = None
    due: float | None = None
    stop: StopOrder | None = None
    cause: Cause | None = None
    """Why the job came to its present state, unless a user simply queued it."""
    detail: str = ""
    errors: int = 0
    lost_count: int = field(default=0, name="losses")
    oom_count: int = field(default=0, name="shortages")
    need: str | None = None
    """What it must be promised, as JSON. It grows when the job runs out."""
    gpu_boost: int = 1
    """By how much its stages' shares of cards have grown."""
    seq: int = 0
    """Its rank among all submissions."""
    awaited: str | None = None
    batch: str | None = None
    key: str | None = None
    source: Source | None = None
    miss: str | None = None
    """Why the entries under its key did not fit."""
    uncached: str | None = None
    """Why its result was not entered in the cache."""

    @property
    def logged(self) -> tuple[Attempt, ...]:
        """The attempts whose logs are the job's. A hit's end with those of its source."""
        return self.attempts + (self.source.attempts if self.source else ())


class Record(Struct, frozen=True):
    """A job at one moment."""

    state: JobState
    spec: Spec
    curves: dict[str, Curve]
    step: float | None
    now: float

    @property
    def counted_attempts(self) -> list[Attempt]:
        """The attempts since the last clean start."""
        return [attempt for attempt in self.state.logged if attempt.output == self.state.output]

    @property
    def worker(self) -> str | None:
        attempts = self.counted_attempts
        return attempts[-1].worker if attempts else None

    @property
    def elapsed(self) -> float | None:
        spans = [(each.ended or self.now) - each.started for each in self.counted_attempts]
        return round(sum(spans), 3) if spans else None


class Stored(Struct, frozen=True, omit_defaults=True):
    """A reference to bytes in a file store, which names its own location."""

    url: str
    size: int
    digest: str
    node: str | None = None
    """The host that wrote it, if `url` is a path."""
    node_local_reason: str | None = field(default=None, name="stranded")
    """Why it stayed on that node instead of going to the file store."""


class JobFile(Struct, frozen=True, omit_defaults=True):
    """One of a job's files: either content or a symbolic link."""

    content: Stored | None = None
    executable: bool = False
    link: str | None = None


class WorkerInfo(Struct, frozen=True):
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
    """Of its own jobs."""
    reservations: tuple[Reservation, ...] = field(default=(), name="holdings")
    """Of all the jobs on its node."""
    files: str | None = None
    """Its file store, without any password."""
    files_problem: str | None = None

    def view(self, workers: "list[WorkerInfo]") -> Node:
        """Its node, with the use that its neighbours among `workers` report."""
        neighbours = [each for each in workers if each.node == self.node]
        usage = {
            job: used for each in neighbours for job, used in each.usage.items() if job in each.jobs
        }
        return Node(self.capacity, self.free, self.reservations, usage)

    @property
    def state(self) -> str:
        if self.leaving:
            return "leaving"
        if self.draining:
            return "draining" if self.jobs else "drained"
        return "busy" if self.jobs else "idle"


class BatchState(Struct, frozen=True):
    id: str
    name: str
    created: float
    counts: dict[Status, int]
    max_parallel: int | None = None
    paused: bool = False

    @property
    def size(self) -> int:
        return sum(self.counts.values())

    @property
    def summary(self) -> str:
        counts = [f"{count:,} {status}" for status, count in self.counts.items() if count]
        return ", ".join(counts + ["paused"] * self.paused)

    @property
    def ended(self) -> int:
        return sum(count for status, count in self.counts.items() if status.final)


class Change(NamedTuple):
    """An entry of an event stream."""

    position: str
    job: str
    status: Status
    cause: Cause | None
    elapsed: float

    @property
    def time(self) -> float:
        return int(self.position.partition("-")[0]) / 1000


class QueueContext(NamedTuple):
    """What besides its record explains a job's wait."""

    workers: list[WorkerInfo]
    monitored: bool
    ahead: int
    """The jobs before it in its queue."""
