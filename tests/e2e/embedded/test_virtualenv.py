"""The embedded pool rides out the loss of the virtualenv that it was started from."""

import pytest

from tasks_pkg import Pool
from tests.support.cluster import jobyard
from tests.support.environments.virtualenv import Virtualenv
from tests.support.inside import echo, held, until


@pytest.fixture
def virtualenv(embedded, tmp_path):
    made = Virtualenv(tmp_path / "venv")
    made.jobyard("up", "-c", "2")
    return made


def verdict_on_daemon(pool):
    return pool.doctor("daemon")[0].verdict


def test_a_job_that_is_running_when_it_is_deleted_is_recorded(virtualenv, gate):
    def work():
        attempt = held(gate)
        with open("model", "w") as file:
            file.write("weights")
        return attempt

    job = Pool().options(cache=True).submit(work)
    gate.reached()
    virtualenv.delete()
    gate.open()
    assert job.result(60) == 1
    assert job.download("model").read_text() == "weights"


def test_the_doctor_names_one_that_is_deleted(virtualenv):
    pool = Pool()
    virtualenv.delete()
    until(lambda: verdict_on_daemon(pool) == "problem")
    assert f"{virtualenv.folder}, which has been deleted" in jobyard("doctor", code=1).stdout


def test_the_worker_moves_to_a_new_one_once_its_job_has_ended(virtualenv, gate):
    pool = Pool()
    [old] = pool.list_workers()
    running = pool.submit(held, gate)
    gate.reached()
    virtualenv.delete()
    virtualenv.create()
    until(lambda: verdict_on_daemon(pool) == "warning" and pool.list_workers()[0].draining)
    gate.open()
    assert running.result() == 1
    until(lambda: [worker.pid for worker in pool.list_workers()] not in ([], [old.pid]))
    assert pool.submit(echo, 2).result() == 2
    assert verdict_on_daemon(pool) == "ok"
