"""Reads parts of some jobs' records, each only when it is first asked for."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct

from tasks_pkg.model.codec import quick_decoder
from tasks_pkg.model.metrics import STEP, Curve
from tasks_pkg.model.record import JobState
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.connection.paging import run_paged
from tasks_pkg.store.jobs.records import Records
from tasks_pkg.store.scripting.script import Script
from tasks_pkg.tables.names import MISSING, STATE_FIELDS, Kind, Place, nested_value

_T = TypeVar("_T")


class ReadField(Script, frozen=True):
    hashes: Sequence[str]
    field: str


class _Params(Struct, frozen=True, array_like=True):
    """The start of a stored `SpecOverrides`."""

    params: dict[str, Any]


class _Output(Struct, frozen=True):
    """The fields of a stored `JobState` that say where its curves are."""

    output: str | None = None
    has_own_curves: bool = False


_decode_output = quick_decoder(_Output)
_decode_state = quick_decoder(JobState)
_decode_params = quick_decoder(_Params)
_decode_curve = quick_decoder(Curve)


class JobPage:
    """Holds the ids of some jobs. Any answer leaves out a job that is gone or damaged."""

    def __init__(self, client: RedisClient, jobs: list[str]) -> None:
        self.jobs = jobs
        self._client = client
        self._heads: dict[str, bytes] = {}
        self._params: dict[str, _Params] = {}

    def states(self, jobs: Sequence[str]) -> dict[str, JobState]:
        return self._decoded(self._heads_of(jobs), _decode_state)

    def values(self, place: Place, jobs: Sequence[str]) -> dict[str, Any]:
        """Return what each job has at a place, which may be `MISSING`."""
        key = place.key
        if place.kind is Kind.PARAM:
            return self._param_values(key, jobs)
        if place.kind is Kind.METRIC:
            return self._metric_values(place, self._decoded(self._heads_of(jobs), _decode_output))
        if place.kind is Kind.FIELD and key in STATE_FIELDS:
            return {job: STATE_FIELDS[key](state) for job, state in self.states(jobs).items()}
        return self._values_from_records(place, jobs)

    def _param_values(self, name: str, jobs: Sequence[str]) -> dict[str, Any]:
        known = self._params
        unread = {job: keys.job(job) for job in jobs if job not in known}
        known |= self._decoded(self._read(unread, "spec"), _decode_params)
        return {job: nested_value(known[job].params, name) for job in jobs if job in known}

    def _metric_values(self, place: Place, states: Mapping[str, _Output]) -> dict[str, Any]:
        values = dict.fromkeys(states, MISSING)
        if place.key == STEP:
            return values
        hashes = {job: keys.metrics(state.output) for job, state in states.items() if state.output}
        for job, curve in self._decoded(self._read(hashes, place.key), _decode_curve).items():
            values[job] = place.in_curve(curve)
        with_own_curves = [job for job, state in states.items() if state.has_own_curves]
        return values | self._values_from_records(place, with_own_curves)

    def _values_from_records(self, place: Place, jobs: Sequence[str]) -> dict[str, Any]:
        records = Records(self._client).get_many(jobs)
        return {record.state.id: place.in_record(record) for record in records}

    def _heads_of(self, jobs: Sequence[str]) -> dict[str, bytes]:
        known = self._heads
        known |= self._read({job: keys.job(job) for job in jobs if job not in known}, "head")
        return {job: known[job] for job in jobs}

    def _read(self, hashes: Mapping[str, str], field: str) -> dict[str, bytes]:
        """Read a field of the hash that is given for each job. It is false if there is none."""
        texts = run_paged(self._client, partial(ReadField, field=field), list(hashes.values()))
        return dict(zip(hashes, texts, strict=True))

    def _decoded(self, texts: Mapping[str, bytes], decode: Callable[[bytes], _T]) -> dict[str, _T]:
        found = {}
        for job, text in texts.items():
            try:
                if text:
                    found[job] = decode(text)
            except (TypeError, ValueError):
                list(Records(self._client).get_many([job]))  # This warns, and tells `doctor`.
        return found
