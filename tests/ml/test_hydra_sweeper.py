"""Hydra's Optuna sweeper, from the virtualenv that `make test-ml` makes for it."""

import subprocess

import pytest
from omegaconf import OmegaConf

from tests.support.cluster import REPOSITORY

TRAIN = """
import hydra

@hydra.main(version_base=None)
def main(cfg):
    return (cfg.x - 1) ** 2

if __name__ == "__main__":
    main()
"""
SWEEP = [
    *(REPOSITORY / ".cache/sweeper/bin/python", "train.py", "-m", "+x=interval(-3,3)"),
    *("hydra/launcher=jobyard", "hydra/sweeper=optuna", "hydra.sweep.dir=out"),
    *("hydra.sweeper.n_trials=5", "hydra.sweeper.n_jobs=2"),
]


@pytest.fixture(autouse=True)
def _script(project):
    project.write({"train.py": TRAIN})


def test_the_sweeper_gets_each_trials_value(pool):
    subprocess.run(SWEEP, check=True)
    jobs = pool.list_jobs()
    best = min(jobs, key=lambda job: job.metric("result").last)
    found = OmegaConf.load("out/optimization_results.yaml")
    assert (len(jobs), len(pool.list_batches())) == (5, 3)
    assert (found.best_params, found.best_value) == (best.params, (best.params["+x"] - 1) ** 2)


def test_it_cannot_detach(pool):
    done = subprocess.run([*SWEEP, "hydra.launcher.detach=true"], capture_output=True, text=True)
    assert (done.returncode, pool.list_jobs()) == (1, [])
    assert "cannot detach" in done.stderr
