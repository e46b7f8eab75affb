"""How a job's process is started on this node."""

import json
import os
import sys
from collections.abc import Mapping

from tasks_pkg.model.handles import with_results
from tasks_pkg.model.options import check_argument
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Command, Spec
from tasks_pkg.model.targets.commands import build_argv
from tasks_pkg.model.values.paths import relative_to
from tasks_pkg.runtime import protocol
from tasks_pkg.runtime.protocol import FunctionLaunch, Launch
from tasks_pkg.runtime.tracing import sitecustomize as tracer
from tasks_pkg.store.blobs import payloads
from workers.attempt.dependencies import Dependencies
from workers.workspace.workspace import Workspace


def interpreter_for(spec: Spec) -> str:
    wanted = spec.origin.interpreter
    return wanted if os.access(wanted, os.X_OK) else sys.executable


def plan_launch(
    record: Record,
    workspace: Workspace,
    dependencies: Dependencies,
    inherited: Mapping[str, str],
    defaults: Mapping[str, str],
    ours: Mapping[str, str],
) -> Launch:
    """The job's own `env` goes over `defaults`, and `ours` over that."""
    spec, root, target = record.spec, workspace.root, record.spec.target
    paths = []
    for path in spec.origin.paths:
        # From a folder above it, the project is itself a package, and that must be the copy.
        if spec.origin.snapshot and relative_to(spec.origin.root, path):
            paths.append(str(workspace.top / path.lstrip("/")))
        paths.append(os.path.normpath(os.path.join(root, path)))
    paths = [path for path in paths if os.path.exists(path)]
    params, argv, function = spec.params, None, None

    if isinstance(target, Command):

        def moved(value: object) -> object:
            return (
                str(value).replace(spec.origin.root, str(root), 1)
                if value in target.moved
                else value
            )

        line = target.line
        line = line if isinstance(line, str) else tuple(str(moved(word)) for word in line)
        params = {name: moved(value) for name, value in params.items()}
        params = with_results(params, dependencies.json_result)
        argv = build_argv(line, params, flags=spec.options.flags)
    else:
        function = FunctionLaunch(
            root=str(root),
            paths=paths,
            pickles=list(map(payloads.inline, [target.call, *target.overrides])),
            python=target.python,
            script=str(root / target.script) if target.script else None,
            log_level=target.log_level,
            tells_signature=target.signature is not None,
            is_traced=tracer.TRACE_VARIABLE in ours,
        )

    programs = [os.path.dirname(interpreter_for(spec)), inherited.get("PATH", os.defpath)]
    env = {
        "PATH": os.pathsep.join(programs),
        "PWD": str(workspace.cwd),
        **defaults,
        **spec.options.env,
        **ours,
    }
    env |= {
        "JOBYARD_JOB_ID": record.state.id,
        "JOBYARD_ATTEMPT": str(len(record.state.attempts)),
        "JOBYARD_PARAMS": check_argument(json.dumps(params), "JOBYARD_PARAMS"),
        "JOBYARD_AFTER": " ".join(each.id for each in spec.after),
        "JOBYARD_COMMIT": spec.origin.commit or "",
        tracer.SHORTAGE_VARIABLE: f"{workspace.folder}/{protocol.SHORTAGE}",
        protocol.CONFIGS_VARIABLE: f"{workspace.folder}/{protocol.CONFIGS}",
    }
    first = paths
    if tracer.TRACE_VARIABLE in ours:
        # Python lists all of PYTHONPATH before the tracer is there to hide that, so it adds them.
        env[tracer.PATHS_VARIABLE], first = os.pathsep.join(paths), []
    given = filter(None, [env.get("PYTHONPATH", inherited.get("PYTHONPATH"))])
    env["PYTHONPATH"] = os.pathsep.join([os.path.dirname(tracer.__file__), *first, *given])
    return Launch(str(workspace.cwd), env, argv, function)
