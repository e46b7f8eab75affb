"""Removes old jobs, and then whatever nothing refers to, beside running jobs and submissions.

The scripts look again before they remove anything. A blob that a client or a worker has wanted
lately stays, since the job that will refer to it may not be recorded yet.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from tasks_pkg.files.store import IN_REDIS
from tasks_pkg.files.uploads import KEPT
from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import FileUnavailable, NotFound
from tasks_pkg.model.record import ID_LENGTH, JobState, Record, Stored
from tasks_pkg.model.spec import Manifest
from tasks_pkg.model.states import Status
from tasks_pkg.project.trimming import trim_caches
from tasks_pkg.service.connection import Connection
from tasks_pkg.store.blobs import payloads
from tasks_pkg.store.blobs.blobs import Kind

IN_FLIGHT = 3600
"""Seconds within which an upload is taken to have been recorded, if it ever will be."""

_PAGE = 500
_ID = re.compile(rf"\b[0-9a-f]{{{ID_LENGTH}}}\b")


@dataclass
class PruneReport:
    """What a prune would remove, or has removed."""

    jobs: list[JobState] = field(default_factory=list)
    spared: int = 0
    """Old jobs that stay for the sake of others."""
    cache_entries: int = 0
    shard_sets: list[str] = field(default_factory=list)
    file_bytes: int = 0
    blob_bytes: int = 0

    def __bool__(self) -> bool:
        return bool(self.jobs or self.shard_sets or self.file_bytes or self.blob_bytes)


@dataclass
class _Marks:
    snapshots: set[str] = field(default_factory=set)
    blobs: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    """By their JOB/TOKEN/NAME, of those attempts alone that may have left litter."""


class Pruner:
    def __init__(self, connection: Connection, older_than: float, project: str | None) -> None:
        self._connection = connection
        self._store = connection.store
        self._project = project
        now = self._store.client.now()
        self._before, self._settled = now - older_than, now - IN_FLIGHT

    def preview(self) -> PruneReport:
        haul, staying = self._choose()
        going = {state.id for state in haul.jobs}
        haul.cache_entries = len(going.intersection(self._store.entries.jobs()))
        outputs = {state.output: state for state in haul.jobs if state.output not in staying}
        for state in outputs.values():
            haul.file_bytes += sum(each.size for each in self._store.outputs.references(state))
        self._sweep(haul, going, for_real=False)
        return haul

    def remove(self, previewed: PruneReport) -> PruneReport:
        """Nothing but what the preview had, and has not come to be wanted since."""
        again, listed = self._choose()[0], {state.id for state in previewed.jobs}
        haul = PruneReport(
            shard_sets=[each for each in again.shard_sets if each in previewed.shard_sets]
        )
        # Dependents are newer than what they depend on, and so go first.
        for state in again.jobs:
            if state.id in listed and self._store.jobs.prune(state):
                haul.jobs.append(state)
        for each in haul.shard_sets:
            if self._is_done_with(each):
                self._store.shards.delete(each)
        self._sweep(haul, set(), for_real=True)
        self._connection.empty_trash()
        trim_caches(self._connection.settings)
        return haul

    def _choose(self) -> tuple[PruneReport, set[str | None]]:
        """With the outputs of the jobs that stay."""
        states, needs = {}, defaultdict(list)
        for record in self._store.records.all():
            state = states[record.state.id] = record.state
            needs[state.id] = _needs(record)
            if state.batch:
                needs[state.batch].append(state.id)
        old = {job for job, state in states.items() if self._is_old(state)}
        kept = [job for job in states if job not in old]
        reached = set(kept)
        for each in kept:
            fresh = set(needs[each]) - reached
            reached |= fresh
            kept += fresh
        haul = PruneReport(
            [state for job, state in states.items() if job not in reached], len(old & reached)
        )
        haul.shard_sets = [
            each
            for each, stirred in self._store.shards.all().items()
            if self._project is None
            and stirred < self._before
            and each not in reached
            and reached.isdisjoint(self._store.shards.consumers(each))
            and self._is_done_with(each)
        ]
        return haul, {states[job].output for job in reached if job in states}

    def _is_old(self, state: JobState) -> bool:
        last = max([state.created, *(each.ended or self._before for each in state.attempts)])
        return state.status.final and last < self._before and self._project in (None, state.project)

    def _is_done_with(self, set_id: str) -> bool:
        with contextlib.suppress(NotFound):
            progress = self._store.shards.session(set_id).progress()
            return progress.ended == progress.size
        return False

    def _sweep(self, haul: PruneReport, going: set[str], *, for_real: bool) -> None:
        orphaned_uploads = self._store.outputs.orphaned_uploads(self._settled)
        marks = self._mark(going, {prefix.partition("/")[2] for prefix in orphaned_uploads})
        # Manifests go first, since a client that finds one takes its files to be there.
        dropped = self._sweep_blobs(haul, "snapshots", marks.snapshots, for_real)
        for snapshot in self._store.blobs.last_used("snapshots"):
            if for_real or snapshot not in dropped:
                marks.blobs.update(self._files_of(snapshot))
        self._sweep_blobs(haul, "blobs", marks.blobs, for_real)
        for name, stored in self._uploads(orphaned_uploads):
            if name not in marks.files:
                haul.file_bytes += stored.size
                if for_real:
                    self._connection.files.delete(stored)
        if for_real:
            self._store.outputs.forget_orphaned_uploads(orphaned_uploads)

    def _mark(self, going: set[str], littering: set[str]) -> _Marks:
        marks, outputs = _Marks(), self._store.outputs
        records = (each for each in self._store.records.all() if each.state.id not in going)
        while page := list(islice(records, _PAGE)):
            marks.blobs |= outputs.package_lists([each.state.output or "" for each in page])
            buckets = self._store.entries.buckets(
                [each.state.key for each in page if each.state.key]
            )
            marks.blobs.update(entry.reads or "" for bucket in buckets for entry in bucket.entries)
            for record in page:
                marks.snapshots.add(record.spec.origin.snapshot or "")
                marks.blobs.update(payloads.blobs_of(record.spec))
                if any(each.token in littering for each in record.state.logged):
                    urls = (
                        each.url.removeprefix(IN_REDIS) for each in outputs.references(record.state)
                    )
                    marks.files.update("/".join(url.split("/")[-3:]) for url in urls)
        return marks

    def _sweep_blobs(
        self, haul: PruneReport, kind: Kind, marked: set[str], for_real: bool
    ) -> set[str]:
        blobs = self._store.blobs
        unused = [
            name
            for name, at in blobs.last_used(kind).items()
            if at < self._settled and name not in marked
        ]
        haul.blob_bytes += blobs.size(unused)
        if for_real:
            blobs.prune(unused, kind, self._settled)
        return set(unused)

    def _files_of(self, snapshot: str) -> list[str]:
        try:
            manifest = decode(self._store.blobs.get(snapshot), Manifest)
        except FileUnavailable:  # It is on its way up, and its files have just been wanted.
            return []
        return [entry.digest for entry in manifest.entries.values()]

    def _uploads(self, prefixes: list[str]) -> Iterator[tuple[str, Stored]]:
        """Only under this pool's own attempts, since a file store may hold anything else."""
        settings, chunks, wanted = self._connection.settings, self._store.file_chunks, set(prefixes)
        for name in chunks.names() if prefixes else ():
            if name.rpartition("/")[0] in wanted:
                yield name, Stored(IN_REDIS + name, chunks.size([name]), "")
        stores = {each.files for each in self._store.workers.read()[0]} | {settings.files}
        for store in filter(None, {*stores, str(settings.home / KEPT)}):
            for prefix in prefixes:
                for stored in self._connection.files.under(f"{store.rstrip('/')}/{prefix}"):
                    yield f"{prefix}/{stored.url.rpartition('/')[2]}", stored


def _needs(record: Record) -> list[str]:
    """A batch stays whole, a hit keeps its entry alive, and what may run again its dependencies."""
    state, spec = record.state, record.spec
    needs = [state.batch, state.source.id if state.source else None]
    if state.status is not Status.COMPLETED:
        # A set of shards stands among the parameters by its id.
        needs += [*(each.id for each in spec.after), *_ID.findall(repr(spec.params))]
    return [each for each in needs if each]
