"""Explains why a job was not a hit, by comparing it with the most similar earlier job."""

from tasks_pkg.cache.identity import contrast, instabilities
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Spec
from tasks_pkg.model.states import CacheMode, Hold, Status
from tasks_pkg.store import Store

_MAX_JOBS_COMPARED = 100
_MAX_DIFFERENCES_SHOWN = 4


def explain_cache(store: Store, record: Record) -> list[str]:
    """Return the lines of `why` that say why a job missed the cache, or was not entered in it."""
    state, options = record.state, record.spec.options
    if options.cache in (None, CacheMode.OFF) or state.source:
        return []
    if options.in_place:
        return ["Not cached: it runs in place, so its code is not known."]

    lines = []
    if options.cache is CacheMode.REFRESH:
        lines.append("It skips the cache, and replaces what was there.")
    elif _has_missed(record):
        reason = state.miss or explain_miss(store, record.spec, state.seq)
        lines.append(f"Missed the cache. {reason}")
    lines += instabilities(record.spec.identity)
    if state.uncached:
        lines.append(f"Not entered in the cache: {state.uncached}")
    return lines


def explain_miss(store: Store, spec: Spec, before: float) -> str:
    """Return a sentence that says how the most similar cached job differs from `spec`.

    The candidates are the jobs of the same function or script whose `seq` is less than `before`.
    """
    job_ids = store.entries.by_target(spec.title, before, _MAX_JOBS_COMPARED)
    differences = {
        record.state.id: contrast(record.spec, spec) for record in store.records.get_many(job_ids)
    }
    if not differences:
        return f"The cache has no earlier run of {spec.title}."
    nearest = min(differences, key=lambda job_id: len(differences[job_id]))
    shown = differences[nearest][:_MAX_DIFFERENCES_SHOWN]
    if len(differences[nearest]) > _MAX_DIFFERENCES_SHOWN:
        shown.append("more")
    if shown:
        return f"Against job {nearest}, {', '.join(shown)}."
    if spec.after:
        return f"Against job {nearest}, a dependency had a different outcome."
    return f"Against job {nearest}, nothing differs, but that job has no cache entry."


def _has_missed(record: Record) -> bool:
    """Return whether a job that is not a hit has been looked up, and is to run for itself."""
    state = record.state
    if state.key is None or state.status is Status.CREATED:
        return False
    return state.hold is not Hold.IDENTICAL
