"""A draft made from an earlier job, with no need of its project or of unpickling its arguments."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.handles import with_results
from tasks_pkg.model.options import Options, named
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Command, Function, Spec
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.submit.cache_keys import is_cached
from tasks_pkg.service.submit.code_bundle import CodeBundle
from tasks_pkg.service.submit.specs import SpecMaker, dependencies, shown
from tasks_pkg.service.submit.submission import Submission, retry_if_files_change

_OF_THE_CALL = ("target", "signature", "params.")


def clone(
    connection: Connection,
    parent: Record,
    params: object,
    changes: dict[str, Any],
    current_code: bool,
) -> str:
    overrides = named({} if params is None else params, "params")
    options = _options(parent, changes)

    def prepare() -> Submission:
        maker = SpecMaker(
            _code(connection, parent.spec, options, "inputs" in changes, current_code)
        )
        if isinstance(target := parent.spec.target, Command):
            spec = _command(maker, parent.spec, target, overrides, options)
        else:
            spec = _function(maker, parent.spec, target, overrides, options)
        return Submission(
            connection, maker, [structs.replace(spec, parent=parent.state.id)], dry=False
        )

    return retry_if_files_change(prepare).job()


def _options(parent: Record, changes: dict[str, Any]) -> Options:
    """`configs` and `env` go over the parent's by name, and None takes one away."""
    for name in ("cache_key", "max_parallel", "shuffle", "draft"):
        if name in changes:
            raise InvalidInput(f"A clone cannot be given {name}. Submit the job anew for that.")
    options = structs.replace(
        parent.spec.options, queue=parent.state.queue, project=parent.state.project
    )
    for name in ("configs", "env"):
        if changes.get(name) is not None:
            merged = getattr(options, name) | named(changes[name], name)
            changes[name] = {key: value for key, value in merged.items() if value is not None}
    return options.updated(changes | {"draft": True})


def _code(
    connection: Connection, parent: Spec, options: Options, new_inputs: bool, current: bool
) -> CodeBundle:
    target = parent.target
    if current:
        if isinstance(target, Function) and target.python:
            connection.say_once(
                f"What {target.name}() has from its script or notebook stays as it was. "
                "Only the project's files are swapped."
            )
        return CodeBundle.now(connection, options, for_command=isinstance(target, Command))
    if parent.options.in_place and not options.in_place:
        raise InvalidInput("The job ran in place, so it has no frozen code. Use the current code.")
    origin = structs.replace(
        parent.origin, outside={}, snapshot=None if options.in_place else parent.origin.snapshot
    )
    frozen = CodeBundle.as_it_was(connection, origin)
    if new_inputs:
        frozen.with_inputs(options.inputs)
    return frozen


def _command(
    maker: SpecMaker, parent: Spec, target: Command, overrides: Mapping[str, Any], options: Options
) -> Spec:
    kept = {name: value for name, value in parent.params.items() if name not in overrides}
    still_passed: set[str] = set()
    with_results(kept, still_passed.add)
    after = [each for each in parent.after if not each.passed or each.id in still_passed]
    params = parent.params | dict(overrides)
    # Its paths into the project follow the project to where it is now.
    roots = parent.origin.root, maker.frozen.origin.root

    def rerooted(value: Any) -> Any:
        return value.replace(*roots, 1) if value in target.moved else value

    line = target.line if isinstance(target.line, str) else tuple(map(rerooted, target.line))
    return maker.command(
        line, {name: rerooted(value) for name, value in params.items()}, options, after
    )


def _function(
    maker: SpecMaker, parent: Spec, target: Function, overrides: Mapping[str, Any], options: Options
) -> Spec:
    for name in overrides:
        if target.parameters is not None and name not in target.parameters:
            raise InvalidInput(
                f"{target.name}() takes no argument {name!r}. {suggest(name, target.parameters)}"
            )
    function, handles = maker.overridden(target, overrides)
    after = dependencies(parent.after, options, handles)
    params = shown(parent.params | dict(overrides))
    spec = Spec(function, maker.frozen.origin, options.stored(), params, after)
    if not is_cached(options):
        return spec
    alike = (parent.options.version is None) == (options.version is None)
    if not parent.identity or parent.custom_key or not alike:
        # The parent's arguments cannot be hashed from here, but the same pickles are the same call.
        spec = structs.replace(spec, target=structs.replace(function, signature=None))
        spec = maker.key_builder.keyed(
            spec, options, {"call": [function.call, *function.overrides]}
        )
        return structs.replace(spec, custom_key=True)
    spec = maker.key_builder.keyed(spec, options, {"params": dict(overrides)})
    inherited = {
        name: part for name, part in parent.identity.items() if name.startswith(_OF_THE_CALL)
    }
    return structs.replace(spec, identity=inherited | spec.identity)
