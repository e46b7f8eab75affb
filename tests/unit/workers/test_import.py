import os
import subprocess
import sys

IMPORT_EVERYTHING = """
import importlib, os, pkgutil, workers

for module in pkgutil.walk_packages(workers.__path__, "workers."):
    importlib.import_module(module.name)
print(os.environ["CELERY_BROKER_URL"])
"""


def test_importing_the_worker_reads_no_settings_and_removes_no_variable():
    wrong = {"JOBYARD_LEASE": "never", "CELERY_BROKER_URL": "not an address"}
    done = subprocess.run(
        [sys.executable, "-c", IMPORT_EVERYTHING],
        env=os.environ | wrong,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "not an address\n"), done.stderr
