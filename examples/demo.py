"""Sweeps over digits on a pool of its own, which it removes afterwards: `demo.py REPORT.html`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tasks_pkg import Pool
from tasks_pkg.local.server.program import find_server

EXAMPLES = Path(__file__).resolve().parent


def jobyard(*args):
    subprocess.run([sys.executable, "-m", "tasks_pkg", *args], check=True)


def sweep(rates):
    curves = {"step": r"epoch (\d+)", "loss": r"loss (\S+)", "acc": r"acc (\S+)"}
    pool = Pool().options(name="digits", metrics=curves)
    runs = pool.sweep(["python", "train.py"], lr=rates, alpha=[1e-4, 1.0])
    runs.wait(max="acc")
    jobyard("table", "digits", "--sort", "acc")
    return runs


def demonstrate(report):
    sweep([0.0003, 0.03])
    print("\nWith one more learning rate, only the new points run.\n", flush=True)
    runs = sweep([0.0003, 0.003, 0.03])
    best = runs.best(max="acc")
    size = best.download("model.joblib").stat().st_size
    print(f"\nBest: {best.params}, accuracy {best.result()['acc']}; its model has {size:,} bytes.")
    print(f"Report: {runs.report(report)}")


def main(report):
    # The server is kept with the checkout, so that only the first run fetches it.
    server = find_server(EXAMPLES.parent / ".cache" / "server", print)
    os.environ["PATH"] = f"{server.parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(prefix="jobyard-demo-") as folder:
        for name in [name for name in os.environ if name.startswith("JOBYARD_")]:
            del os.environ[name]
        os.environ["JOBYARD_HOME"] = f"{folder}/home"
        os.chdir(shutil.copytree(EXAMPLES / "digits", f"{folder}/digits"))
        try:
            demonstrate(report)
        finally:
            jobyard("down", "--now")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
