"""Gives a spec its identity, from which its cache key is made."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from tasks_pkg.cache.hashing import Alias
from tasks_pkg.cache.identity import KnownDigests, identify, option_facts
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.handles import ResultRef, with_results
from tasks_pkg.model.options import Options
from tasks_pkg.model.options.parsers import HYDRA
from tasks_pkg.model.places.paths import is_absolute, to_posix
from tasks_pkg.model.spec import Command, Spec
from tasks_pkg.model.states import CacheMode
from tasks_pkg.model.values.to_json import describe
from tasks_pkg.service.submit.code_bundle import CodeBundle
from tasks_pkg.service.submit.input_digests import InputDigests


def is_cached(options: Options) -> bool:
    """Return whether a job with these options uses the cache."""
    return options.cache in (CacheMode.ON, CacheMode.REFRESH) and not options.in_place


class _ProjectFacts(NamedTuple):
    """The part of a cache key that comes from the project's files."""

    facts: dict[str, Any]
    outside: dict[str, str]
    """The digests of what is not shipped, which the worker checks."""


class CacheKeyBuilder:
    """Identifies the jobs of one submission, and hashes what they share only once."""

    def __init__(self, code: CodeBundle, home: Path) -> None:
        self._code = code
        self._digests = InputDigests(code, home)
        self._known: KnownDigests = {}
        self._project_facts: dict[bool, _ProjectFacts] = {}

    def forget(self) -> None:
        """Let go of the objects that have been hashed."""
        self._known.clear()

    def identified(self, spec: Spec, options: Options, call_facts: Mapping[str, Any]) -> Spec:
        """Return the spec with its identity.

        `call_facts` has a function's target and parameters. A command's are in its spec.
        """
        with_code = options.version is None
        project = self._facts_of_project(with_code)
        facts = dict(call_facts)
        if isinstance(spec.target, Command):
            facts |= {"target": spec.target.line, "params": with_results(spec.params, _Result)}
            if options.flags == HYDRA:  # Of two overrides that touch one key, the later wins.
                facts["order"] = list(spec.params)
        facts |= option_facts(options, for_command=isinstance(spec.target, Command))
        facts |= project.facts  # This replaces the paths of the inputs with their contents.
        if with_code and spec.environment and spec.environment.paths:
            facts["imports"] = [*facts["imports"], *spec.environment.paths]
        if spec.image_digest:
            facts["image"] = spec.image_digest
        if options.cache_key:
            facts = options.cache_key(_copy(facts))
            if not isinstance(facts, Mapping):
                raise InvalidInput(
                    f"cache_key returned {describe(facts)}. Return the dict to hash."
                )
        # A cache_key gets new copies for each job, and a dependency's alias differs between jobs.
        known = {} if options.cache_key or spec.after else self._known
        return structs.replace(
            spec,
            identity=identify(facts, self._alias(spec), known, with_code=with_code),
            origin=structs.replace(spec.origin, outside=project.outside),
            custom_key=bool(options.cache_key),
        )

    def _facts_of_project(self, with_code: bool) -> _ProjectFacts:
        if with_code not in self._project_facts:
            digests, origin = self._digests, self._code.origin
            outside: dict[str, str] = {}
            facts: dict[str, Any] = {
                "inputs": {
                    to_posix(path): digests.input_contents(path, outside) for path in origin.inputs
                },
                "folder": to_posix(origin.folder),
            }
            if with_code:
                inside = [path for path in origin.paths if not is_absolute(path)]
                facts["imports"] = [*inside, *digests.code_outside(outside)]
                facts["imports"] += digests.editable_modules(outside)
            outside = {to_posix(path): digest for path, digest in outside.items()}
            self._project_facts[with_code] = _ProjectFacts(facts, outside)
        return self._project_facts[with_code]

    def _alias(self, spec: Spec) -> Alias:
        """Return what to hash in place of paths into the project and of other jobs' results.

        The key then depends neither on where the project is, nor on the ids of dependencies.
        """
        snapshot = self._code.snapshot
        assert snapshot is not None
        start, target = snapshot.path_start, spec.target
        dependencies = [dependency.id for dependency in spec.after]

        def alias(value: object) -> str | None:
            if type(value) is str and value.startswith(start):
                if isinstance(target, Command) and value not in target.moved:
                    return None
                relative = snapshot.workspace_path(value)
                return relative and f"project {relative}"
            if isinstance(value, ResultRef):
                return f"result {dependencies.index(value.id)}"
            return None

        return alias


class _Result(ResultRef):
    """Stands for a dependency's result among a command's parameters."""

    def __init__(self, job: str) -> None:
        self.id = job


def _copy(value: Any) -> Any:
    """Copy deeply, so that a `cache_key` can change nothing that the job will get."""
    if type(value) is dict:
        return {name: _copy(item) for name, item in value.items()}
    try:
        return copy.deepcopy(value)
    except Exception:  # noqa: BLE001 - it may be the very thing that the cache_key takes out
        return value
