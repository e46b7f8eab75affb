"""Removes old jobs, and then the data that nothing refers to.

It is safe beside running jobs and submissions, for two reasons. The store's scripts check again
before they remove anything. And a blob that a client or a worker has used recently is kept, since
the job that will refer to it may not have been recorded yet.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from more_itertools import chunked
from msgspec import Struct

from tasks_pkg.files.store import IN_REDIS
from tasks_pkg.files.uploads import KEPT
from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import FileUnavailable, NotFound
from tasks_pkg.model.record import ID_LENGTH, JobState, Record, Stored
from tasks_pkg.model.spec import Manifest
from tasks_pkg.model.states import Status
from tasks_pkg.project.trimming import trim_caches
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.upkeep.cutoff import Cutoff
from tasks_pkg.store.blobs import payloads
from tasks_pkg.store.blobs.blobs import Kind

_SETTLING_SECONDS = 3600
"""An upload that no job refers to after this long is taken to be abandoned."""

_JOBS_MARKED_AT_ONCE = 500
_ID = re.compile(rf"\b[0-9a-f]{{{ID_LENGTH}}}\b")


class PrunedFile(Struct, frozen=True):
    """Names a file that is dropped from a job which stays."""

    job: str
    path: str
    size: int


class PruneReport(Struct, frozen=True):
    """Lists what a prune would remove, or has removed. It is false if that is nothing."""

    jobs: list[JobState]
    shard_sets: list[str]
    spared: int
    """The number of old jobs that are kept for their tags, or because others need them."""
    cache_entries: int
    file_bytes: int
    """The size of the jobs' files, results and logs in file stores, and of abandoned uploads."""
    blob_bytes: int
    """The size of the code and the arguments."""
    files: list[PrunedFile] = []

    def __bool__(self) -> bool:
        return bool(
            self.jobs or self.files or self.shard_sets or self.file_bytes or self.blob_bytes
        )


class _Prunable(NamedTuple):
    """Lists the jobs, newest first, and the shard sets that are old and that nothing needs."""

    jobs: list[JobState]
    shard_sets: list[str]
    spared: int
    kept_outputs: set[str | None]


class _Marks(NamedTuple):
    """Lists the data that the remaining jobs refer to."""

    snapshots: set[str]
    blobs: set[str]
    files: set[str]
    """Each is a JOB/TOKEN/NAME. Only jobs that may have abandoned an upload are looked at."""


class _Swept(NamedTuple):
    """Gives the size of the data that nothing refers to."""

    upload_bytes: int
    blob_bytes: int


