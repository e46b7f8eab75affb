"""Installs Jobyard on a node: `python -m tasks_pkg.local.nodes.on_node.install FOLDER BUILD`.

It runs from the wheel that it installs, and so may import only that and platformdirs.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

from tasks_pkg.environments import uv
from tasks_pkg.local.nodes.on_node.folder import FINISHED, PINS, UV, WHEEL_FOLDER, NodeFolder
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.values.text import last_line

_NO_INDEX = (
    "Jobyard's packages could not be installed. The node needs a package index, which it can be "
    "given in pip.conf or uv.toml."
)


def install(folder: NodeFolder, build: str) -> None:
    incoming, prefix = Path(folder.incoming), Path(folder.builds / build)
    variables = uv.variables() | {"UV_CACHE_DIR": str(incoming / "cache"), "TMPDIR": str(incoming)}
    variables.pop("PYTHONPATH")
    variables.setdefault("UV_HTTP_RETRIES", "3")

    def run(*arguments: str, failure: str, stdin: str = "") -> None:
        uv.run(arguments, incoming, variables, failure, stdin, own_program=str(incoming / UV))

    shutil.rmtree(prefix, ignore_errors=True)
    making = "Its virtualenv could not be made."
    run("venv", "--no-project", "--python", sys.executable, str(prefix), failure=making)
    python = "--python", str(folder.python_of(build))
    [wheel] = (incoming / WHEEL_FOLDER).iterdir()
    extras = "[s3]" if "s3fs==" in (incoming / PINS).read_text() else ""
    # uv keeps the versions in its output file wherever the node can have them.
    wanted = f"jobyard{extras} @ {wheel.as_uri()}"
    run("pip", "compile", *python, "-", "-o", PINS, failure=_NO_INDEX, stdin=wanted)
    run("pip", "install", *python, "--no-deps", "-r", PINS, failure=_NO_INDEX)
    _require_import(str(folder.python_of(build)))
    (prefix / FINISHED).touch()
    shutil.rmtree(incoming, ignore_errors=True)


def _require_import(python: str) -> None:
    """Find a broken build now, since a busy node starts its new worker after `add` has ended."""
    command = [python, "-I", "-c", "import workers.celery_app"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        reason = last_line(done.stderr)
        raise InvalidInput(f"This build of Jobyard cannot be imported there: {reason}")


def _end_with_connection() -> None:
    """Kill this process and uv once `add` has gone, since sshd tells neither of that."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_connection, daemon=True).start()
    try:
        install(NodeFolder(sys.argv[1]), sys.argv[2])
    except (InvalidInput, OSError) as error:
        sys.exit(str(error))
