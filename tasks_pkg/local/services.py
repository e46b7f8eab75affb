"""Builds the commands and the environment that start workers, monitors and Flower.

A user's project may have its own `workers.py` or `scheduler.py`. Everything here keeps the project
off the import path, so that those cannot shadow Jobyard's packages.
"""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import tasks_pkg
from tasks_pkg.settings import Settings

NEUTRAL_FOLDER = "/"
"""The working folder for services. Celery imports from there first, even under `python -P`."""

FLOWER_COLUMNS = ("name", "uuid", "state", "kwargs", "result", "received", "runtime", "worker")
"""The columns of Flower's table of tasks. compose.yaml repeats them."""

_CELERY = [sys.executable, "-P", "-m", "celery"]


def worker_command(queues: Sequence[str], slots: int | None, name: str) -> list[str]:
    command = [*_CELERY, "-A", "workers", "worker"]
    command += ["-Q", ",".join(queues), "-n", name, "-l", "INFO"]
    if slots:
        command += ["-c", str(slots)]
    return command


def here_command(job: str) -> list[str]:
    """Return the command that runs one job in the current terminal."""
    return [sys.executable, "-P", "-m", "workers.here", job]


def monitor_command() -> list[str]:
    return [*_CELERY, "-A", "scheduler", "beat"]


def http_command(descriptors: Sequence[int]) -> list[str]:
    return [sys.executable, "-P", "-m", "tasks_pkg.web.embedded_server", *map(str, descriptors)]


def links_command() -> list[str]:
    return [sys.executable, "-P", "-m", "tasks_pkg.local.nodes.links"]


def trial_command() -> list[str]:
    """Return a command that succeeds if this Python has all that the worker and monitor import."""
    return [sys.executable, "-P", "-c", "import workers.celery_app, scheduler.celery_app"]


def flower_command(port: int) -> list[str]:
    config = Path(__file__).with_name("flower_config.py")
    options = [
        "--address=127.0.0.1",
        f"--port={port}",
        f"--tasks-columns={','.join(FLOWER_COLUMNS)}",
        "--purge-offline-workers=0",
        f"--conf={config}",
    ]
    return [*_CELERY, "-A", "workers", "flower", *options]


def launcher_script(env: Mapping[str, str]) -> str:
    """Return a shell script that runs this Jobyard, with the settings in a service's variables.

    A file store's URL may hold a password, so the script must be private.
    """
    kept = [name for name in env if name.startswith("JOBYARD_") or name == "PYTHONPATH"]
    exports = [f"export {name}={shlex.quote(env[name])}" for name in kept if name.isidentifier()]
    command = shlex.join([sys.executable, "-P", "-m", "tasks_pkg"])
    return "\n".join(["#!/bin/sh", *exports, f'exec {command} "$@"\n'])


def service_env(settings: Settings) -> dict[str, str]:
    """Return this process's environment, adjusted for a service of this pool.

    The pool's address is passed here, because every user can read a command line.
    """
    env = {name: value for name, value in os.environ.items() if not name.startswith("CELERY_")}
    env["JOBYARD_URL"] = (settings.url or settings.embedded_address).url
    if "JOBYARD_HOME" in env:
        env["JOBYARD_HOME"] = os.path.abspath(os.path.expanduser(env["JOBYARD_HOME"]))
    if settings.files:
        env["JOBYARD_FILES"] = settings.files
    # PYTHONPATH belongs to some project. Only the entry by which Jobyard itself is found stays.
    jobyard_root = Path(tasks_pkg.__file__).resolve().parents[1]
    paths = env.pop("PYTHONPATH", "").split(os.pathsep)
    if any(path and Path(path).resolve() == jobyard_root for path in paths):
        env["PYTHONPATH"] = str(jobyard_root)
    return env