class Pruner:
    """Removes the jobs that a cutoff matches, unless other jobs need them."""

    def __init__(self, connection: Connection, cutoff: Cutoff) -> None:
        self._connection = connection
        self._store = connection.store
        self._cutoff = cutoff
        self._settled = self._store.client.now() - _SETTLING_SECONDS

    def preview(self) -> PruneReport:
        """Report what `remove` would remove, and change nothing."""
        prunable = self._choose()
        going = {state.id for state in prunable.jobs}
        output_sizes = self._output_sizes(prunable.jobs, prunable.kept_outputs)
        swept = self._sweep(going, dry_run=True)
        return PruneReport(
            jobs=prunable.jobs,
            shard_sets=prunable.shard_sets,
            spared=prunable.spared,
            cache_entries=len(going.intersection(self._store.entries.jobs())),
            file_bytes=sum(output_sizes.values()) + swept.upload_bytes,
            blob_bytes=swept.blob_bytes,
        )

    def remove(self, previewed: PruneReport) -> PruneReport:
        """Remove what a preview listed, except for what has become needed since, and report it."""
        prunable = self._choose()
        listed = {state.id for state in previewed.jobs}
        candidates = [state for state in prunable.jobs if state.id in listed]
        output_sizes = self._output_sizes(candidates, prunable.kept_outputs)
        cached = set(self._store.entries.jobs())

        # Dependents are newer than their dependencies, so they are removed first.
        jobs = self._store.jobs.prune(candidates, self._cutoff.keep_tags)
        shard_sets = []
        for set_id in prunable.shard_sets:
            if set_id in previewed.shard_sets and self._is_finished(set_id):
                self._store.shards.delete(set_id)
                shard_sets.append(set_id)
        swept = self._sweep(set(), dry_run=False)
        self._store.outputs.trash.retry_all(self._connection.files.delete)
        self._connection.empty_trash()
        trim_caches(self._connection.settings)

        outputs = {state.output for state in jobs}
        return PruneReport(
            jobs=jobs,
            shard_sets=shard_sets,
            spared=prunable.spared,
            cache_entries=len(cached.intersection(state.id for state in jobs)),
            file_bytes=sum(output_sizes.get(output, 0) for output in outputs) + swept.upload_bytes,
            blob_bytes=swept.blob_bytes,
        )

    def _choose(self) -> _Prunable:
        states: dict[str, JobState] = {}
        needs: dict[str, list[str]] = defaultdict(list)
        for record in self._store.records.all():
            state = states[record.state.id] = record.state
            needs[state.id] = _needed_by(record)
            if state.batch:
                needs[state.batch].append(state.id)
        cutoff = self._cutoff
        cutoff.check_tags(states.values())
        old = {job for job, state in states.items() if cutoff.is_old(state)}
        kept = _reachable(
            {job for job, state in states.items() if not cutoff.may_touch(state)}, needs
        )
        return _Prunable(
            jobs=[state for job, state in states.items() if job not in kept],
            shard_sets=self._choose_shard_sets(kept) if cutoff.project is None else [],
            spared=len(old & kept),
            kept_outputs={state.output for job, state in states.items() if job in kept},
        )

    def _choose_shard_sets(self, kept: set[str]) -> list[str]:
        return [
            set_id
            for set_id, updated_at in self._store.shards.all().items()
            if updated_at < self._cutoff.before
            and set_id not in kept
            and kept.isdisjoint(self._store.shards.consumers(set_id))
            and self._is_finished(set_id)
        ]

    def _is_finished(self, set_id: str) -> bool:
        with contextlib.suppress(NotFound):
            return self._store.shards.session(set_id).progress().finished
        return False

    def _output_sizes(
        self, jobs: Sequence[JobState], kept_outputs: set[str | None]
    ) -> dict[str | None, int]:
        """Measure each output of these jobs once, since a cache hit shares its source's."""
        owners = {state.output: state for state in jobs if state.output not in kept_outputs}
        references = self._store.outputs.references_of_each(list(owners.values()))
        return {
            output: sum(stored.size for stored in files)
            for output, files in zip(owners, references, strict=True)
        }

    def _sweep(self, going: set[str], *, dry_run: bool) -> _Swept:
        """Remove the blobs and uploads that only the jobs in `going` refer to, or none does."""
        blobs = self._store.blobs
        prefixes = self._store.outputs.orphaned_uploads(self._settled)
        marks = self._mark(going, {prefix.partition("/")[2] for prefix in prefixes})

        # Snapshots go first, because a client that finds one assumes that its files are there.
        unused_snapshots = self._unused("snapshots", marks.snapshots)
        blob_bytes = self._remove_blobs("snapshots", unused_snapshots, dry_run)
        remaining = set(blobs.last_used("snapshots"))
        if dry_run:
            remaining.difference_update(unused_snapshots)
        marks.blobs.update(self._files_of(list(remaining)))
        blob_bytes += self._remove_blobs("blobs", self._unused("blobs", marks.blobs), dry_run)

        abandoned = [stored for name, stored in self._uploads(prefixes) if name not in marks.files]
        if not dry_run:
            self._connection.files.delete_many(abandoned)
            self._store.outputs.forget_orphaned_uploads(prefixes)
        return _Swept(sum(stored.size for stored in abandoned), blob_bytes)

    def _mark(self, going: set[str], unreported_tokens: set[str]) -> _Marks:
        """List the data that is referred to by any job which is not in `going`."""
        marks, outputs = _Marks(set(), set(), set()), self._store.outputs
        records = (record for record in self._store.records.all() if record.state.id not in going)
        for page in chunked(records, _JOBS_MARKED_AT_ONCE):
            states = [record.state for record in page]
            marks.blobs.update(outputs.package_lists([state.output or "" for state in states]))
            for bucket in self._store.entries.buckets([state.key for state in states if state.key]):
                marks.blobs.update(entry.reads or "" for entry in bucket.entries)
            for record in page:
                marks.snapshots.add(record.spec.origin.snapshot or "")
                if request := record.spec.environment:
                    marks.snapshots.add(request.editables or "")
                marks.blobs.update(payloads.blobs_of(record.spec))
                if any(attempt.token in unreported_tokens for attempt in record.state.logged):
                    marks.files.update(map(_upload_name, outputs.references(record.state)))
        return marks

    def _unused(self, kind: Kind, marked: set[str]) -> list[str]:
        return [
            name
            for name, used_at in self._store.blobs.last_used(kind).items()
            if used_at < self._settled and name not in marked
        ]

    def _remove_blobs(self, kind: Kind, names: list[str], dry_run: bool) -> int:
        """Remove blobs, unless this is a dry run, and return their size."""
        size = self._store.blobs.size(names)
        if not dry_run:
            self._store.blobs.prune(names, kind, self._settled)
        return size

    def _files_of(self, snapshots: list[str]) -> Iterator[str]:
        """Yield the blobs of these snapshots' files.

        A missing manifest is being uploaded, so its files count as recently used.
        """
        blobs = self._store.blobs
        for blocks in blobs.read_many(blobs.sizes(snapshots).items()):
            with contextlib.suppress(FileUnavailable):
                manifest = decode(b"".join(blocks), Manifest)
                yield from (entry.digest for entry in manifest.entries.values())

    def _uploads(self, prefixes: list[str]) -> Iterator[tuple[str, Stored]]:
        """Yield the name and the reference of each upload under these JOB/TOKEN prefixes.

        It looks nowhere else, because a file store may hold data that is not this pool's.
        """
        if not prefixes:
            return
        settings, chunks, wanted = self._connection.settings, self._store.file_chunks, set(prefixes)
        names = [name for name in chunks.names() if name.rpartition("/")[0] in wanted]
        sizes = chunks.sizes(names)
        for name in names:
            yield name, Stored(IN_REDIS + name, sizes.get(name, 0), "")
        stores = {worker.files for worker in self._store.workers.read().workers}
        if listing := self._store.file_directory.listing():
            stores.add(listing.folder)
        for store in filter(None, {*stores, settings.files, str(settings.home / KEPT)}):
            for prefix in prefixes:
                for stored in self._connection.files.list_folder(f"{store.rstrip('/')}/{prefix}"):
                    yield f"{prefix}/{stored.url.rpartition('/')[2]}", stored


def _needed_by(record: Record) -> list[str]:
    """Return the ids of the batches, jobs and shard sets that must be kept with a job.

    A batch is kept whole. A cache hit keeps its source, and so the cache entry. A job that may run
    again keeps its dependencies.
    """
    state, spec = record.state, record.spec
    needed = []
    if state.batch:
        needed.append(state.batch)
    if state.source:
        needed.append(state.source.id)
    if state.status is not Status.COMPLETED:
        needed += [dependency.id for dependency in spec.after]
        needed += _ID.findall(repr(spec.params))  # A shard set is among them by its id.
    return needed


def _reachable(roots: set[str], needs: dict[str, list[str]]) -> set[str]:
    """Return the roots, with all that they need directly or indirectly."""
    reached, unvisited = set(roots), list(roots)
    while unvisited:
        found = set(needs.get(unvisited.pop(), ())) - reached
        reached |= found
        unvisited += found
    return reached


def _upload_name(stored: Stored) -> str:
    """Return the JOB/TOKEN/NAME at the end of a reference's URL."""
    return "/".join(stored.url.removeprefix(IN_REDIS).split("/")[-3:])
