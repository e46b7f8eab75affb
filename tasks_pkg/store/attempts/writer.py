"""What a worker writes for one attempt. The store checks the attempt's token on every write."""

import os
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, structs

from tasks_pkg.curves.collector import MetricDelta
from tasks_pkg.model import capabilities
from tasks_pkg.model.codec import encode
from tasks_pkg.model.environment import RanWith
from tasks_pkg.model.errors import DamagedRecord
from tasks_pkg.model.reads import Reads
from tasks_pkg.model.record import JobFile, JobState, Record, Stage, Stored
from tasks_pkg.model.resources import ResourceRequest, decode_request, encode_request
from tasks_pkg.model.states import Cause
from tasks_pkg.store.attempts import scripts
from tasks_pkg.store.cache.entries import CacheDecision, NewEntry
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.jobs.records import decode_record
from tasks_pkg.store.outputs.layout import DATES_FIELD, FOLDER_FIELD, Dates, Entry, note_field
from tasks_pkg.store.outputs.reader import (
    ENVIRONMENT_FIELD,
    ENVIRONMENT_OF_ATTEMPT_FIELD,
    INPUT_KEY_FIELD,
    READS_FIELD,
    STAGES_FIELD,
)
from tasks_pkg.store.scripting.script import new_token


class Superseded(Exception):
    """The attempt is no longer the job's open one, so it may write nothing."""


class PeakUsage(Struct, frozen=True):
    """An attempt's peak memory. If it ran out, this also has the next attempt's request."""

    peak: int | None = None
    gpu_peak: int | None = None
    need: ResourceRequest | None = None
    gpu_boost: int | None = None


class Outcome(Struct, frozen=True):
    """How an attempt ended, as its worker saw it."""

    cause: Cause
    detail: str
    """A short description of the failure, or the start of the result."""
    json: str | None = None
    result: bytes | Stored | None = None
    """A function's pickled result."""
    traceback: str | None = None
    exception: bytes | None = None
    digest: str | None = None
    """A digest of the result and the files, for the cache keys of the jobs that depend on them."""
    packages: str | None = None
    """The blob that lists the installed packages."""
    ran_with: RanWith | None = None
    entry: NewEntry = NewEntry()
    node_fault: bool = False
    """Whether the job goes back to its queue at no cost."""
    lack: str | None = None
    """What this worker lacks for the job, if that is why it failed."""
    warnings: str | None = None
    """Lines that say how the job may have run otherwise than it would have for its submitter."""
    failed_build: bool = False
    falls_back: bool = False
    """Whether the job's next attempt builds its submitter's environment, for the `lack`."""


class LogText(NamedTuple):
    """New text of a log."""

    offset: int
    """Where `data` starts in the whole log."""
    data: bytes
    open_line: bytes
    """The unfinished last line, which replaces the one before."""
    part: Stored | None = None
    """The text before `offset` that Redis still has, which has been moved to the file store."""


class OutputDelta(NamedTuple):
    """The log text and the metrics that an attempt has made since it last sent any."""

    log: LogText | None = None
    step: float | None = None
    metrics: Sequence[MetricDelta] = ()


