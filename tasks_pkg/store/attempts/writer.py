"""What a worker writes for one attempt. The store checks the token on every write."""

import json
import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct, to_builtins

from tasks_pkg.model.codec import encode
from tasks_pkg.model.metrics import POINT, MetricDelta
from tasks_pkg.model.reads import Reads
from tasks_pkg.model.record import JobFile, Record, Stage, Stored
from tasks_pkg.model.resources import ResourceRequest
from tasks_pkg.model.states import Cause
from tasks_pkg.store.cache.entries import CacheDecision
from tasks_pkg.store.connection.client import Arg, RedisClient
from tasks_pkg.store.jobs.records import decode_record


class Superseded(Exception):
    """The attempt is no longer the job's open one, so it may write nothing."""


class NewEntry(Struct, frozen=True, omit_defaults=True):
    """The cache entry that a completed job makes, or the problem that keeps it out."""

    key: str | None = None
    reads: str | None = None
    problem: str | None = None


class PeakUsage(Struct, frozen=True, omit_defaults=True):
    """An attempt's peaks, and if it ran out of memory, what the next must have."""

    peak: int | None = None
    gpu_peak: int | None = None
    need: ResourceRequest | None = None
    gpu_boost: int | None = None


@dataclass(frozen=True)
class Outcome:
    """How an attempt ended, as its worker saw it."""

    cause: Cause
    detail: str
    """One line: the failure, or a glimpse of the result."""
    json: str | None = None
    result: bytes | Stored | None = None
    """A function's pickled result."""
    traceback: str | None = None
    exception: bytes | None = None
    digest: str | None = None
    """Of the result and the files, for the cache keys of the jobs that depend on them."""
    packages: str | None = None
    """The blob that lists the installed packages."""
    entry: NewEntry = field(default_factory=NewEntry)


class LogText(NamedTuple):
    """See lua/include/journal.lua."""

    offset: int
    data: bytes
    open_line: bytes
    part: Stored | None = None


class OutputDelta(NamedTuple):
    """What an attempt's journal has that the store lacks."""

    log: LogText | None = None
    step: float | None = None
    metrics: Sequence[MetricDelta] = ()

    def words(self) -> list[Arg]:
        log: list[Arg] = []
        if self.log:
            log = [*self.log[:3], encode(self.log.part) if self.log.part else None]
        curves: list[Arg] = []
        if self.metrics or self.step is not None:
            curves = [None if self.step is None else json.dumps(self.step)]
        for name, curve, points in self.metrics:
            curves += [name, encode(curve), curve.kept * POINT.size - len(points), points]
        return [len(log), *log, len(curves), *curves]


class AttemptWriter:
    def __init__(self, client: RedisClient, job: str, token: str | None = None) -> None:
        self._client = client
        self.job = job
        self.token = token or secrets.token_hex(8)

    def claim(
        self,
        ticket: str | None,
        worker_id: str,
        worker_name: str,
        lease: float,
        consult: Callable[[Record], CacheDecision] = lambda _: CacheDecision(),
        queues: Sequence[str] = (),
    ) -> Record | None:
        """With no ticket it takes a draft, and with `queues` whichever job is next in them.

        `consult` is called only for a job that is cached.
        """
        own, decision = (self.token, worker_id, worker_name, lease), None
        while reply := self._client.run("claim", self.job, ticket, *own, decision, *queues):
            record = decode_record(reply[1])
            assert record is not None
            self.job = record.state.id
            if reply[0] == b"claimed":
                return record
            ticket, decision = reply[2], encode(consult(record))
        return None

    def decline(self, ticket: str) -> None:
        self._client.run("decline", self.job, ticket)

    def write_journal(self, news: OutputDelta) -> None:
        self._write("write_journal", *news.words())

    def write_files(self, files: Mapping[str, JobFile | None]) -> None:
        """Add, replace or (with None) remove files."""
        words = [
            word
            for path, file in files.items()
            for word in (os.fsencode(path), None if file is None else encode(file))
        ]
        self._write("write_files", *words)

    def write_stages(self, attempt: int, stages: Sequence[Stage]) -> None:
        self._write("write_output", f"stages:{attempt}", encode(stages))

    def write_input_key(self, attempt: int, key: str) -> None:
        self._write("write_output", f"premises:{attempt}", key)

    def write_reads(self, attempt: int, reads: Reads) -> None:
        self._write("write_output", f"reads:{attempt}", encode(reads))

    def finish(
        self,
        outcome: Outcome,
        peak_usage: PeakUsage | None = None,
        news: OutputDelta = OutputDelta(),  # noqa: B008
    ) -> None:
        # The scripts keep a need as text, so that equal needs are equal strings.
        spent = to_builtins(peak_usage or PeakUsage())
        spent |= {"need": encode(spent["need"]).decode()} if "need" in spent else {}
        result = outcome.result
        fields = {
            "json": outcome.json,
            "result": result if isinstance(result, bytes) else None,
            "stored": encode(result) if isinstance(result, Stored) else None,
            "traceback": outcome.traceback,
            "exception": outcome.exception,
            "digest": outcome.digest,
            "packages": outcome.packages,
        }
        words = [word for pair in fields.items() if pair[1] is not None for word in pair]
        self._write(
            "finish",
            outcome.cause,
            outcome.detail,
            encode(outcome.entry),
            encode(spent),
            len(words),
            *words,
            *news.words(),
        )

    def _write(self, script: str, *args: Arg) -> None:
        if not self._client.run(script, self.job, self.token, *args):
            raise Superseded
