"""Why a job was no hit, against the nearest earlier run."""

from tasks_pkg.cache.identity import contrast
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Spec
from tasks_pkg.model.states import CacheMode, Hold, Status
from tasks_pkg.store import Store

_MAX_JOBS_COMPARED = 100
_MAX_DIFFERENCES_SHOWN = 4


def explain_cache(store: Store, record: Record) -> list[str]:
    state, options = record.state, record.spec.options
    if options.cache in (None, CacheMode.OFF) or state.source:
        return []
    if options.in_place:
        return ["Not cached: it runs in place, so its code is not known."]
    lines = [f"Not entered in the cache: {state.uncached}"] if state.uncached else []
    if options.cache is CacheMode.REFRESH:
        return ["It skips the cache, and replaces what was there.", *lines]
    if state.key is None or state.hold is Hold.IDENTICAL or state.status is Status.CREATED:
        return lines
    return [
        f"Missed the cache. {state.miss or against_nearest(store, record.spec, state.seq)}",
        *lines,
    ]


def against_nearest(store: Store, spec: Spec, before: float) -> str:
    earlier = store.records.get_many(store.entries.by_target(spec.title, before, _MAX_JOBS_COMPARED))
    contrasts = {record.state.id: contrast(record.spec, spec) for record in earlier}
    if not contrasts:
        return f"No earlier run of {spec.title} is in it."
    job = min(contrasts, key=lambda each: len(contrasts[each]))
    same = "a dependency gave something else" if spec.after else "nothing differs; it has no entry"
    said = contrasts[job][:_MAX_DIFFERENCES_SHOWN] + ["more"] * (len(contrasts[job]) > _MAX_DIFFERENCES_SHOWN)
    return f"Against job {job}, {', '.join(said) or same}."
