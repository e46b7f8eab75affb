"""The job's side uses a few of CPython's private names, and must work on a Python without them."""

import os
import subprocess
import sys

import pytest

from tasks_pkg.runtime.tracing import jobyard_tracer as tracer

EXIT = """
import atexit, gc, os, sys, threading
from tasks_pkg.runtime.fork_server.fast_exit import exit_process

def print_after_main_thread():
    threading.main_thread().join()
    print("thread")

gc.freeze()
atexit.register(print, "atexit")
threading.Thread(target=print_after_main_thread).start()
module, _, name = sys.argv[1].partition(".")
hidden = vars(sys.modules[module]).pop(name) if name else None
try:
    exit_process(3, [], marker=[])
except SystemExit:
    # The interpreter's own exit goes on to look this name up.
    setattr(sys.modules[module], name, hidden)
    print("full exit")
    raise
"""

TRACE = """
import sys
from tasks_pkg.runtime.tracing.jobyard_tracer import Tracer

del sys.modules["_frozen_importlib_external"]
Tracer().start()
sys.path.insert(0, sys.argv[1])
import helper
"""


def python(source, *args, **env):
    command = [sys.executable, "-P", "-c", source, *map(str, args)]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


def test_the_fast_exit_waits_for_threads_and_calls_atexit_functions():
    done = python(EXIT, "")
    assert (done.returncode, done.stdout.splitlines()) == (3, ["thread", "atexit"]), done.stderr


@pytest.mark.parametrize("missing", ["threading._shutdown", "atexit._run_exitfuncs"])
def test_without_a_private_name_the_job_ends_in_the_ordinary_way(missing):
    done = python(EXIT, missing)
    expected = ["full exit", "thread", "atexit"]
    assert (done.returncode, done.stdout.splitlines()) == (3, expected), done.stderr


def test_without_the_import_internals_a_searched_folder_counts_as_read(project, tmp_path):
    project.write({"helper.py": ""})
    trace = tmp_path / "trace"
    variables = {
        tracer.ROOT_VARIABLE: str(project.root),
        tracer.LIVE_VARIABLE: "/nowhere",
        tracer.TRACE_VARIABLE: str(trace),
    }

    done = python(TRACE, project.root, **variables)

    assert done.returncode == 0, done.stderr
    notes = trace.read_text().split("\0")
    assert f"{tracer.OPENED}{project.root}" in notes
    assert f"{tracer.OPENED}{project.root}/helper.py" in notes
