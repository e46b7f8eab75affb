"""The states of a job, the causes that end an attempt, and the reasons to hold a job.

The Lua scripts get these rules through store/schema.py.
"""

from contextvars import ContextVar
from enum import StrEnum
from typing import Self

accepts_unknown_values = ContextVar("accepts_unknown_values", default=False)
"""It is true while codec.py reads what a later Jobyard may have stored."""


class _StoredEnum(StrEnum):
    """An enum to which a later Jobyard may add. Such a value is read as a member of its own."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not (isinstance(value, str) and accepts_unknown_values.get()):
            return None
        unknown = str.__new__(cls, value)
        unknown._name_, unknown._value_ = value.upper(), value
        return unknown


class Status(_StoredEnum):
    """Where a job is in its life."""

    CREATED = "created"
    QUEUED = "queued"
    RUNNING = "running"
    STOPPING = "stopping"
    COMPLETED = "completed"
    FAILED = "failed"
    STOPPED = "stopped"

    @property
    def final(self) -> bool:
        """Whether the job stays in this state until someone resumes or resets it."""
        return self in (Status.COMPLETED, Status.FAILED, Status.STOPPED)

    @property
    def active(self) -> bool:
        """Whether the job has an open attempt."""
        return self in (Status.RUNNING, Status.STOPPING)


class Cause(_StoredEnum):
    """Why an attempt ended. store/lifecycle/ending.lua decides whether another one follows."""

    COMPLETED = "completed"

    # Errors, which spend `retries`.
    EXCEPTION = "exception"
    EXIT_CODE = "exit_code"
    SIGNAL = "signal"
    BAD_RESULT = "bad_result"
    NOT_STARTED = "not_started"

    # An error with retries of its own, after which the job asks for more and keeps its files.
    OUT_OF_MEMORY = "out_of_memory"

    # Interruptions, after which the next attempt gets the files and curves so far.
    TIMEOUT = "timeout"
    STOPPED = "stopped"
    STATUS_CHANGED = "status_changed"
    SHUTDOWN = "shutdown"
    PREEMPTED = "preempted"
    """It is stored as a shutdown that had a `Preemption`, since Jobyard 0.1 could not list it."""
    LOST = "lost"

    RESET = "reset"

    # This ends no attempt. The job was stopped because one that it depends on did not complete.
    DEPENDENCY = "dependency"

    @property
    def spoils_output(self) -> bool:
        """Whether the next attempt starts without this one's files and curves."""
        return self in (Cause.EXCEPTION, Cause.EXIT_CODE, Cause.SIGNAL, Cause.BAD_RESULT)

    @property
    def is_error(self) -> bool:
        """Whether the attempt went wrong, as opposed to completing or being interrupted."""
        return self.spoils_output or self in (Cause.NOT_STARTED, Cause.OUT_OF_MEMORY)

    @property
    def is_blameless(self) -> bool:
        """Whether the job surely did no wrong, so that the shards it held spend no retry."""
        return not self.is_error and self not in (Cause.TIMEOUT, Cause.LOST)


class Phase(_StoredEnum):
    """The steps of an attempt, in their order."""

    BUILD = "build"
    PREPARE = "prepare"
    RUN = "run"
    COLLECT = "collect"
    RECORD = "record"


class Hold(_StoredEnum):
    """Why a queued job has no ticket yet. scheduling/explain.py has a sentence for each."""

    BACKOFF = "backoff"
    DEPENDENCY = "dependency"
    IDENTICAL = "identical"
    QUEUE_PAUSED = "queue_paused"
    BATCH_PAUSED = "batch_paused"
    MAX_PARALLEL = "max_parallel"
    RESOURCES = "resources"


class CacheMode(_StoredEnum):
    """Whether a job reads from the cache and writes to it. `REFRESH` only writes."""

    ON = "on"
    OFF = "off"
    REFRESH = "refresh"


class Priority(_StoredEnum):
    """Which jobs of a queue go first."""

    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"

    @property
    def rank(self) -> int:
        """Its place in the order above, from 0. A priority that is not known comes last."""
        known = list(Priority)
        return known.index(self) if self in known else len(known)
