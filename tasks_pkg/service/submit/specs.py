"""Makes specs from what the user gave. Nothing is written to the pool here."""

import functools
import json
import logging
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import structs

from tasks_pkg.cache.hashing.definitions import is_pickled_by_value
from tasks_pkg.cache.signature import describe_signature
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.handles import Dependable, ResultRef, result_refs_in
from tasks_pkg.model.options import Options, check_argument
from tasks_pkg.model.places import systems
from tasks_pkg.model.places.paths import to_posix
from tasks_pkg.model.spec import Command, Dependency, Function, Spec
from tasks_pkg.model.targets.calls import Call
from tasks_pkg.model.targets.commands import Line, build_argv
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.to_json import describe, plain
from tasks_pkg.model.values.units import KB
from tasks_pkg.project.calls import Pickled, pickle_call, pickle_overrides
from tasks_pkg.runtime.pickles import tracking
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.submit.cache_keys import CacheKeyBuilder, is_cached
from tasks_pkg.service.submit.code_bundle import CodeBundle
from tasks_pkg.service.submit.environments import Environments
from tasks_pkg.service.submit.secrets import read_secrets, refuse_shown_secrets
from tasks_pkg.service.submit.windows_commands import line_for_linux, value_for_linux
from tasks_pkg.store.blobs import payloads

_SHOWN_PARAM = 2 * KB

Request = tuple[dict[str, Any], Options]
"""One job's parameters and options."""


class SpecMaker:
    """Makes the specs of jobs that run the same code."""

    def __init__(
        self, connection: Connection, code: CodeBundle, secrets: Mapping[str, str] | None = None
    ) -> None:
        """`secrets` has the values that a clone takes from its parent."""
        self.code = code
        self._origin = code.origin.with_paths(to_posix)
        self._secrets = secrets or {}
        self.environments = Environments(connection, code)
        self.blobs: dict[str, bytes] = {}
        """The pickles that the specs refer to, which are still to be uploaded."""
        self.key_builder = CacheKeyBuilder(code, connection.settings.home)

    def forget(self) -> None:
        """Let go of what the specs so far needed, once they have been submitted."""
        self.blobs.clear()
        self.key_builder.forget()

    def new_spec(
        self,
        target: Function | Command,
        options: Options,
        params: dict[str, Any],
        after: tuple[Dependency, ...],
    ) -> Spec:
        """Make a spec that has all but its identity."""
        digests_image = options.image and is_cached(options)
        spec = Spec(
            target,
            self._origin,
            options.stored(),
            params,
            after,
            secrets=read_secrets(options.secrets, self._secrets),
            environment=self.environments.request_for(target, options),
            image_digest=self.environments.image_digest(options.image) if digests_image else None,
        )
        refuse_shown_secrets(spec)
        return spec

    def commands(self, lines: Sequence[Line], requests: Sequence[Request]) -> list[Spec]:
        """Make a spec for each request, with the line at the same position."""
        reachable = functools.cache(self._reachable)
        return [
            self.command(reachable(line), params, options)
            for line, (params, options) in zip(lines, requests, strict=True)
        ]

    def command(
        self,
        line: Line,
        params: Mapping[str, Any],
        options: Options,
        after: Iterable[Dependency] = (),
    ) -> Spec:
        without_alias = self.code.without_alias
        line = line if isinstance(line, str) else tuple(map(without_alias, line))
        values = {name: without_alias(value) for name, value in _command_params(params).items()}
        if systems.IS_WINDOWS:
            root = self._origin.root
            values = {name: value_for_linux(value, root) for name, value in values.items()}
        build_argv(line, values, flags=options.flags)  # This refuses what the worker would.
        words = () if isinstance(line, str) else line
        command = Command(line, moved=self.code.paths_into_project([*words, *values.values()]))
        after = dependencies(after, options, result_refs_in(dict(params)))
        spec = self.new_spec(command, options, values, after)
        return self.key_builder.identified(spec, options, {}) if is_cached(options) else spec

    def functions(self, call: Call, requests: Sequence[Request]) -> list[Spec]:
        """Make a spec for each request. The arguments that all share are pickled only once."""
        first, *rest = (params for params, _ in requests)
        common = {
            name: value
            for name, value in first.items()
            if all(name in other and other[name] is value for other in rest)
        }
        # Positional-only parameters cannot be filled a few at a time.
        if len(call.overridden(first).args) > len(call.args):
            common = {}
        factory = FunctionSpecFactory(self, call, common, first)
        return [factory.spec(params, options) for params, options in requests]

    def track(self, cls: type) -> None:
        """Let a later run recognize a class in a result, wherever the project is by then."""
        snapshot = self.code.snapshot

        def alias(value: object) -> str | None:
            if snapshot and type(value) is str and value.startswith(snapshot.path_start):
                return snapshot.workspace_path(value)
            return "result" if isinstance(value, ResultRef) else None

        tracking.track(cls, alias)

    def overridden(
        self, target: Function, overrides: Mapping[str, Any]
    ) -> tuple[Function, list[ResultRef]]:
        """Return a function with other arguments, and the handles that are among them."""
        if not overrides:
            return target, []
        pickled: Pickled = pickle_overrides(overrides, self.code.snapshot, self.track)
        if target.python and pickled.python not in (None, target.python):
            raise InvalidInput(
                f"The job needs Python {target.python}, and so does an override that holds code."
            )
        layers = (*target.overrides, payloads.pack(pickled.data, self.blobs))
        python = target.python or pickled.python
        return structs.replace(target, overrides=layers, python=python), pickled.handles

    def _reachable(self, line: Line) -> Line:
        """Return a command whose program and paths a node can find."""
        if systems.IS_WINDOWS:
            return line_for_linux(line, self._origin.root)
        return self.code.with_reachable_program(line)


