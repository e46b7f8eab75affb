"""From what the user gave to specs. Nothing is written to the pool here."""

import functools
import json
import logging
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import structs

from tasks_pkg.cache.hashing import travels_by_value
from tasks_pkg.cache.signature import outline
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.handles import ResultRef, handles_in
from tasks_pkg.model.options import Options, check_argument
from tasks_pkg.model.spec import Command, Dependency, Function, Spec
from tasks_pkg.model.targets.calls import Call
from tasks_pkg.model.targets.commands import Line, build_argv
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.to_json import describe, plain
from tasks_pkg.model.values.units import KB
from tasks_pkg.project.calls import Pickled, pickle_call, pickle_overrides
from tasks_pkg.service.submit.cache_keys import CacheKeyBuilder, is_cached
from tasks_pkg.service.submit.code_bundle import CodeBundle
from tasks_pkg.store.blobs import payloads

_SHOWN_PARAM = 2 * KB

Request = tuple[dict[str, Any], Options]
"""One job's parameters and options."""


class SpecMaker:
    def __init__(self, frozen: CodeBundle) -> None:
        self.frozen = frozen
        self.blobs: dict[str, bytes] = {}
        """What the specs refer to besides the snapshot."""
        self.key_builder = CacheKeyBuilder(frozen)

    def forget(self) -> None:
        """Let go of what the specs so far needed, once they have been submitted."""
        self.blobs.clear()
        self.key_builder.forget()

    def commands(self, line: Line, requests: Sequence[Request]) -> list[Spec]:
        line = self.frozen.with_reachable_program(line)
        return [self.command(line, params, options) for params, options in requests]

    def command(
        self,
        line: Line,
        params: Mapping[str, Any],
        options: Options,
        after: Iterable[Dependency] = (),
    ) -> Spec:
        values = _command_params(params)
        build_argv(line, values, flags=options.flags)
        moved = self.frozen.moved([*(() if isinstance(line, str) else line), *values.values()])
        needs = dependencies(after, options, handles_in(dict(params)))
        spec = Spec(Command(line, moved), self.frozen.origin, options.stored(), values, needs)
        return self.key_builder.keyed(spec, options, {}) if is_cached(options) else spec

    def functions(self, call: Call, requests: Sequence[Request]) -> list[Spec]:
        """What all the points share is pickled once, with the function."""
        first, *rest = (params for params, _ in requests)
        common = {
            name: value
            for name, value in first.items()
            if all(name in other and other[name] is value for other in rest)
        }
        # Positional-only parameters cannot be filled a few at a time.
        if len(call.overridden(first).args) > len(call.args):
            common = {}
        mold = FunctionSpecFactory(self, call, common, first)
        return [mold.spec(params, options) for params, options in requests]

    def overridden(
        self, target: Function, overrides: Mapping[str, Any]
    ) -> tuple[Function, list[ResultRef]]:
        if not overrides:
            return target, []
        pickled: Pickled = pickle_overrides(overrides, self.frozen.snapshot)
        if target.python and pickled.python not in (None, target.python):
            raise InvalidInput(
                f"The job needs Python {target.python}, and so does an override that holds code."
            )
        layers = (*target.overrides, payloads.pack(pickled.data, self.blobs))
        return structs.replace(
            target, overrides=layers, python=target.python or pickled.python
        ), pickled.handles


class FunctionSpecFactory:
    """Makes the specs of many calls of one function, which is pickled once."""

    def __init__(
        self, maker: SpecMaker, call: Call, common: dict[str, Any], example: dict[str, Any]
    ) -> None:
        """`common` has the arguments that every call has, and `example` all those of one."""
        self._maker = maker
        self._call = call
        self._common = common
        self._example = whole = call.overridden(example)
        base = pickle_call(call.overridden(common), maker.frozen.snapshot, whole.named())
        self._handles = base.handles
        root = logging.getLogger()
        self._target = Function(
            name=call.name,
            call=payloads.pack(base.data, maker.blobs),
            parameters=whole.parameters(),
            python=base.python,
            script=maker.frozen.script,
            log_level=root.level if root.handlers and root.level != logging.WARNING else None,
        )

    def spec(self, params: dict[str, Any], options: Options) -> Spec:
        whole = self._call.overridden(params)
        own = {name: value for name, value in params.items() if name not in self._common}
        arguments = shown(whole.named())
        function, handles = self._maker.overridden(self._target, own)
        needs = dependencies((), options, [*self._handles, *handles])
        spec = Spec(function, self._maker.frozen.origin, options.stored(), arguments, needs)
        if not is_cached(options):
            return spec
        facts = {"target": self._call.function, "params": whole.named(defaults=True)}
        if self._signature and options.version is None:
            facts["signature"] = self._signature
        spec = structs.replace(spec, target=structs.replace(function, signature=self._signature))
        return self._maker.key_builder.keyed(spec, options, facts)

    @functools.cached_property
    def _signature(self) -> str | None:
        if _carries_its_defaults(self._call):
            return None
        return outline(self._example, self._maker.frozen.origin.root)


def dependencies(
    known: Iterable[Dependency], options: Options, passed: Iterable[ResultRef]
) -> tuple[Dependency, ...]:
    found = {each.id: each for each in known}
    found |= {
        each.id: Dependency(each.kind, each.id, False, each._size())
        for each in options.after
        if each.id not in found
    }
    found |= {each.id: Dependency(each.kind, each.id, True, each._size()) for each in passed}
    return tuple(found.values())


def shown(params: Mapping[str, object]) -> dict[str, Any]:
    """A view of a function's arguments that fits in an environment variable."""
    views, room = {}, limits.ARGUMENT_TEXT - 1000
    for name, value in params.items():
        view = plain(value, _SHOWN_PARAM)
        room -= len(json.dumps({name: view}))
        if room > 0:
            views[name] = view
    return views


def _command_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """In JSON's types. Nothing is described in words in its place."""
    values = {}
    for name, value in params.items():
        try:
            values[name] = plain(value, 2 * limits.ARGUMENT_TEXT, exact=True)
        except ValueError as error:
            raise InvalidInput(f"The parameter {name}={describe(value)} {error}") from None
    check_argument(json.dumps(values), "params")
    return values


def _carries_its_defaults(call: Call) -> bool:
    """Any other callable gets them from the code on disk, which may be newer than ours."""
    return isinstance(call.function, types.FunctionType) and travels_by_value(call.function)
