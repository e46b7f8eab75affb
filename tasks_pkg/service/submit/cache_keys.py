"""Gives a spec its identity, from which its cache key is made."""

import copy
import os
from collections.abc import Mapping
from typing import Any

from msgspec import structs

from tasks_pkg.cache.hashing import Alias
from tasks_pkg.cache.identity import identify
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.handles import ResultRef, with_results
from tasks_pkg.model.options import Options
from tasks_pkg.model.spec import Command, Spec
from tasks_pkg.model.states import CacheMode
from tasks_pkg.model.values.to_json import describe
from tasks_pkg.service.submit.code_bundle import CodeBundle


def is_cached(options: Options) -> bool:
    return options.cache in (CacheMode.ON, CacheMode.REFRESH) and not options.in_place


class CacheKeyBuilder:
    """For the jobs of one submission, which share most of what is hashed."""

    def __init__(self, frozen: CodeBundle) -> None:
        self._frozen = frozen
        self._known: dict[tuple[object, ...], tuple[object, str]] = {}
        self._surroundings: dict[bool, tuple[dict[str, Any], dict[str, str]]] = {}

    def forget(self) -> None:
        self._known.clear()

    def keyed(self, spec: Spec, options: Options, own: Mapping[str, Any]) -> Spec:
        """`own` has a function's target and params. A command's are in its spec."""
        with_code = options.version is None
        shared, outside = self._around(with_code)
        facts = dict(own)
        if isinstance(spec.target, Command):
            handles = with_results(spec.params, _Named)
            facts |= {"target": spec.target.line, "params": handles, "flags": options.flags}
        facts |= shared | {"configs": options.configs, "env": options.env}
        facts |= {"version": options.version, "metrics": options.metrics}
        if options.cache_key:
            facts = options.cache_key(_copy(facts))
            if not isinstance(facts, Mapping):
                raise InvalidInput(
                    f"cache_key returned {describe(facts)}. Return the dict to hash."
                )
        # What is in the table stays alive there, so its id cannot come to mean something else.
        known = {} if options.cache_key or spec.after else self._known
        identity = identify(facts, self._alias(spec), known, with_code=with_code)
        origin = structs.replace(spec.origin, outside=outside)
        return structs.replace(
            spec, identity=identity, origin=origin, custom_key=bool(options.cache_key)
        )

    def _around(self, with_code: bool) -> tuple[dict[str, Any], dict[str, str]]:
        if with_code not in self._surroundings:
            frozen, origin = self._frozen, self._frozen.origin
            outside: dict[str, str] = {}
            facts: dict[str, Any] = {
                "inputs": {path: frozen.input_contents(path, outside) for path in origin.inputs},
                "folder": origin.folder,
            }
            if with_code:
                inside = [path for path in origin.paths if not os.path.isabs(path)]
                facts["imports"] = [*inside, *frozen.code_outside(outside)]
            self._surroundings[with_code] = facts, outside
        return self._surroundings[with_code]

    def _alias(self, spec: Spec) -> Alias:
        snapshot, places = self._frozen.snapshot, [each.id for each in spec.after]
        assert snapshot is not None
        root, target = str(snapshot.root), spec.target

        def alias(value: object) -> str | None:
            if type(value) is str and value.startswith(root):
                if isinstance(target, Command) and value not in target.moved:
                    return None
                relative = snapshot.holds(value)
                return relative and f"project {relative}"
            return f"result {places.index(value.id)}" if isinstance(value, ResultRef) else None

        return alias


class _Named(ResultRef):
    def __init__(self, job: str) -> None:
        self.id = job


def _copy(value: Any) -> Any:
    """Deep, so that a `cache_key` can change nothing that the job will get."""
    if type(value) is dict:
        return {name: _copy(item) for name, item in value.items()}
    try:
        return copy.deepcopy(value)
    except Exception:  # noqa: BLE001 - it may be the very thing that the cache_key takes out
        return value
