"""Starts a fork server under any interpreter: `python -P boot.py FD [MODULE]...`.

It loads the worker's own copy of `tasks_pkg` by path. So both ends speak one protocol, whatever
that interpreter has installed, and none of the worker's other packages becomes importable.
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
    server = importlib.import_module("tasks_pkg.runtime.fork_server.server")
    server.main(int(sys.argv[1]), sys.argv[2:])
    os._exit(0)
