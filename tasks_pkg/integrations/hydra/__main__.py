"""Runs a Hydra script as one job of a sweep: `python -m THIS_PACKAGE train.py lr=0.1`."""

from tasks_pkg.integrations.hydra.in_job import run_script

if __name__ == "__main__":
    run_script()
