"""The embedded pool rides out the loss of the virtualenv that it was started from."""

import pytest

from tasks_pkg import Pool
from tests.support.inside import held
from tests.support.virtualenv import Virtualenv


@pytest.fixture
def virtualenv(embedded, tmp_path):
    made = Virtualenv(tmp_path / "venv")
    made.jobyard("up", "-c", "2")
    return made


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
