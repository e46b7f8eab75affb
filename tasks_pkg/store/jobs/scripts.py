"""The arguments of the scripts in this folder."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from tasks_pkg.model.states import Priority, Status
from tasks_pkg.store.cache.entries import CacheDecision
from tasks_pkg.store.scripting.script import Script


class SubmittedJob(Struct, frozen=True):
    state: Mapping[str, object]
    """The fields of its JobState that the client knows."""
    overrides: bytes
    draft: bool
    decision: CacheDecision


class Submit(Script, frozen=True):
    jobs: Sequence[SubmittedJob]
    templates: Mapping[str, bytes]


class JobRequest(Script, frozen=True):
    """What a user asks of some jobs. `request_id` is random, and makes a repeat do nothing."""

    jobs: Sequence[str]
    request_id: str


class Launch(JobRequest, frozen=True):
    queue: str | None
    decisions: Mapping[str, CacheDecision]


class Stop(JobRequest, frozen=True):
    detail: str
    grace: float | None
    """None stands for the job's own."""


class Resume(JobRequest, frozen=True):
    queue: str | None


class Move(JobRequest, frozen=True):
    priority: Priority | None
    queue: str | None


class Reset(JobRequest, frozen=True):
    pass


class Delete(JobRequest, frozen=True):
    force: bool


class Labels(Struct, frozen=True):
    """A change to jobs' labels. None leaves one as it is, and an empty note removes the note."""

    name: str | None = None
    note: str | None = None
    tags: Sequence[str] | None = None
    added_tags: Sequence[str] = ()
    removed_tags: Sequence[str] = ()
    old_name: str | None = None
    """If it is given, only the jobs that have this name get the new one."""

    def __bool__(self) -> bool:
        return self != Labels()


class Relabel(JobRequest, frozen=True):
    labels: Labels


class PruneChoice(Struct, frozen=True):
    """A job as it was when it was chosen."""

    job: str
    status: Status
    attempt_count: int
    dependents_checked: int = 0


class Prune(Script, frozen=True):
    choices: Sequence[PruneChoice]
    keep_tags: Sequence[str]


class ReadJobs(Script, frozen=True):
    jobs: Sequence[str]
