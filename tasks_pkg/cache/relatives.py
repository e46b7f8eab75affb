"""Finds the other cache keys whose runs a job can use, although its options differ from theirs.

Neither a metric pattern nor `resume_args` changes what an uninterrupted run does.
"""

import functools
import itertools
from collections.abc import Iterator

from tasks_pkg.cache.identity import identify
from tasks_pkg.model.spec import Spec
from tasks_pkg.store import Store

_PATTERNS, _RESUME_ARGS = "metrics", "resume_args"
_RECENT_JOBS = 100

_Patterns = frozenset[tuple[str, str]]


class Relatives:
    """Lists identities for jobs that have missed. It remembers what it has read from the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._recent_patterns = functools.cache(self._read_recent_patterns)

    def of(self, spec: Spec) -> Iterator[dict[str, str]]:
        """Yield the identity that a job would have without its `resume_args`, or some patterns."""
        own = spec.identity
        plain = {name: digest for name, digest in own.items() if name != _RESUME_ARGS}
        for patterns in self._patterns_to_try(spec):
            for identity in [own] if plain == own else [own, plain]:
                if (relative := identity | patterns) != own:
                    yield relative

    def _patterns_to_try(self, spec: Spec) -> Iterator[dict[str, str]]:
        """Yield the job's own patterns, and then others of which it has all the names."""
        yield {}
        patterns = spec.options.metrics
        own = frozenset(patterns.items())
        # A `cache_key` may have taken the patterns out of the key, or changed them.
        if not own or spec.identity.get(_PATTERNS) != _digest(own):
            return
        all_but_one = map(frozenset, itertools.combinations(sorted(own), len(own) - 1))
        for other in dict.fromkeys([*self._recent_patterns(spec.title), *all_but_one, frozenset()]):
            if other != own and all(name in patterns for name, _ in other):
                yield {_PATTERNS: _digest(other)}

    def _read_recent_patterns(self, title: str) -> list[_Patterns]:
        jobs = self._store.entries.by_target(title, float("inf"), _RECENT_JOBS)
        records = self._store.records.get_many(jobs)
        return list(dict.fromkeys(frozenset(job.spec.options.metrics.items()) for job in records))


@functools.lru_cache(maxsize=256)
def _digest(patterns: _Patterns) -> str:
    return identify({_PATTERNS: dict(patterns)}, lambda _: None, {}, with_code=True)[_PATTERNS]
