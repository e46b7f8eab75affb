"""Turns a job's command or function into the `Launch` that its process carries out."""

import os
from collections.abc import Mapping
from typing import Any

from tasks_pkg.model.handles import with_results
from tasks_pkg.model.places.paths import relative_to
from tasks_pkg.model.spec import Command, Function
from tasks_pkg.model.targets.command_size import check_fits_here
from tasks_pkg.model.targets.commands import build_argv
from tasks_pkg.model.targets.resuming import resumed_argv
from tasks_pkg.runtime.wire.protocol import FunctionLaunch, Launch
from tasks_pkg.store.blobs import payloads
from workers.launchers.host.variables import job_variables
from workers.launchers.launcher import LaunchRequest


def plan_launch(request: LaunchRequest, inherited: Mapping[str, str]) -> Launch:
    """Return the launch of a job whose fork server has the variables `inherited`."""
    spec = request.record.spec
    paths = _import_paths(request)
    params: Mapping[str, Any] = spec.params
    argv, function = None, None
    if isinstance(spec.target, Command):
        argv, params = _command_line(request, spec.target)
    else:
        function = _function_launch(request, spec.target, paths)
    variables = job_variables(request, inherited, paths, params)
    check_fits_here(argv, {**inherited, **variables})
    return Launch(str(request.workspace.cwd), variables, argv, function)


def _import_paths(request: LaunchRequest) -> list[str]:
    """Return the submitter's import paths as they are in the workspace, if they exist."""
    spec, workspace = request.record.spec, request.workspace
    origin, paths = spec.origin, []
    of_request = spec.environment.paths if spec.environment and request.provided.has_request else ()
    for path in dict.fromkeys([*origin.paths, *of_request]):
        # Seen from a folder above it, the project is itself a package, which must be the copy.
        if origin.snapshot and relative_to(origin.root, path):
            paths.append(str(workspace.top / path.lstrip("/")))
        if os.path.isabs(path):
            paths += filter(None, [workspace.copy_of(path)])
        paths.append(os.path.normpath(os.path.join(workspace.root, path)))
    return [path for path in paths if os.path.exists(path)]


def _command_line(request: LaunchRequest, command: Command) -> tuple[list[str], Mapping[str, Any]]:
    """Return a command's arguments, and the parameters that they were filled in from."""
    spec = request.record.spec

    def in_workspace(value: object) -> object:
        if value not in command.moved:
            return value
        return str(value).replace(spec.origin.root, str(request.workspace.root), 1)

    line = command.line
    if not isinstance(line, str):
        program, *words = (str(in_workspace(word)) for word in line)
        line = _in_own_environment(program, request), *words
    params = {name: in_workspace(value) for name, value in spec.params.items()}
    params = with_results(params, request.dependency_result)
    argv = build_argv(line, params, flags=spec.options.flags)
    return resumed_argv(argv, request.resume_words), params


def _in_own_environment(program: str, request: LaunchRequest) -> str:
    """Replace a program of the submitter's, such as `.venv/bin/python`, by the job's own."""
    folder, name = os.path.split(program)
    provided = request.provided
    if provided.has_request and folder == os.path.dirname(request.record.spec.origin.interpreter):
        own = os.path.join(os.path.dirname(provided.interpreter), name)
        return own if os.path.exists(own) else program
    return program


def _function_launch(
    request: LaunchRequest, function: Function, paths: list[str]
) -> FunctionLaunch:
    root = request.workspace.root
    return FunctionLaunch(
        root=str(root),
        paths=paths,
        pickles=[payloads.inline(payload) for payload in (function.call, *function.overrides)],
        python=function.python,
        script=str(root / function.script) if function.script else None,
        log_level=function.log_level,
        reports_signature=function.signature is not None,
        is_traced=bool(request.trace_variables),
    )
