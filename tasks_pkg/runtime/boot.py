"""Starts a fork server under any interpreter: `python -P boot.py FD [MODULE]...`.

In a container, `python -P boot.py --job FOLDER` runs one function instead.

It loads the worker's own copy of `tasks_pkg` by path. So both ends speak one protocol, whatever
that interpreter has installed, and the worker's other packages stay out of its reach.
"""

import importlib.util
import os
import sys

if __name__ == "__main__":
    home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    spec = importlib.util.spec_from_file_location("tasks_pkg", os.path.join(home, "__init__.py"))
    assert spec is not None
    assert spec.loader is not None
    sys.modules["tasks_pkg"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    importlib.import_module("tasks_pkg.runtime.tracing.jobyard_packages").add_runtime()
    server = importlib.import_module("tasks_pkg.runtime.fork_server.server")
    server.run_from_arguments(sys.argv[1:])
    os._exit(0)
