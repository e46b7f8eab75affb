"""Finds the entry that fits a job, if any does."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from tasks_pkg.cache.outside import CODE_ONLY, OutsideWatch
from tasks_pkg.cache.reads import Tree, differences, look_alike
from tasks_pkg.cache.upstream import full_key, read_upstream
from tasks_pkg.files.store import FileStore
from tasks_pkg.model.codec import decode
from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.reads import Reads
from tasks_pkg.model.spec import Function, Manifest, Spec
from tasks_pkg.model.states import CacheMode, Status
from tasks_pkg.model.values.text import one_line
from tasks_pkg.store import Store
from tasks_pkg.store.cache.entries import CacheBucket, CacheDecision, Entry

_MAX_CHANGES_SHOWN = 3


class LookupResult(NamedTuple):
    decision: CacheDecision
    latest: Status | None = None
    """What became of the last job with the same key."""


class CacheLookup:
    """It remembers what it has read, so it serves one submission or one claim."""

    def __init__(self, store: Store, *, read_only: bool = False) -> None:
        self._store = store
        self._files = FileStore(store.file_chunks)
        self._read_only = read_only
        self._upstream = cache(partial(read_upstream, store))
        self.trees: dict[str, Tree] = {}
        """By snapshot. One that has not been uploaded is put here by its submitter."""
        self._changes = cache(self._code_changes)
        self._alike = cache(
            lambda old, new, script: look_alike(self._tree(old), self._tree(new), script)
        )

    def look_up(self, specs: Sequence[Spec]) -> list[LookupResult]:
        keys = [
            full_key(spec, list(map(self._upstream, spec.after))) if spec.identity else None
            for spec in specs
        ]
        buckets = iter(self._store.entries.buckets([key for key in keys if key]))
        return [
            self._choose_entry(spec, key, next(buckets)) if key else LookupResult(CacheDecision())
            for spec, key in zip(specs, keys, strict=True)
        ]

    def decide(self, spec: Spec, home: Path) -> CacheDecision:
        """For a job that was submitted earlier, whose outside inputs may have changed since."""
        decision = self.look_up([spec])[0].decision
        # Code is meant as it was at submission, so only the data matters.
        data = {
            path: each for path, each in spec.origin.outside.items() if not path.endswith(CODE_ONLY)
        }
        origin = structs.replace(spec.origin, outside=data if decision.accept else {})
        problem = OutsideWatch(origin, home).problem()
        return CacheDecision(decision.key, miss=one_line(problem, 400)) if problem else decision

    def _choose_entry(self, spec: Spec, key: str, bucket: CacheBucket) -> LookupResult:
        if spec.options.cache is CacheMode.REFRESH:
            return LookupResult(CacheDecision(key))
        code, misses = spec.code_version, {}
        for entry in bucket.entries:
            objection = self._changes(entry.code, entry.reads, code) or self._check_files(entry)
            if objection is None:
                return LookupResult(CacheDecision(key, accept=entry.job), bucket.latest)
            misses[entry.job] = f"Against job {entry.job}, {objection}."
        script = spec.target.script if isinstance(spec.target, Function) else None
        alike = [
            other for other in bucket.in_flight if other == code or self._alike(other, code, script)
        ]
        decision = CacheDecision(
            key,
            rejected=dict.fromkeys(misses, True),
            alike=tuple(alike),
            miss=min(misses.values(), key=len, default=None),
        )
        return LookupResult(decision, bucket.latest)

    def _code_changes(self, old: str, reads: str | None, new: str) -> str | None:
        if old == new:
            return None
        try:
            read = decode(self._store.blobs.get(reads), Reads) if reads else Reads(everything=True)
            found = list(islice(differences(read, self._tree(old), self._tree(new)), _MAX_CHANGES_SHOWN + 1))
        except FileUnavailable:
            return "the code that it ran is no longer in the pool"
        named = list(dict.fromkeys(found[:_MAX_CHANGES_SHOWN])) + ["more"] * (len(found) > _MAX_CHANGES_SHOWN)
        return one_line(", ".join(named), 500) or None

    def _check_files(self, entry: Entry) -> str | None:
        for stored in entry.references().values():
            present = self._files.has(stored)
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
