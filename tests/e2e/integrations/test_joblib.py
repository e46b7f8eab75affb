import threading

import joblib
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from tasks_pkg import InvalidInput, current_job
from tasks_pkg.integrations.joblib import PoolBackend


def test_a_grid_search_scores_as_it_does_here_and_leaves_no_job(pool):
    def scoring(model, x, y):
        return {"acc": model.score(x, y), "in_job": current_job().id is not None}

    def search():
        grid = GridSearchCV(
            SVC(), {"C": [0.01, 1], "gamma": [0.1, 10]}, scoring=scoring, refit="acc", cv=3
        )
        return grid.fit(*load_iris(return_X_y=True)).cv_results_

    here = search()
    with joblib.parallel_config(backend="jobyard"):
        there = search()
    assert list(there["mean_test_acc"]) == list(here["mean_test_acc"])
    assert (set(here["mean_test_in_job"]), set(there["mean_test_in_job"])) == ({0}, {1})
    assert pool.list_jobs() == []


def test_an_error_is_raised_as_itself_and_ends_the_other_jobs(pool, gate):
    backend = PoolBackend(pool.options(tags="mine"))
    calls = [joblib.delayed(gate.wait)(), joblib.delayed(divmod)(1, 0)]
    with pytest.raises(ZeroDivisionError):
        joblib.Parallel(backend=backend)(calls)
    assert [job.status for job in pool.list_jobs(tag="mine")] == ["failed"]

    late = [*range(20), threading.Lock()]
    with pytest.raises(InvalidInput, match="cannot be pickled"):
        joblib.Parallel(backend=backend, batch_size=1)(joblib.delayed(id)(item) for item in late)


def test_one_calls_error_leaves_another_calls_jobs_alone(pool, gate):
    with joblib.parallel_config(backend=PoolBackend(pool)):
        healthy = joblib.Parallel(return_as="generator")([joblib.delayed(gate.wait)()])
        with pytest.raises(ZeroDivisionError):
            joblib.Parallel()([joblib.delayed(divmod)(1, 0)])
        gate.open()
        assert list(healthy) == [None]
