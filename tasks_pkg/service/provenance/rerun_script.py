"""Writes the shell script that runs a job again in its checkout, with no pool."""

import json
import os
import posixpath
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from shlex import quote
from typing import Any

from msgspec import structs

from tasks_pkg.job_inputs.dependencies import Dependencies
from tasks_pkg.job_inputs.files import write_large_pickles
from tasks_pkg.model.handles import with_results
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Command, Function, Spec
from tasks_pkg.model.targets.commands import build_argv
from tasks_pkg.model.values.text import one_line
from tasks_pkg.runtime.wire import protocol
from tasks_pkg.service.connection import Connection
from tasks_pkg.store.blobs import payloads

SCRIPT = "rerun.sh"
_RERUN = "job.json"


def write_rerun_script(
    connection: Connection, record: Record, folder: Path, import_paths: Sequence[str]
) -> Path:
    """Write the script and what it reads into `folder`, which is in the checkout's root.

    An import path starts from that root, unless it is absolute.
    """
    spec, target = record.spec, record.spec.target
    passed = tuple(dependency for dependency in spec.after if dependency.passed)
    dependencies = Dependencies(
        connection.store, connection.files, structs.replace(spec, after=passed), folder
    )
    if isinstance(target, Command):
        argv, params = _command_line(spec, target, folder.parent, dependencies)
        rerun = protocol.Rerun(params, spec.options.configs)
    else:
        dependencies.write_results()
        write_large_pickles(target, folder, connection.store)
        argv = ["python", "-P", "-m", "tasks_pkg.runtime.rerun"]
        rerun = _function_rerun(spec, target)
    (folder / _RERUN).write_text(json.dumps(rerun._asdict(), indent=2), encoding="utf-8")
    script = folder / SCRIPT
    exports = _exports(record, rerun.params, import_paths)
    lines = [*_opening(record), *exports, _last_line(argv, spec.options.env)]
    script.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))
    script.chmod(0o755)
    return script


def _command_line(
    spec: Spec, command: Command, root: Path, dependencies: Dependencies
) -> tuple[list[str], dict[str, Any]]:
    """Return a command's words and parameters, with its paths into the project moved to `root`."""

    def in_checkout(value: Any) -> Any:
        return (
            value.replace(spec.origin.root, root.as_posix(), 1) if value in command.moved else value
        )

    line = command.line if isinstance(command.line, str) else tuple(map(in_checkout, command.line))
    params = {name: in_checkout(value) for name, value in spec.params.items()}
    params = with_results(params, dependencies.json_result)
    program, *words = build_argv(line, params, flags=spec.options.flags)
    if posixpath.dirname(program) == posixpath.dirname(spec.origin.interpreter):
        program = posixpath.basename(program)  # It is to come from the new environment.
    return [program, *words], params


def _function_rerun(spec: Spec, function: Function) -> protocol.Rerun:
    pickles = [payloads.inline(payload) for payload in (function.call, *function.overrides)]
    return protocol.Rerun(
        spec.params,
        spec.options.configs,
        pickles,
        function.python,
        function.script,
        function.log_level,
    )


def _opening(record: Record) -> Iterator[str]:
    """Yield the lines that say what the script needs, and that enter the job's folder."""
    spec = record.spec
    yield "#!/bin/sh"
    yield f"# Runs job {record.state.id} ({one_line(record.state.name, 60)}) again, with no pool."
    if spec.options.image:
        yield f"# It ran in the image {one_line(spec.options.image, 300)}."
    else:
        yield "# First activate an environment that has its packages, as in requirements.txt."
    if isinstance(spec.target, Function):
        yield "# A function also needs Jobyard there."
    yield "set -e"
    yield 'here=$(cd "$(dirname "$0")" && pwd -P)'
    yield 'root=$(dirname "$here")'
    yield f'cd "$root"/{quote(spec.origin.folder)}'
    for name in spec.options.secrets:
        advice = quote(f"Set {name} first.")
        yield f"printenv {quote(name)} > /dev/null || {{ echo {advice} >&2; exit 1; }}"


def _exports(
    record: Record, params: Mapping[str, Any], import_paths: Sequence[str]
) -> Iterator[str]:
    spec = record.spec
    yield f'export {protocol.RERUN_VARIABLE}="$here/{_RERUN}"'
    yield f'export {protocol.CONFIGS_VARIABLE}="$here/{protocol.CONFIGS}"'
    yield f"export JOBYARD_PARAMS={quote(json.dumps(params))}"
    yield f"export JOBYARD_ATTEMPT=1 JOBYARD_JOB_ID={record.state.id}"
    yield f"export JOBYARD_COMMIT={quote(spec.origin.commit or '')}"
    paths = [
        quote(path) if posixpath.isabs(path) else f'"$root"/{quote(path)}' for path in import_paths
    ]
    if own_path := spec.options.env.get("PYTHONPATH"):
        paths.append(quote(own_path))
    if paths:
        yield f'export PYTHONPATH={":".join(paths)}"${{PYTHONPATH:+:$PYTHONPATH}}"'


def _last_line(argv: list[str], variables: Mapping[str, str]) -> str:
    settings = [f"{name}={value}" for name, value in variables.items() if name != "PYTHONPATH"]
    return f"exec {shlex.join(['env', *settings, *argv] if settings else argv)}"
