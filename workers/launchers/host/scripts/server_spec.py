"""Describes the fork server that preloads for one script."""

import os
from pathlib import Path

from tasks_pkg.environments.installed.installation import find_installation
from tasks_pkg.runtime.wire.protocol import Launch
from workers.launchers.host import variables
from workers.launchers.host.fork_server import ForkServerSpec
from workers.launchers.host.scripts.leading_imports import leading_imports
from workers.launchers.host.scripts.python_command import PythonCommand, can_be_fork_server
from workers.launchers.launcher import LaunchRequest


def script_server_spec(
    request: LaunchRequest, launch: Launch, command: PythonCommand, home: Path
) -> ForkServerSpec | str:
    """Return the fork server that suits a script, or else the reason why none does."""
    interpreter = request.provided.interpreter
    if request.has_terminal:
        return "the script runs in a terminal"
    if _links_to_project(request):
        return "LD_PRELOAD or LD_LIBRARY_PATH has a relative path"
    wanted = leading_imports(command, trusted=request.record.spec.options.preload or ())
    if not wanted:
        return "no package that can be preloaded was found at the top of the script"
    installation = find_installation(interpreter, home)
    if not (installation and can_be_fork_server(interpreter, installation.stamps)):
        return f"{interpreter} is older than Python 3.11, or ignores PYTHONPATH"
    env = tuple(sorted(variables.script_server_variables(request, launch).items()))
    return ForkServerSpec(
        interpreter, env, tuple(wanted), installation.stamps, command.words, launch.cwd
    )


def _links_to_project(request: LaunchRequest) -> bool:
    """Return whether the dynamic linker may load a library of the project's into the job's Python.

    A fork server would load it only once, so the cache would not see that later jobs use it.
    """
    own = os.environ | variables.import_time_variables(request)
    listed = ":".join(own.get(name, "") for name in ("LD_PRELOAD", "LD_LIBRARY_PATH"))
    return not all(map(os.path.isabs, listed.replace(":", " ").split()))