class FunctionSpecFactory:
    """Makes the specs of many calls of one function, which is pickled once."""

    def __init__(
        self, maker: SpecMaker, call: Call, common: dict[str, Any], example: dict[str, Any]
    ) -> None:
        """`common` has the arguments that all calls share, and `example` has all of one call's."""
        self._maker = maker
        self._call = call
        self._common = common
        self._example = whole = call.overridden(example)
        base = pickle_call(call.overridden(common), maker.code.snapshot, maker.track, whole.named())
        self._handles = base.handles
        self._target = Function(
            name=call.name,
            call=payloads.pack(base.data, maker.blobs),
            parameters=whole.parameters(),
            python=base.python,
            script=maker.code.script,
            log_level=_configured_log_level(),
        )

    def spec(self, params: dict[str, Any], options: Options) -> Spec:
        whole = self._call.overridden(params)
        own = {name: value for name, value in params.items() if name not in self._common}
        arguments = shown_params(whole.named())
        function, handles = self._maker.overridden(self._target, own)
        after = dependencies((), options, [*self._handles, *handles])
        spec = self._maker.new_spec(function, options, arguments, after)
        if not is_cached(options):
            return spec
        facts = {"target": self._call.function, "params": whole.named(defaults=True)}
        if self._signature and options.version is None:
            facts["signature"] = self._signature
        spec = structs.replace(spec, target=structs.replace(function, signature=self._signature))
        return self._maker.key_builder.identified(spec, options, facts)

    @functools.cached_property
    def _signature(self) -> str | None:
        if _carries_its_defaults(self._call):
            return None
        return describe_signature(self._example, self._maker.code.origin.root)


def dependencies(
    known: Iterable[Dependency], options: Options, passed: Iterable[ResultRef]
) -> tuple[Dependency, ...]:
    """Return a job's dependencies: those `known`, its `after`, and the handles `passed` to it."""
    found = {dependency.id: dependency for dependency in known}
    for handle in options.after:
        found.setdefault(handle.id, _dependency(handle, passed=False))
    for handle in passed:
        found[handle.id] = _dependency(handle, passed=True)
    jobs = sum(dependency.kind == "job" for dependency in found.values())
    if jobs > limits.DEPENDENCY_JOBS or len(found) - jobs > limits.DEPENDENCY_GROUPS:
        raise InvalidInput(
            f"The job has {len(found):,} dependencies. The limit is {limits.DEPENDENCY_JOBS:,} "
            f"jobs, and {limits.DEPENDENCY_GROUPS:,} batches or sets of shards. Submit those jobs "
            "as one batch, which may have any size, and depend on that."
        )
    return tuple(found.values())


def _dependency(handle: Dependable, *, passed: bool) -> Dependency:
    return Dependency(handle.kind, handle.id, passed, handle._job_count())


def shown_params(params: Mapping[str, object]) -> dict[str, Any]:
    """Return a view of a function's arguments that fits in an environment variable."""
    views, bytes_left = {}, limits.ARGUMENT_TEXT - 1000
    for name, value in params.items():
        view = plain(value, _SHOWN_PARAM)
        bytes_left -= len(json.dumps({name: view}))
        if bytes_left > 0:
            views[name] = view
    return views


def _command_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return a command's parameters in JSON's types, and refuse any that has no such form."""
    values = {}
    for name, value in params.items():
        try:
            values[name] = plain(value, 2 * limits.ARGUMENT_TEXT, exact=True)
        except ValueError as error:
            raise InvalidInput(f"The parameter {name}={describe(value)} {error}") from None
    check_argument(json.dumps(values), "params")
    return values


def _configured_log_level() -> int | None:
    """Return the level of the submitter's logging, if it has set one up."""
    root = logging.getLogger()
    return root.level if root.handlers and root.level != logging.WARNING else None


def _carries_its_defaults(call: Call) -> bool:
    """Return whether the pickle has the defaults. Otherwise the job takes them from the files."""
    return isinstance(call.function, types.FunctionType) and is_pickled_by_value(call.function)
