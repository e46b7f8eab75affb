"""The decisions about a node's resources that need no store."""

import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.model.resources import Capacity, Gpu, Grant, Reservation, ResourceRequest
from tasks_pkg.model.values.units import GB
from workers.resources.allocation import GrantVariables
from workers.resources.stage_requests import stage_request

NODE = Capacity(cpus=4, memory=16 * GB, gpus=(Gpu("0", 24 * GB), Gpu("1", 24 * GB)))


def stage(asked, *, grant=None, pinned=(), **growth):
    reservation = Reservation("job", "worker", grant or Grant(), pinned=pinned)
    return stage_request(asked, reservation, NODE, **growth)


def test_a_stage_asks_with_the_options_of_a_job():
    assert stage({"cpus": 2, "memory": "1GB"}) == ResourceRequest(cpus=2, memory=GB)


@pytest.mark.parametrize(
    ("asked", "words"),
    [({"queue": "gpu"}, "cannot ask for queue"), ({"memory": "auto"}, "Give a size")],
)
def test_a_stage_cannot_ask_for_everything_that_a_job_can(asked, words):
    with pytest.raises(InvalidInput, match=words):
        stage(asked)


def test_a_stage_must_fit_the_node_beside_its_jobs_own_grant():
    with pytest.raises(InvalidInput, match="can never give it"):
        stage({"cpus": 2}, grant=Grant(cpus=3))


def test_a_job_that_holds_a_gpu_cannot_wait_for_another():
    with pytest.raises(InvalidInput, match="holds a GPU already"):
        stage({"gpus": 1}, grant=Grant(gpus={"0": 0}))


def test_a_later_stage_gets_the_gpu_of_the_first():
    assert stage({"gpus": 1}, pinned=("1",)).device == "1"


def test_a_later_stage_cannot_have_more_gpus_than_the_first():
    with pytest.raises(InvalidInput, match="only GPU 1"):
        stage({"gpus": 2}, pinned=("1",))


def test_memory_that_the_job_gained_by_running_out_covers_its_stages():
    assert stage({"memory": "3GB"}, memory_growth=2 * GB).memory == GB


def test_a_stages_share_of_a_gpu_grows_after_the_job_ran_out():
    assert stage({"gpu_memory": "4GB"}, gpu_boost=2).gpu_memory == 8 * GB


def test_a_job_may_override_its_thread_counts_but_not_its_gpus():
    variables = GrantVariables.of(Grant(cpus=2, gpus={"1": 0}), ",".join)
    assert variables.defaults["OMP_NUM_THREADS"] == "2"
    assert variables.gpus["CUDA_VISIBLE_DEVICES"] == "1"
    assert not variables.defaults.keys() & variables.gpus.keys()
