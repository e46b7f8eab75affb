"""Lightning finds our callback once, whether or not a job's Python has Jobyard installed."""

import os
import subprocess
import sys
import venv

import pytest

from tasks_pkg.runtime.tracing import jobyard_loggers

LIST = """
import lightning, importlib.metadata as metadata
for package in ("lightning.pytorch", "pytorch_lightning"):
    print(*(point.value for point in metadata.entry_points(group=f"{package}.callbacks_factory")))
"""


@pytest.mark.parametrize("is_installed", [True, False])
def test_the_entry_points_are_there(project, is_installed):
    project.write({"lightning.py": ""})
    venv.create("bare")
    env = os.environ | {
        "PYTHONPATH": os.path.dirname(jobyard_loggers.__file__),
        jobyard_loggers.NOTES_VARIABLE: "notes",
    }
    python = sys.executable if is_installed else "bare/bin/python"
    assert subprocess.check_output([python, "-c", LIST], env=env, text=True).splitlines() == [
        "tasks_pkg.integrations.lightning:callbacks_for_lightning",
        "tasks_pkg.integrations.lightning:callbacks_for_pytorch_lightning",
    ]
