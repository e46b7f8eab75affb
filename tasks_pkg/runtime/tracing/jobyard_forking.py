"""Turns a Python that is about to run a script into that script's fork server.

Only `sitecustomize` imports this. See `fork_server/script.py`.
"""

import os
import sys

_BOOT = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "boot.py")


def serve(arguments: str) -> list[str]:
    """Return only in a job's process, with the modules that were looked for on its behalf."""
    descriptor, *preloads = arguments.split()
    loaded_at_start = set(sys.modules)
    given = set(map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep)))
    whole_path = sys.path[:]
    sys.path[:] = [path for path in whole_path if path not in given]  # It must run no user code.
    try:
        import runpy

        script = runpy.run_path(_BOOT)["load"]("fork_server.script")
        looked_for: list[str] = script.serve(int(descriptor), preloads, loaded_at_start)
    except BaseException:  # noqa: BLE001 - Python would ignore it, and run the script in the server
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    sys.path[:] = whole_path + [path for path in sys.path if path not in whole_path]
    return looked_for
