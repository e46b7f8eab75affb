"""A job's dependencies, and the key that they complete."""

import hashlib
import json
from typing import NamedTuple

from tasks_pkg.cache.identity import key_of
from tasks_pkg.model.errors import NotFound
from tasks_pkg.model.handles import with_results
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Dependency, Spec
from tasks_pkg.model.states import Status
from tasks_pkg.store import Store


class Upstream(NamedTuple):
    dependency: Dependency
    records: list[Record]
    digest: str | None
    """Of all that a later step can see of it; None until it has ended."""


def read_upstream(store: Store, dependency: Dependency) -> Upstream:
    if dependency.kind == "shards":
        return Upstream(dependency, [], _digest_of_shards(store, dependency.id))
    ids = [dependency.id] if dependency.kind == "job" else store.batches.members(dependency.id)
    records = list(store.records.get_many(ids))
    if not all(record.state.status.final for record in records):
        return Upstream(dependency, records, None)
    digests = store.outputs.digests([record.state.output or "" for record in records])
    seen = [
        [
            each.state.name,
            _stable_params(each.spec),
            digest if each.state.status is Status.COMPLETED else each.state.id,
        ]
        for each, digest in zip(records, digests, strict=True)
    ]
    text = json.dumps([dependency.kind, dependency.passed, seen], sort_keys=True)
    return Upstream(dependency, records, hashlib.sha256(text.encode()).hexdigest())


def full_key(spec: Spec, upstream: list[Upstream]) -> str | None:
    """None for a job that is not cached, or whose dependencies have not all ended."""
    digests = [each.digest for each in upstream if each.digest]
    return (
        key_of(spec.identity, digests) if spec.identity and len(digests) == len(upstream) else None
    )


def _digest_of_shards(store: Store, set_id: str) -> str | None:
    try:
        progress = store.shards.session(set_id).progress()
    except NotFound:
        return None
    text = json.dumps([set_id, progress])
    return hashlib.sha256(text.encode()).hexdigest() if progress.ended == progress.size else None


def _stable_params(spec: Spec) -> object:
    """Digests where there are any, since a view in words may hold a memory address."""
    digests = {name: each for name, each in spec.identity.items() if name.startswith("params.")}
    return digests or with_results(spec.params, lambda _: None)
