"""Makes a draft from an earlier job, without its project and without unpickling its arguments."""

import os
from collections.abc import Mapping
from typing import Any

from msgspec import structs

from tasks_pkg.files.progress import OnProgress
from tasks_pkg.model import capabilities
from tasks_pkg.model.environment import MINE, ORIGINAL
from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.handles import with_results
from tasks_pkg.model.options import OPTIONS, Options, named
from tasks_pkg.model.options.rules import Override
from tasks_pkg.model.places.paths import to_native, to_posix
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Command, Function, Spec
from tasks_pkg.project import discovery
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading.environments import original_request
from tasks_pkg.service.submit.cache_keys import is_cached
from tasks_pkg.service.submit.code_bundle import CodeBundle
from tasks_pkg.service.submit.specs import SpecMaker, dependencies, shown_params
from tasks_pkg.service.submit.submission import Submission, retry_if_files_change

_FACTS_OF_THE_CALL = ("target", "signature", "params.")


def clone(
    connection: Connection,
    parent: Record,
    params: object,
    changes: dict[str, Any],
    current_code: bool,
    on_progress: OnProgress | None = None,
    *,
    keeps_secrets: bool = False,
) -> str:
    """Submit a draft that is `parent` with other parameters and options, and return its id."""
    capabilities.require_support(parent.state.id, parent.state.requires)
    overrides = named({} if params is None else params, "params")
    options = _options(parent, changes)
    secrets = {
        name: value
        for name, value in parent.spec.secrets.items()
        if keeps_secrets or name not in os.environ
    }

    def prepare() -> Submission:
        if current_code:
            code = _current_code(connection, parent.spec, options)
        else:
            code = _parents_code(connection, parent.spec, options)
            if "inputs" in changes:
                code.declare_inputs(options.inputs)
        maker = SpecMaker(connection, code, secrets)
        if changes.get("environment") is not None and options.environment == ORIGINAL:
            maker.environments.inherited = original_request(connection, parent)
        elif options.environment == MINE:
            is_command = isinstance(parent.spec.target, Command)
            maker.environments.interpreter = discovery.interpreter(for_command=is_command)
        elif "environment" not in changes and _keeps_request(parent.spec, code, current_code):
            maker.environments.inherited = parent.spec.environment
        if isinstance(target := parent.spec.target, Command):
            spec = _command(maker, parent.spec, target, overrides, options)
        else:
            spec = _function(maker, parent.spec, target, overrides, options)
        spec = structs.replace(spec, parent=parent.state.id)
        return Submission(connection, maker, [spec], dry=False, on_progress=on_progress)

    return retry_if_files_change(prepare).job()


def clone_for_someone_else(connection: Connection, parent: Record, params: dict[str, Any]) -> str:
    """Submit a clone with its parent's packages and secrets, and never with this server's."""
    changes = {"environment": ORIGINAL} if parent.spec.options.environment == MINE else {}
    return clone(connection, parent, params, changes, current_code=False, keeps_secrets=True)


def _keeps_request(parent: Spec, code: CodeBundle, current_code: bool) -> bool:
    """Return whether a clone has its parent's request, since that came with the parent's code."""
    if parent.environment is None or current_code:
        return parent.options.environment == ORIGINAL
    has_interpreter = os.path.exists(code.origin.interpreter)
    return (
        parent.options.names_environment or parent.environment.label != MINE or not has_interpreter
    )


def _options(parent: Record, changes: Mapping[str, Any]) -> Options:
    """Return the parent's options with the changes. In a merged dict, None removes a name."""
    state, options = parent.state, parent.spec.options
    own_name = None if state.name == parent.spec.title else state.name
    # Labels may have changed since the submission. A note is about the parent's own run.
    options = structs.replace(
        options,
        queue=state.queue,
        priority=state.priority,
        project=state.project,
        name=own_name,
        tags=state.tags,
        note=None,
    )
    values = {"draft": True, **changes}
    for name in changes.keys() & OPTIONS.keys():
        rule = OPTIONS[name].in_clone
        if rule is Override.REFUSED:
            raise InvalidInput(f"A clone cannot be given {name}. Submit a new job for that.")
        if rule is Override.MERGES and changes[name] is not None:
            is_mapping = isinstance(changes[name], Mapping)
            given = (named if is_mapping else OPTIONS[name].parse)(changes[name], name)
            merged = getattr(options, name) | given
            values[name] = {key: value for key, value in merged.items() if value is not None}
    return options.updated(values)


def _current_code(connection: Connection, parent: Spec, options: Options) -> CodeBundle:
    target = parent.target
    if isinstance(target, Function) and target.python:
        connection.say_once(
            f"What {target.name}() has from its script or notebook stays as it was. "
            "Only the project's files are swapped."
        )
    return CodeBundle.now(connection, options, for_command=isinstance(target, Command))


def _parents_code(connection: Connection, parent: Spec, options: Options) -> CodeBundle:
    if parent.options.in_place and not options.in_place:
        raise InvalidInput(
            "The job ran in place, so it has no snapshot. "
            "Clone it with current_code=True (--current-code)."
        )
    snapshot = None if options.in_place else parent.origin.snapshot
    origin = structs.replace(parent.origin, outside={}, snapshot=snapshot)
    return CodeBundle.as_it_was(connection, origin.with_paths(to_native))


def _command(
    maker: SpecMaker, parent: Spec, target: Command, overrides: Mapping[str, Any], options: Options
) -> Spec:
    # A dependency that was only a parameter goes when that parameter is overridden.
    kept = {name: value for name, value in parent.params.items() if name not in overrides}
    still_passed: set[str] = set()
    with_results(kept, still_passed.add)
    after = [item for item in parent.after if not item.passed or item.id in still_passed]

    def rerooted(value: Any) -> Any:
        """Make a path into the project follow the project to where it is now."""
        if value in target.moved:
            return value.replace(parent.origin.root, to_posix(maker.code.origin.root), 1)
        return value

    line = target.line if isinstance(target.line, str) else tuple(map(rerooted, target.line))
    params = {name: rerooted(value) for name, value in (parent.params | dict(overrides)).items()}
    return maker.command(line, params, options, after)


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
    params = shown_params(parent.params | dict(overrides))
    spec = maker.new_spec(function, options, params, after)
    if not is_cached(options):
        return spec

    treats_code_alike = (parent.options.version is None) == (options.version is None)
    if parent.identity and not parent.custom_key and treats_code_alike:
        spec = maker.key_builder.identified(spec, options, {"params": dict(overrides)})
        inherited = {
            name: digest
            for name, digest in parent.identity.items()
            if name.startswith(_FACTS_OF_THE_CALL)
        }
        return structs.replace(spec, identity=inherited | spec.identity)

    # The parent's arguments cannot be hashed from here, but the same pickles are the same call.
    spec = structs.replace(spec, target=structs.replace(function, signature=None))
    pickles = [function.call, *function.overrides]
    spec = maker.key_builder.identified(spec, options, {"call": pickles})
    return structs.replace(spec, custom_key=True)
