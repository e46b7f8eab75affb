"""Decides which variables a job gets.

The variables come in three layers. Every fork server has `inherited_variables`. A fork server's
spec adds those that must be set before Python starts or imports. Each job then adds
`job_variables`.
"""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

from tasks_pkg.environments.credentials import variables_without_credentials
from tasks_pkg.model.options import check_argument
from tasks_pkg.model.spec import Command, Origin
from tasks_pkg.runtime.tracing import jobyard_editables as editables
from tasks_pkg.runtime.tracing import jobyard_packages, sitecustomize
from tasks_pkg.runtime.tracing import jobyard_tracer as tracer
from tasks_pkg.runtime.wire import protocol
from tasks_pkg.settings import Settings
from workers.launchers.host.fork_server import FOR_COMMANDS, ForkServerSpec
from workers.launchers.launcher import LaunchRequest, Provided
from workers.workspace.workspace import Workspace

# Python, the dynamic linker and the C library read these as a process starts.
_READ_AT_START = ("PYTHON", "LD_", "MALLOC_", "GLIBC_", "LC_", "LANG", "TZ")


@cache
def runtime_modules() -> dict[str, str]:
    """Return the file of each of the worker's modules that a job may need, and may not have."""
    found = filter(None, map(find_spec, ("tasks_pkg", "cloudpickle", "threadpoolctl")))
    return {module.name: module.origin for module in found if module.origin}


def inherited_variables(settings: Settings) -> dict[str, str]:
    """Return the worker's own variables, without Celery's and any that may hold credentials."""
    variables = {
        name: value
        for name, value in variables_without_credentials(os.environ).items()
        if not name.startswith(("CELERY_", "_MP_FORK_", "JOBYARD_FILES"))
    }
    address = settings.url or settings.embedded_address
    variables |= {"PYTHONUNBUFFERED": "1", "JOBYARD_URL": address.url}
    modules = (f"{name}={file}" for name, file in runtime_modules().items())
    variables[jobyard_packages.RUNTIME_VARIABLE] = os.pathsep.join(modules)
    # Jobs print their environment, and experiment trackers upload it. So a worker whose pool has a
    # password passes its relay's address here, unless it could not make one.
    if address.has_password:
        del variables["JOBYARD_URL"]
    return variables


def plain_server_spec(request: LaunchRequest) -> ForkServerSpec:
    """Describe the fork server that suits a job when nothing is preloaded."""
    spec, provided = request.record.spec, request.provided
    if isinstance(spec.target, Command):
        return FOR_COMMANDS
    own = {
        name: value for name, value in spec.options.env.items() if name.startswith(_READ_AT_START)
    }
    return ForkServerSpec(
        provided.interpreter, tuple(sorted({**provided.variables, **own}.items()))
    )


def import_time_variables(request: LaunchRequest) -> dict[str, str]:
    """Return the job's own variables, thread counts and GPUs, which a package may read on load."""
    spec = request.record.spec
    own = {**spec.options.env, **spec.secrets}
    return {
        **request.provided.variables,
        **request.default_variables,
        **own,
        **request.gpu_variables,
    }


def script_server_variables(request: LaunchRequest, launch: protocol.Launch) -> dict[str, str]:
    """Return the variables that a script's fork server starts with: all but Jobyard's own."""
    alike = {name: value for name, value in launch.env.items() if not name.startswith("JOBYARD_")}
    return import_time_variables(request) | alike


def job_variables(
    request: LaunchRequest,
    inherited: Mapping[str, str],
    import_paths: Sequence[str],
    params: Mapping[str, Any],
) -> dict[str, str]:
    """Return the variables that the job's process sets on top of those that it inherits."""
    spec, state, workspace = request.record.spec, request.record.state, request.workspace
    variables = {
        "PATH": _program_path(request.provided, inherited),
        "PWD": str(workspace.cwd),
        # The jobs that it submits belong to its owner, and not to the worker's account.
        **({"JOBYARD_USER": state.owner} if state.owner else {}),
        **_variables_of_copy(spec.origin, workspace),
        **import_time_variables(request),
        **request.trace_variables,
        **request.import_variables,
        **request.logger_variables,
        "JOBYARD_JOB_ID": state.id,
        "JOBYARD_ATTEMPT": str(len(state.attempts)),
        "JOBYARD_PARAMS": check_argument(json.dumps(params), "JOBYARD_PARAMS"),
        "JOBYARD_AFTER": " ".join(dependency.id for dependency in spec.after),
        "JOBYARD_COMMIT": spec.origin.commit or "",
        protocol.CHANNEL_VARIABLE: request.rpc_address,
        protocol.CONFIGS_VARIABLE: f"{workspace.folder}/{protocol.CONFIGS}",
        sitecustomize.UNCAUGHT_VARIABLE: f"{workspace.folder}/{protocol.UNCAUGHT}",
    }
    python_path = [os.path.dirname(sitecustomize.__file__)]
    if request.trace_variables and not request.trace_variables[tracer.BRIEF_VARIABLE]:
        # Python lists every folder of PYTHONPATH before the tracer is there to hide that from the
        # cache, so the tracer adds the project's folders itself.
        variables[sitecustomize.PATHS_VARIABLE] = os.pathsep.join(import_paths)
    else:
        python_path += import_paths
    if given := variables.get("PYTHONPATH", inherited.get("PYTHONPATH")):
        python_path.append(given)
    variables["PYTHONPATH"] = os.pathsep.join(python_path)
    return variables


def _program_path(provided: Provided, inherited: Mapping[str, str]) -> str:
    folders = [os.path.dirname(provided.interpreter), inherited.get("PATH", os.defpath)]
    # The worker's own `jobyard` command comes last, for a job whose Python has none.
    folders.append(os.path.dirname(sys.executable))
    return os.pathsep.join(dict.fromkeys(folders))


def _variables_of_copy(origin: Origin, workspace: Workspace) -> dict[str, str]:
    """Return the variables that keep a job within its copy of the project, if it has one."""
    if workspace.copy is None:
        return {}
    copies = {name: workspace.copy_of(location) for name, location in origin.modules.items()}
    modules = [f"{name}={location}" for name, location in copies.items() if location]
    return {
        tracer.ROOT_VARIABLE: str(workspace.root),
        tracer.LIVE_VARIABLE: origin.root,
        editables.MODULES_VARIABLE: os.pathsep.join(modules),
        # Git would take a repository above the worker's home, such as one of dotfiles, for ours.
        "GIT_CEILING_DIRECTORIES": str(workspace.top),
    }
