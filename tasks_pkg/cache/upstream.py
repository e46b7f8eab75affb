"""Hashes the outcomes of a job's dependencies, which complete its cache key."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tasks_pkg.cache.identity import key_of
from tasks_pkg.model.errors import NotFound
from tasks_pkg.model.handles import with_results
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Dependency, Spec
from tasks_pkg.model.states import Status
from tasks_pkg.store import Store


class Upstream(NamedTuple):
    """Holds one dependency of a job, as it was when it was read."""

    dependency: Dependency
    records: list[Record]
    """The dependency's jobs. A shard set has none."""
    digest: str | None
    """A digest of all that a dependent job can see of it, or None if it has not ended."""


def read_upstream(store: Store, dependencies: Sequence[Dependency]) -> list[Upstream]:
    """Read dependencies from the store, and hash the outcomes of those that have ended."""
    members = {dependency: _jobs_of(store, dependency) for dependency in dependencies}
    all_jobs = [job for jobs in members.values() for job in jobs]
    records = {record.state.id: record for record in store.records.get_many(all_jobs)}
    outputs = [record.state.output or "" for record in records.values()]
    digests = dict(zip(records, store.outputs.digests(outputs), strict=True))
    upstream = []
    for dependency in dependencies:
        own = [records[job] for job in members[dependency] if job in records]
        if dependency.kind == "shards":
            digest = _digest_of_shards(store, dependency.id)
        else:
            digest = _digest_of_jobs(dependency, own, digests)
        upstream.append(Upstream(dependency, own, digest))
    return upstream


def full_key(spec: Spec, upstream: list[Upstream]) -> str | None:
    """Return a job's cache key, or None if it is not cached or a dependency has not ended."""
    digests = [dependency.digest for dependency in upstream if dependency.digest]
    if not spec.identity or len(digests) < len(upstream):
        return None
    return key_of(spec.identity, digests)


def _jobs_of(store: Store, dependency: Dependency) -> list[str]:
    if dependency.kind == "batch":
        return store.batches.members(dependency.id)
    return [dependency.id] if dependency.kind == "job" else []


def _digest_of_jobs(
    dependency: Dependency, records: list[Record], output_digests: Mapping[str, str]
) -> str | None:
    """Hash the names, parameters and outputs of jobs. Return None unless all have ended."""
    if not all(record.state.status.final for record in records):
        return None
    jobs = []
    for record in records:
        # A job that did not complete counts by its id, so that no other job can stand in for it.
        job = record.state.id
        outcome = output_digests[job] if record.state.status is Status.COMPLETED else job
        jobs.append([record.state.name, _stable_params(record.spec), outcome])
    text = json.dumps([dependency.kind, dependency.passed, jobs], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _digest_of_shards(store: Store, set_id: str) -> str | None:
    """Hash a shard set's id and progress. Return None if it is unfinished or does not exist."""
    try:
        progress = store.shards.session(set_id).progress()
    except NotFound:
        return None
    if not progress.finished:
        return None
    text = json.dumps([set_id, progress])
    return hashlib.sha256(text.encode()).hexdigest()


def _stable_params(spec: Spec) -> object:
    """Return the digests of a job's parameters if it has any, and otherwise the parameters.

    Digests are preferred because an object is stored in `params` as text, which may contain a
    memory address.
    """
    digests = {name: digest for name, digest in spec.identity.items() if name.startswith("params.")}
    return digests or with_results(spec.params, lambda _: None)
