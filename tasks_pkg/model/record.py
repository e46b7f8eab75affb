"""What the pool knows of a job. Times are seconds of the epoch, by Redis's clock."""

import secrets
from typing import NamedTuple

from msgspec import Struct, field, structs

from tasks_pkg.model.metrics import Curve
from tasks_pkg.model.resources import (
    ResourceRequest,
    decode_request,
)
from tasks_pkg.model.spec import Dependency, Spec
from tasks_pkg.model.states import CacheMode, Cause, Hold, Priority, Status

ID_LENGTH = 12


def new_id() -> str:
    """Return a random id for a job, a batch or a set of shards."""
    return secrets.token_hex(ID_LENGTH // 2)


class Preemption(Struct, frozen=True):
    """An order to a worker to stop an attempt, so that another owner's job gets its room."""

    job: str
    """The job that gets the room."""
    kill_at: float
    detail: str


class Attempt(Struct, frozen=True):
    """One run of a job. `ended` and `cause` are None while it is open."""

    number: int
    worker: str
    started: float
    token: str
    output: str
    """The name of the files and curves that it wrote to. A resumed attempt keeps the last one's."""
    ended: float | None = None
    cause: Cause | None = None
    detail: str = ""
    peak: int | None = None
    """The most memory that its whole process tree was seen to use, in bytes."""
    gpu_peak: int | None = None
    """The same, on the GPU where it used most."""
    holding: str | None = None
    """Its Reservation at the start, as JSON."""
    worker_id: str = ""
    in_terminal: bool = False
    reported: bool = False
    """Whether its own worker recorded its end."""
    node_fault: bool = False
    """Whether its node was at fault, so that the job went back to its queue at no cost."""
    failed_build: bool = False
    """Whether it ended because its environment could not be built."""
    preemption: Preemption | None = None

    def __post_init__(self) -> None:
        if self.preemption and self.cause is Cause.SHUTDOWN:
            structs.force_setattr(self, "cause", Cause.PREEMPTED)


class StopOrder(Struct, frozen=True):
    """An order to a worker to stop a running job."""

    cause: Cause
    kill_at: float
    detail: str = ""


class CacheSource(Struct, frozen=True):
    """The job whose result a cache hit shares."""

    id: str
    attempts: tuple[Attempt, ...]


class Forgotten(Struct, frozen=True):
    """For how many of the monitor's rounds a running job has been PENDING in Celery's backend."""

    round: int
    """The last round that was counted."""
    count: int


class Stage(Struct, frozen=True, array_like=True):
    """A part of a job that it named, and the time that it spent there."""

    name: str
    seconds: float


class JobState(Struct, frozen=True):
    """The part of a job's record that the Lua scripts own. They can use only these fields.

    `field(name=...)` gives the name under which a field is stored, which must not change.
    """

    # What it is.
    id: str
    name: str
    status: Status
    queue: str
    priority: Priority
    project: str
    created: float
    seq: int = 0
    """Its position among all submissions."""
    owner: str | None = None
    """Who submitted it. Jobyard 0.1 did not record that."""
    tags: tuple[str, ...] = ()
    note: str | None = None
    label: str = ""
    """Its parameters, as Flower shows them."""
    template: str = field(default="", name="mold")
    """The name of the part of its spec that it shares with other jobs."""
    requires: tuple[str, ...] = ()
    """The capabilities that a worker needs in order to run it."""

    # Options that the scripts enforce.
    retries: int = 0
    timeout: float | None = None
    grace: float = 0
    after: tuple[Dependency, ...] = ()
    always: bool = False
    preemptible: bool = False

    # Its batch.
    batch: str | None = None
    index: int | None = None
    batch_size: int | None = field(default=None, name="among")

    # Why it has its status, unless a user simply queued it.
    cause: Cause | None = None
    detail: str = ""

    # While it is queued, it has either a ticket or a hold.
    place: int | None = None
    """Its position in its queue, which it keeps when an attempt is interrupted."""
    ticket: str | None = None
    ticket_count: int = field(default=0, name="tickets")
    ticket_missing_since: float | None = field(default=None, name="missing")
    """When the monitor first saw that the ticket had left the broker unclaimed."""
    hold: Hold | None = None
    wait_list: str | None = field(default=None, name="gate")
    due: float | None = None
    """When its back-off ends."""
    awaited: str | None = None
    """The dependency or the identical job that it is held for."""

    # Its attempts.
    attempts: tuple[Attempt, ...] = ()
    output: str | None = None
    """The name of its result, files and curves."""
    lease: float | None = None
    """The length of the open attempt's lease."""
    stop: StopOrder | None = None
    forgotten: Forgotten | None = None
    errors: int = 0
    lost_count: int = field(default=0, name="losses")
    oom_count: int = field(default=0, name="shortages")
    preemptions: int = 0

    # Resources. These are kept as JSON text, which the scripts only compare and pass on.
    request: str | None = field(default=None, name="need")
    """What must be reserved for it. This grows when it runs out of memory."""
    original_request: str | None = field(default=None, name="asked")
    gpu_boost: int = 1
    """The factor by which its stages' shares of GPUs have grown."""
    passes: int = 0
    """How many later jobs have been given resources before it."""
    node: str | None = None
    """The node on which it has a reservation."""
    reservation: str | None = field(default=None, name="holding")
    """What has been reserved for it, until a worker claims it."""

    # Workers that lack something which it needs. See store/avoidance.
    avoids: tuple[str, ...] = ()
    """The ids of the workers on which it has failed."""
    route: str | None = None
    """It is set once the job is kept from some workers, and equal for jobs that avoid the same."""

    # Its environment. See store/environments.
    environment_digest: str | None = field(default=None, name="environment")
    """A digest that is equal for jobs which would get the same packages on any node."""
    falls_back_for: str | None = None
    """What every node has lacked for it, so that its submitter's environment is now built."""
    follows_batch: bool = False
    """Whether its attempt builds that environment if it can, since others of its batch did."""
    requeued: float | None = None
    """When it last came back to its queue. A build that failed before then is tried again."""

    # The cache.
    cache: CacheMode | None = None
    key: str | None = None
    code: str | None = None
    """What tells apart the entries of its key: its snapshot, or nothing under a `version`."""
    target: str | None = field(default=None, name="family")
    """The name of its function or script, by which a miss is compared with earlier runs."""
    source: CacheSource | None = None
    has_own_curves: bool = False
    """Whether it is a hit that has read its source's log with other metric patterns."""
    miss: str | None = None
    """Why the entries under its key did not fit."""
    uncached: str | None = None
    """Why its result was not entered in the cache."""

    @property
    def need(self) -> ResourceRequest:
        """The resources that its next attempt must have."""
        return decode_request(self.request) if self.request else ResourceRequest()

    @property
    def logged(self) -> tuple[Attempt, ...]:
        """The attempts whose logs are the job's. For a cache hit, its source's come last."""
        return self.attempts + (self.source.attempts if self.source else ())


class Record(Struct, frozen=True):
    """A job at one moment."""

    state: JobState
    spec: Spec
    curves: dict[str, Curve]
    step: float | None
    now: float
    counted_attempts: tuple[Attempt, ...] = ()
    """The attempts since its last clean start, which together made its output."""
    elapsed: float | None = None
    """The seconds for which those have run."""

    @property
    def worker(self) -> str | None:
        return self.counted_attempts[-1].worker if self.counted_attempts else None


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
    mode: int | None = None
    """Its permissions. A link has none, and version 0.1 stored neither this nor the time."""
    mtime_ns: int | None = None


class Change(NamedTuple):
    """An entry of an event stream: a job has come to have a status."""

    position: str
    job: str
    status: Status
    cause: Cause | None
    elapsed: float

    @property
    def time(self) -> float:
        return int(self.position.partition("-")[0]) / 1000
