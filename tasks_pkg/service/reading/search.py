"""Finds the jobs that match a filter, in the whole pool or among some jobs."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.record import Record
from tasks_pkg.store import Store
from tasks_pkg.store.connection.client import PAGE
from tasks_pkg.store.search.page import JobPage
from tasks_pkg.tables.conditions import Condition
from tasks_pkg.tables.filters import JobFilter
from tasks_pkg.tables.names import MISSING, Kind, Place, known_names, places_of

_SAMPLING_STRIDE = 50
"""A suggestion comes from the newest page of jobs, and from one in so many of the rest."""


def find_ids(store: Store, wanted: JobFilter, limit: int | None = None) -> list[str]:
    """Return the ids of the jobs that match a filter, newest first."""
    if limit is not None and (not isinstance(limit, int) or limit < 0):
        raise InvalidInput(f"limit={limit!r} is not valid. Give a number of jobs, from 0.")
    if limit == 0:
        return []
    return _matching(store, wanted, store.search.pages(wanted, limit or PAGE), limit)


def find_jobs(store: Store, wanted: JobFilter, limit: int | None = None) -> list[Record]:
    """Return the records of the jobs that match a filter, newest first."""
    return read_found(store, find_ids(store, wanted, limit), wanted)


def read_found(store: Store, jobs: Sequence[str], wanted: JobFilter) -> list[Record]:
    """Read the jobs that a search has found, without those whose state no longer matches."""
    return [record for record in store.records.get_many(jobs) if wanted.accepts_state(record.state)]


def narrow(store: Store, jobs: Sequence[str], wanted: JobFilter) -> list[str]:
    """Return those of some jobs that match a filter, in their order."""
    return _matching(store, wanted, store.search.pages_of(jobs), None)


def values_of(store: Store, jobs: Sequence[str], name: str) -> dict[str, Any]:
    """Return what a name stands for in those of some jobs that have it."""
    found: dict[str, Any] = {}
    for page in store.search.pages_of(jobs):
        for place in places_of(name):
            values = page.values(place, [job for job in page.jobs if job not in found])
            found |= {job: value for job, value in values.items() if value is not MISSING}
    return found


def look_up_kind(store: Store, condition: Condition) -> Kind:
    """Return what a condition's name stands for in the newest jobs that have it."""
    return _Sieve(condition).find_kind_or_refuse(store)


def _matching(
    store: Store, wanted: JobFilter, pages: Iterable[JobPage], limit: int | None
) -> list[str]:
    sieves = [_Sieve(condition) for condition in wanted.conditions]

    def matches_in(page: JobPage) -> list[str]:
        jobs = page.jobs
        if wanted.looks_at_state or not sieves:
            jobs = [job for job, state in page.states(jobs).items() if wanted.accepts_state(state)]
        # A parameter is the quickest to read, and leaves fewer jobs for the rest.
        for sieve in sorted(sieves, key=lambda sieve: sieve.kind is not Kind.PARAM):
            jobs = sieve.sift(page, jobs)
        return jobs

    found = list(islice(chain.from_iterable(map(matches_in, pages)), limit))
    for sieve in sieves:
        sieve.find_kind_or_refuse(store)
    return found


class _Sieve:
    """Applies a condition to pages of jobs, and notes what its name has stood for in them."""

    def __init__(self, condition: Condition) -> None:
        self._condition = condition
        self._places = places_of(condition.name)
        self._is_known = False
        self._seen: set[str] = set()
        self.kind: Kind | None = None
        """It is set once some job has had a value that the condition suits."""

    def sift(self, page: JobPage, jobs: list[str]) -> list[str]:
        """Return the jobs that meet the condition. One without the name meets only `=null`."""
        passed: set[str] = set()
        undecided = jobs
        for place in self._places:
            values = page.values(place, undecided)
            present = self._comparable(place, values)
            undecided = [job for job in values if job not in present]
            if not present:
                continue
            test = self._condition.test_at(place)
            passed.update(job for job, value in present.items() if test(value))
            if place.kind is Kind.FIELD or self._condition.suits(map(type, present.values())):
                self.kind = self.kind or place.kind
        if not self.kind:
            self._seen.update(jobs)
        if self._condition.asks_for_null:
            passed.update(undecided)
        return [job for job in jobs if job in passed]

    def _comparable(self, place: Place, values: dict[str, Any]) -> dict[str, Any]:
        """Return those of a place's values that decide whether their jobs meet the condition."""
        present = {job: value for job, value in values.items() if value is not MISSING}
        if not present:
            return present
        self._is_known = True
        if place.kind is not Kind.FIELD and self._places[-1].kind is Kind.FIELD:
            name, prefix = self._condition.name, "params" if place.kind is Kind.PARAM else "metrics"
            raise InvalidInput(
                f"{name!r} has two meanings in job {next(iter(present))}. "
                f"Write job.{name} or {prefix}.{name}."
            )
        if self._condition.ranks_numbers:
            return {job: value for job, value in present.items() if not isinstance(value, str)}
        return present

    def find_kind_or_refuse(self, store: Store) -> Kind:
        """Return `kind`. If no job has shown it yet, go through the pool until one does.

        This tells a mistyped name, which is refused, from one that only other jobs have.
        """
        if self.kind:
            return self.kind
        sampled: list[str] = []
        for page in store.search.pages(JobFilter()):
            self.sift(page, [job for job in page.jobs if job not in self._seen])
            if self.kind:
                return self.kind
            sampled += page.jobs[:: _SAMPLING_STRIDE if sampled else 1]
        if self._is_known:
            raise self._condition.mismatch()
        if self._places[-1].kind is Kind.FIELD:  # The pool is empty.
            return Kind.FIELD
        name = self._condition.name
        known = known_names(store.records.get_many(sampled), name)
        raise InvalidInput(f"No job has a parameter or a metric {name!r}. {suggest(name, known)}")