class AttemptWriter:
    """Claims a job, and writes for that attempt. Once it is over, a write raises `Superseded`."""

    def __init__(
        self,
        client: RedisClient,
        job: str,
        token: str | None = None,
        state: JobState | None = None,
    ) -> None:
        self._client = client
        self.job = job
        self.token = token or new_token()
        self._state = state
        """The job as it was claimed."""
        self._with_files: dict[str, bytes] = {}
        """The fields that are stored along with each write of files."""

    def claim(
        self,
        ticket: str | None,
        worker_id: str,
        worker_name: str,
        lease: float,
        look_up: Callable[[Record], CacheDecision] = lambda _: CacheDecision(),
        runtimes: Collection[str] = (),
        queues: Sequence[str] = (),
    ) -> Record | None:
        """Open the attempt, and return the job's record, or None if it is not to run now.

        With no ticket, the job must be a draft. `look_up` is called if the cache may have it.
        The job is not run if it may be another owner's turn in the worker's `queues`.
        """
        supports = capabilities.of_node(runtimes)
        claim = scripts.Claim(
            self.job, self.token, ticket, worker_id, worker_name, supports, lease, queues
        )
        while reply := self._client.run(claim):
            try:
                record = decode_record(reply[1])
            except (TypeError, ValueError):
                if reply[0] == b"claimed":
                    self.finish(Outcome(Cause.NOT_STARTED, str(DamagedRecord.of(self.job))))
                    return None
                claim = structs.replace(claim, decision=CacheDecision())
                continue
            if reply[0] == b"claimed":
                self._state = record.state
                return record
            claim = structs.replace(claim, decision=look_up(record))
        return None

    def through(self, client: RedisClient) -> "AttemptWriter":
        """Return a writer for the same attempt that makes its calls through another client."""
        return AttemptWriter(client, self.job, self.token, self._state)

    def decline(self, ticket: str) -> None:
        """Put the job back at the front of its queue, instead of claiming it."""
        self._client.run(scripts.Decline(self.job, ticket))

    def append_output(self, delta: OutputDelta, *, is_last: bool = False) -> None:
        self._write(scripts.AppendOutput(self.job, self.token, _encode_delta(delta), is_last))

    def write_files(
        self,
        entries: Mapping[str, Entry | None],
        *,
        reused: Container[Stored] = (),
        dates: Dates | None = None,
        folder: Path | None = None,
    ) -> None:
        """Add, replace or (with None) remove entries. `reused` is the content that is not new."""
        changes = [_encode_change(name, entry, reused) for name, entry in entries.items()]
        fields = self._with_files | ({DATES_FIELD: encode(dates)} if dates else {})
        if folder:
            fields[FOLDER_FIELD] = os.fsencode(folder)
        self._write(scripts.WriteFiles(self.job, self.token, changes, fields))

    def write_stages(self, attempt: int, stages: Sequence[Stage]) -> None:
        self._write_field(STAGES_FIELD.format(attempt), encode(stages))

    def write_input_key(self, attempt: int, key: str) -> None:
        self._write_field(INPUT_KEY_FIELD.format(attempt), key.encode())

    def note_environment(self, attempt: int, ran_with: RanWith) -> None:
        """Store the environment with each later write of files, in case the attempt is lost."""
        self._with_files = {ENVIRONMENT_OF_ATTEMPT_FIELD.format(attempt): encode(ran_with)}

    def write_reads(self, attempt: int, reads: Reads) -> None:
        self._write_field(READS_FIELD.format(attempt), encode(reads))

    def finish(
        self, outcome: Outcome, usage: PeakUsage | None = None, delta: OutputDelta | None = None
    ) -> None:
        """Record the outcome, with the last of the log and the metrics."""
        usage = usage or PeakUsage()
        requires = self._state.requires if self._state else ()
        self._write(
            scripts.Finish(
                self.job,
                self.token,
                cause=outcome.cause,
                detail=outcome.detail,
                fields=_output_fields(outcome),
                delta=_encode_delta(delta or OutputDelta()),
                cache_entry=outcome.entry,
                peak=usage.peak,
                gpu_peak=usage.gpu_peak,
                next_request=encode_request(usage.need, requires) if usage.need else None,
                gpu_boost=usage.gpu_boost,
                node_fault=outcome.node_fault,
                lack=outcome.lack,
                failed_build=outcome.failed_build,
                fallback=_fallback(self._state) if outcome.falls_back and self._state else None,
            )
        )

    def _write_field(self, name: str, value: bytes) -> None:
        self._write(scripts.WriteFields(self.job, self.token, {name: value}))

    def _write(self, script: scripts.AttemptScript) -> None:
        if not self._client.run(script):
            raise Superseded


def _fallback(state: JobState) -> scripts.Fallback:
    requires = sorted({*state.requires, capabilities.ENVIRONMENT})
    original = decode_request(state.original_request or "{}")
    return scripts.Fallback(
        requires, encode_request(state.need, requires), encode_request(original, requires)
    )


def _output_fields(outcome: Outcome) -> dict[str, bytes | None]:
    texts = {
        "json": outcome.json,
        "traceback": outcome.traceback,
        "digest": outcome.digest,
        "packages": outcome.packages,
        "warnings": outcome.warnings,
    }
    return {
        "result": outcome.result if isinstance(outcome.result, bytes) else None,
        "stored": encode(outcome.result) if isinstance(outcome.result, Stored) else None,
        "exception": outcome.exception,
        ENVIRONMENT_FIELD: encode(outcome.ran_with) if outcome.ran_with else None,
        **{name: text.encode() for name, text in texts.items() if text is not None},
    }


def _encode_change(name: str, entry: Entry | None, reused: Container[Stored]) -> scripts.FileChange:
    file = entry if isinstance(entry, JobFile) else None
    return scripts.FileChange(
        os.fsencode(name),
        file=encode(file) if file else None,
        is_upload=bool(file and file.content and file.content not in reused),
        note_field=note_field(name),
        note=encode(entry) if entry and not file else None,
    )


def _encode_delta(delta: OutputDelta) -> scripts.EncodedDelta:
    log = None
    if text := delta.log:
        part = encode(text.part) if text.part else None
        log = scripts.EncodedLog(text.offset, text.data, text.open_line, part)
    metrics = [
        scripts.EncodedMetric(name, encode(curve), start, *packed, overwrites)
        for name, curve, start, packed, overwrites in delta.metrics
    ]
    return scripts.EncodedDelta(log, None if delta.step is None else encode(delta.step), metrics)
