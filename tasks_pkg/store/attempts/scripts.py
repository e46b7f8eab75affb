"""The arguments of the scripts in this folder."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from tasks_pkg.model.states import Cause
from tasks_pkg.store.cache.entries import CacheDecision, NewEntry
from tasks_pkg.store.scripting.script import Script


class EncodedLog(Struct, frozen=True):
    offset: int
    data: bytes
    open_line: bytes
    part: bytes | None


class EncodedMetric(Struct, frozen=True):
    name: str
    summary: bytes
    start: int
    """The index in its history at which the points go."""
    points: bytes
    times: bytes
    overwrites: bool


class EncodedDelta(Struct, frozen=True):
    """An OutputDelta as `append` in outputs/outputs.lua takes it."""

    log: EncodedLog | None
    step: bytes | None
    metrics: Sequence[EncodedMetric]


class FileChange(Struct, frozen=True):
    """What is now at a path: a file, a note, or neither."""

    path: bytes
    file: bytes | None
    is_upload: bool
    """Whether the file's content is new, so that nothing else refers to it."""
    note_field: bytes
    note: bytes | None


class Fallback(Struct, frozen=True):
    """The fields of a job that change when it comes to require the capability `environment`."""

    requires: Sequence[str]
    request: str
    original_request: str


class Decline(Script, frozen=True):
    job: str
    ticket: str


class AttemptScript(Script, frozen=True):
    """A script that acts for the one attempt that has this token."""

    job: str
    token: str


class Claim(AttemptScript, frozen=True):
    ticket: str | None
    worker_id: str
    worker_name: str
    supports: Sequence[str]
    lease: float
    queues: Sequence[str]
    decision: CacheDecision | None = None


class AppendOutput(AttemptScript, frozen=True):
    delta: EncodedDelta
    is_last: bool
    """Whether the job has ended. Its last output is taken even if Redis is full."""


class WriteFields(AttemptScript, frozen=True):
    fields: Mapping[str, bytes]


class WriteFiles(AttemptScript, frozen=True):
    changes: Sequence[FileChange]
    fields: Mapping[str, bytes]


class Finish(AttemptScript, frozen=True):
    """Hooks get these arguments as the attempt's `report`."""

    cause: Cause
    detail: str
    fields: Mapping[str, bytes | None]
    delta: EncodedDelta
    cache_entry: NewEntry
    peak: int | None
    gpu_peak: int | None
    next_request: str | None
    gpu_boost: int | None
    node_fault: bool
    lack: str | None
    failed_build: bool
    fallback: Fallback | None
