"""Recognizes the commands `python train.py` and `python -m pkg`."""

import os
import re
import shutil
import subprocess
from functools import lru_cache
from typing import NamedTuple

from tasks_pkg.runtime.tracing import sitecustomize
from tasks_pkg.runtime.wire.protocol import Launch

_HARMLESS_FLAG = re.compile(r"-[bBOsu]+|-W.+")
_PROBE = "import sys; sys.exit(sys.version_info < (3, 11) or 'jobyard_tracer' not in sys.modules)"
_PROBE_TIMEOUT = 30


class PythonCommand(NamedTuple):
    """Describes a command that runs one script or module."""

    words: tuple[str, ...]
    """The command as far as the script or the module, without its arguments."""
    script: str | None
    """Its path, or None for a module."""
    paths: tuple[str, ...]
    """Where it looks for modules before the installed ones."""

    @classmethod
    def of(cls, launch: Launch, interpreter: str) -> "PythonCommand | None":
        """Return None unless the launch plainly runs a script or a module with `interpreter`."""
        program, *rest = argv = launch.argv or [""]
        while rest and _HARMLESS_FLAG.fullmatch(rest[0]):
            del rest[0]
        match rest:
            case ["-m", _, *arguments]:
                script, first_folder = None, launch.cwd
            case [name, *arguments] if name.endswith(".py") and not name.startswith("-"):
                script = os.path.join(launch.cwd, name)
                first_folder = os.path.dirname(os.path.realpath(script))
            case _:
                return None
        if not _is_same_python(program, launch, interpreter):
            return None
        variables = launch.env["PYTHONPATH"], launch.env.get(sitecustomize.PATHS_VARIABLE, "")
        _, *paths = os.pathsep.join(filter(None, variables)).split(os.pathsep)  # The first is ours.
        folders = (os.path.normpath(os.path.join(launch.cwd, path)) for path in paths)
        words = tuple(argv[: len(argv) - len(arguments)])
        return cls(words, script, tuple(dict.fromkeys([first_folder, *folders])))


def _is_same_python(program: str, launch: Launch, interpreter: str) -> bool:
    path = os.path.join(launch.cwd, program) if "/" in program else program
    found = shutil.which(path, path=launch.env["PATH"])
    # The Pythons of all virtualenvs are links to one file, so the folder matters too.
    if not found or os.path.dirname(found) != os.path.dirname(interpreter):
        return False
    return os.path.realpath(found) == os.path.realpath(interpreter)


@lru_cache(maxsize=64)
def can_be_fork_server(interpreter: str, _stamp: object) -> bool:
    """Return whether a Python is new enough, and runs our `sitecustomize`.

    One that ignores PYTHONPATH, as a wrapper may, would run the script instead of serving it.
    """
    variables = os.environ | {"PYTHONPATH": os.path.dirname(sitecustomize.__file__)}
    try:
        subprocess.run(
            [interpreter, "-c", _PROBE],
            env=variables,
            cwd="/",
            capture_output=True,
            check=True,
            timeout=_PROBE_TIMEOUT,
        )
    except (OSError, subprocess.SubprocessError):
        return False
    return True
