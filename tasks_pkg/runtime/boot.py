"""Runs jobs under any interpreter: `python -P boot.py MODE ARGUMENT...`, as `protocol.Mode` lists.

It loads the worker's own copy of `tasks_pkg` by path. So both ends speak one protocol, whatever
that interpreter has installed, and the worker's other packages stay out of its reach.
"""

import importlib.util
import os
import sys
from typing import Any


def load(module: str) -> Any:
    """Return a module of the `tasks_pkg.runtime` that this file belongs to."""
    if "tasks_pkg" not in sys.modules:
        home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        spec = importlib.util.spec_from_file_location("tasks_pkg", f"{home}/__init__.py")
        assert spec is not None
        assert spec.loader is not None
        sys.modules["tasks_pkg"] = package = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
    return importlib.import_module(f"tasks_pkg.runtime.{module}")


def _main(mode: str, *arguments: str) -> None:
    load("tracing.jobyard_packages").add_runtime()
    modes = load("wire.protocol").Mode
    match mode:
        case modes.COMMANDS:
            load("fork_server.commands").serve(*arguments)
        case modes.FUNCTIONS:
            load("fork_server.main").serve(*arguments)
        case modes.ONE_JOB:
            load("fork_server.main").run_one(*arguments)
        case _:
            load("wire.legacy").stall_worker(descriptor=mode)


if __name__ == "__main__":
    _main(*sys.argv[1:])
