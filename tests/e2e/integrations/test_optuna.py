import itertools
import re
import shutil
import subprocess
import sys

import optuna
import pytest
from optuna.distributions import IntDistribution

from tasks_pkg import NotFound, current_job
from tasks_pkg.integrations.optuna import optimize
from tests.support.cluster import REPOSITORY


def study_of(values, **settings):
    study = optuna.create_study(**settings)
    for x in values:
        study.enqueue_trial({"x": x})
    return study


def states(study):
    return [trial.state.name for trial in study.trials]


def test_live_metrics_prune_a_trial_and_stop_its_job_while_a_failure_ends_only_its_own(pool, gate):
    def train(x, fixed):
        current_job().log(step=0, loss=x * fixed)
        gate.wait() if x == 9 else current_job().log(step=1, loss=1 / x)

    study = study_of([2, 9, 0, 4], pruner=optuna.pruners.ThresholdPruner(upper=5))
    jobs = optimize(
        study,
        train,
        {"x": IntDistribution(0, 9), "fixed": 1},
        4,
        metric="loss",
        parallel=1,
        pool=pool,
    )
    assert states(study) == ["COMPLETE", "PRUNED", "FAIL", "COMPLETE"]
    assert [job.status for job in jobs] == ["completed", "stopped", "failed", "completed"]
    assert (study.best_value, study.best_trial.user_attrs["job"]) == (0.25, jobs[3].id)
    assert study.trials[0].intermediate_values == {0: 2, 1: 0.5}
    spans = [job.attempts[0] for job in jobs]
    assert all(one.ended <= other.started for one, other in itertools.pairwise(spans))


def test_a_command_serves_two_objectives_in_a_space_that_a_function_draws(pool):
    study = study_of([1, 2], directions=["minimize", "maximize"])
    line = """echo '{"a": '{x}', "b": 7}'"""
    optimize(
        study,
        line,
        lambda trial: {"x": trial.suggest_int("x", 0, 9)},
        2,
        metric=["a", "b"],
        pool=pool,
    )
    assert [trial.values for trial in study.trials] == [[1, 7], [2, 7]]


def test_a_mistyped_metric_ends_the_study_and_its_other_jobs(pool, gate):
    study = study_of([0, 1])
    with pytest.raises(NotFound, match="Did you mean 'acc'"):
        optimize(
            study,
            lambda x: gate.wait() if x else {"acc": 1},
            {"x": IntDistribution(0, 1)},
            9,
            metric="ac",
            pool=pool,
        )
    assert states(study) == ["FAIL", "FAIL"]
    assert all(job.wait(30) for job in pool.list_jobs())


@pytest.mark.long
def test_the_example_saves_epochs(shared):
    shutil.copytree(REPOSITORY / "examples", ".", dirs_exist_ok=True)
    printed = subprocess.check_output([sys.executable, "tuning.py"], text=True)
    assert "best accuracy is 0.9" in printed
    assert int(re.search(r"(\d+) of 1500 epochs saved", printed)[1]) > 0


def test_a_sampler_that_runs_out_of_points_ends_the_study(pool):
    study = optuna.create_study(sampler=optuna.samplers.GridSampler({"x": [1, 2]}))
    jobs = optimize(study, lambda x: x, {"x": IntDistribution(1, 2)}, 9, parallel=1, pool=pool)
    assert sorted(job.result() for job in jobs) == [1, 2]


def test_a_function_can_prune_itself(pool):
    def give_up(x):
        raise optuna.TrialPruned

    optimize(study := study_of([]), give_up, {"x": IntDistribution(1, 2)}, 1, pool=pool)
    assert states(study) == ["PRUNED"]
