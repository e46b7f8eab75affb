"""Finds the cache entry that a job can use, or the reason that it can use none."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from tasks_pkg.cache.outside import CODE_ONLY, InputWatcher
from tasks_pkg.cache.packages import PackageCheck, Prospect
from tasks_pkg.cache.reads import Tree, differences, look_alike
from tasks_pkg.cache.relatives import Relatives
from tasks_pkg.cache.upstream import Upstream, full_key, read_upstream
from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import FileUnavailable, NotFound
from tasks_pkg.model.reads import Reads
from tasks_pkg.model.spec import Dependency, Function, Manifest, Spec
from tasks_pkg.model.states import CacheMode, Status
from tasks_pkg.model.values.text import one_line
from tasks_pkg.store import Store
from tasks_pkg.store.cache.entries import CacheBucket, CacheDecision, CacheEntry

_MAX_CHANGES_SHOWN = 3
_GONE = "the code that it ran is no longer in the pool"


class LookupResult(NamedTuple):
    """Holds what a lookup found for one job."""

    decision: CacheDecision
    latest: Status | None = None
    """The status of the last job that had the same key."""


class CacheLookup:
    """Looks jobs up in the cache.

    It remembers what it has read, so make a new one for each submission or claim. Unless it is
    `read_only`, it removes any entry whose files turn out to have been deleted. A worker
    gives the `prospect` of the one job that it looks up.
    """

    def __init__(
        self, store: Store, home: Path, prospect: Prospect | None = None, *, read_only: bool = False
    ) -> None:
        self._store = store
        self._home = home
        self.packages = PackageCheck(store, home, prospect)
        self._files = store.file_store()
        self._read_only = read_only
        self.trees: dict[str, Tree] = {}
        """The snapshots read so far, by digest. A submitter adds one that it has not uploaded."""
        self._upstream: dict[Dependency, Upstream] = {}
        self._cached_reads = cache(self._reads)
        self._cached_code_changes = cache(self._code_changes)
        self._cached_look_alike = cache(self._look_alike)

    def look_up(self, specs: Sequence[Spec]) -> list[LookupResult]:
        """Return a result for each spec. A job that has no cache key gets an empty decision."""
        needed = {dependency for spec in specs if spec.identity for dependency in spec.after}
        for upstream in read_upstream(self._store, list(needed - self._upstream.keys())):
            self._upstream[upstream.dependency] = upstream
        keys = [self._key(spec) for spec in specs]
        buckets = iter(self._store.entries.buckets([key for key in keys if key]))
        results = []
        for spec, key in zip(specs, keys, strict=True):
            if key:
                results.append(self._choose_entry(spec, key, next(buckets)))
            else:
                results.append(LookupResult(CacheDecision()))
        self._try_relatives(specs, results)
        return results

    def decide(self, spec: Spec) -> CacheDecision:
        return self.decide_many([spec])[0]

    def decide_many(self, specs: Sequence[Spec]) -> list[CacheDecision]:
        """Look up jobs that were submitted earlier."""
        results = zip(specs, self.look_up(specs), strict=True)
        return [self._check_inputs(spec, result.decision) for spec, result in results]

    def _check_inputs(self, spec: Spec, decision: CacheDecision) -> CacheDecision:
        """Turn a hit into a miss if the job's inputs outside the project have changed."""
        if not decision.accept:
            return decision
        # A job stands for its code as it was at submission, so only the data is checked.
        inputs = {
            path: digest
            for path, digest in spec.origin.outside.items()
            if not path.endswith(CODE_ONLY)
        }
        origin = structs.replace(spec.origin, outside=inputs)
        if problem := InputWatcher(origin, self._home).problem_at_start():
            return CacheDecision(decision.key, miss=one_line(problem, 400))
        return decision

    def _key(self, spec: Spec) -> str | None:
        if not spec.identity:
            return None
        return full_key(spec, [self._upstream[dependency] for dependency in spec.after])

    def _choose_entry(self, spec: Spec, key: str, bucket: CacheBucket) -> LookupResult:
        """Accept the first entry that fits the job. If none fits, say why, and find duplicates."""
        if spec.options.cache is CacheMode.REFRESH:
            return LookupResult(CacheDecision(key))
        misses: dict[str, str] = {}
        for entry in bucket.entries:
            if (problem := self._misfit(spec, entry)) is None:
                return LookupResult(CacheDecision(key, accept=entry.job), bucket.latest)
            misses[entry.job] = f"Against job {entry.job}, {problem}."
        decision = CacheDecision(
            key,
            rejected=dict.fromkeys(misses, True),
            alike=self._similar_snapshots(spec, bucket.in_flight),
            miss=min(misses.values(), key=len, default=None),
        )
        return LookupResult(decision, bucket.latest)

    def _misfit(self, spec: Spec, entry: CacheEntry) -> str | None:
        """Return why a job cannot use an entry, or None if it can."""
        changes = self._cached_code_changes(entry.code, entry.reads, spec.code_version)
        return changes or self._package_changes(spec, entry) or self._check_files(entry)

    def _try_relatives(self, specs: Sequence[Spec], results: list[LookupResult]) -> None:
        """Replace each miss for which a run with other patterns or no `resume_args` will do."""
        relatives = Relatives(self._store)
        candidates = [
            (index, key)
            for index, (spec, (decision, _)) in enumerate(zip(specs, results, strict=True))
            if decision.key and not decision.accept and spec.options.cache is CacheMode.ON
            for identity in relatives.of(spec)
            if (key := self._key(structs.replace(spec, identity=identity)))
        ]
        buckets = self._store.entries.buckets([key for _, key in candidates])
        for (index, key), bucket in zip(candidates, buckets, strict=True):
            for entry in bucket.entries:
                spec, (decision, latest) = specs[index], results[index]
                if not decision.accept and self._misfit(spec, entry) is None:
                    results[index] = LookupResult(self._borrow(spec, decision, key, entry), latest)

    def _borrow(
        self, spec: Spec, miss: CacheDecision, key: str, entry: CacheEntry
    ) -> CacheDecision:
        """Turn a miss into a hit on an entry of another key, unless its log cannot be read."""
        from tasks_pkg.cache.replay import replay  # The engine of patterns is slow to import.

        try:
            source, curves = self._store.records.get(entry.job), None
            if source.spec.options.metrics != spec.options.metrics:
                curves = replay(self._store, self._files, source, spec.options.metrics)
        except (FileUnavailable, NotFound):
            return miss
        return structs.replace(miss, accept=entry.job, accepted_key=key, own_curves=curves)

    def _similar_snapshots(self, spec: Spec, snapshots: Sequence[str]) -> tuple[str, ...]:
        """Return those snapshots that will probably give the same result as the job's own."""
        own = spec.code_version
        script = spec.target.script if isinstance(spec.target, Function) else None
        return tuple(
            snapshot
            for snapshot in snapshots
            if snapshot == own or self._cached_look_alike(snapshot, own, script)
        )

    def _look_alike(self, old: str, new: str, script: str | None) -> bool:
        return look_alike(self._tree(old), self._tree(new), script)

    def _code_changes(self, old: str, reads_blob: str | None, new: str) -> str | None:
        """Describe how snapshot `new` differs from `old` in what a run read, or return None."""
        if old == new:
            return None
        try:
            reads = self._cached_reads(reads_blob)
            return _summary(differences(reads, self._tree(old), self._tree(new)))
        except FileUnavailable:
            return _GONE

    def _package_changes(self, spec: Spec, entry: CacheEntry) -> str | None:
        """Describe how the job's packages would differ from the run's, or return None."""
        if spec.options.version:
            return None
        try:
            imported = self._cached_reads(entry.reads).imported
        except FileUnavailable:
            return _GONE
        if imported is None:
            return _summary(self.packages.changes_to_listing(spec, entry.installed))
        return _summary(self.packages.changes(spec, imported))

    def _reads(self, blob: str | None) -> Reads:
        return decode(self._store.blobs.get(blob), Reads) if blob else Reads(everything=True)

    def _check_files(self, entry: CacheEntry) -> str | None:
        """Return why an entry's files cannot be used, or None. Remove it if they were deleted."""
        for present in self._files.has_many(self._store.entries.references(entry)):
            if present is None:
                return "its files cannot be reached from here"
            if not present:
                if not self._read_only:
                    self._store.entries.forget([entry.job])
                return "its files were deleted"
        return None

    def _tree(self, snapshot: str) -> Tree:
        if snapshot not in self.trees:
            blobs = self._store.blobs
            self.trees[snapshot] = Tree(decode(blobs.get(snapshot), Manifest), blobs.get)
        return self.trees[snapshot]


def _summary(all_changes: Iterable[str]) -> str | None:
    changes = list(islice(all_changes, _MAX_CHANGES_SHOWN + 1))
    shown = list(dict.fromkeys(changes[:_MAX_CHANGES_SHOWN]))
    if len(changes) > _MAX_CHANGES_SHOWN:
        shown.append("more")
    return one_line(", ".join(shown), 500) or None
