"""What NVML reports, through its stand-in, and what jobs get as a result."""

import os

import pytest

from tests.support.cluster import jobyard
from tests.support.inside import echo, held, until
from tests.support.stand_ins import pynvml

MIB, GB = 2**20, 10**9
HOST_PID = 2**22 + 1
"""No process here has an id this high."""


def test_a_share_that_the_driver_leaves_no_room_for_is_warned_of(cluster, nvml, capsys):
    cluster.worker(**nvml({"total": 15_360 * MIB, "reserved": 450 * MIB}))
    job = cluster.pool.options(gpu_memory="16GB").submit(echo)
    assert "It needs 16 GB of 1 GPU, which no live worker" in capsys.readouterr().err
    assert "GPU 0 whole (15.4 GB)" in job.why()
    assert cluster.pool.options(gpu_memory="15GB").submit(echo, 1).result() == 1


def test_auto_goes_on_running_on_a_gpu_that_shares_the_hosts_memory(cluster, nvml, new_gate):
    cluster.worker(slots=2, **nvml({"unified": True}))
    first, second = new_gate(), new_gate()
    batch = cluster.pool.options(gpu_memory="auto").sweep(held, gate=[first, second])
    nvml({"unified": True, "processes": {str(first.reached()): 4 * GB}})
    until(lambda: any(use.gpus for use in cluster.pool.list_workers()[0].usage.values()))
    first.open(), second.open()
    assert batch.wait(60)
    assert batch[0].attempts[0].gpu_peak == 4 * GB


@pytest.mark.parametrize(("by_others", "expected"), [(0, 8), (30 * GB, 5)])
def test_shares_fill_a_gpu_whose_processes_have_the_hosts_ids(
    cluster, nvml, gate, by_others, expected
):
    def report(jobs):
        processes = {str(HOST_PID + number): 10 * GB for number in range(jobs)}
        return nvml({"total": 81_559 * MIB, "processes": processes | {str(2**23): by_others}})

    worker = cluster.worker(slots=9, **report(0))
    asking = cluster.pool.options(gpu_memory="10GB")
    for number in range(1, expected + 1):
        asking.submit(held, gate)
        gate.reached(times=number)
        report(number)
    one_too_many = asking.submit(held, gate)
    cluster.await_heartbeats(worker, 2)
    assert one_too_many.status == "queued"


def test_a_share_tells_jax_and_tensorflow_to_grow_on_demand(cluster):
    def variables():
        return os.getenv("XLA_PYTHON_CLIENT_PREALLOCATE"), os.getenv("TF_FORCE_GPU_ALLOW_GROWTH")

    cluster.worker(JOBYARD_GPUS="0:24GB")
    share = cluster.pool.options(gpu_memory="4GB")
    own = share.options(env={"XLA_PYTHON_CLIENT_PREALLOCATE": "true"})
    assert share.submit(variables).result() == ("false", "true")
    assert own.submit(variables).result() == ("true", "true")
    assert cluster.pool.options(gpus=1).submit(variables).result() == (None, None)


def test_a_gpu_is_named_by_its_uuid_beside_one_that_cannot_be_opened(cluster, nvml):
    cluster.worker(**nvml({"error": pynvml.NVML_ERROR_NO_PERMISSION}, {}))
    job = cluster.pool.options(gpus=1).submit(os.getenv, "CUDA_VISIBLE_DEVICES")
    assert job.result() == "GPU-11111111-abcd"
    assert "GPU 0 is left out: error 4." in jobyard("doctor", "gpus").stdout


def test_a_gpu_that_stops_answering_is_named_in_the_log_in_why_and_by_the_doctor(cluster, nvml):
    worker = cluster.worker(**nvml({}, {}))
    assert "The workers have 2 GPUs." in jobyard("doctor", "gpus").stdout
    nvml({"error": pynvml.NVML_ERROR_GPU_IS_LOST}, {})
    until(lambda: cluster.pool.list_workers()[0].gpu_errors)
    waiting = cluster.pool.options(device=0).submit(echo, 1)
    text = f"GPU 0 of {worker.name} does not answer (NVML: error 15)"
    assert text in waiting.why()
    assert text in jobyard("doctor", "gpus", code=1).stdout
    assert worker.log.read_text().count("GPU 0 does not answer") == 1
    other = cluster.pool.options(gpus=1).submit(os.getenv, "CUDA_VISIBLE_DEVICES")
    assert other.result() == "GPU-11111111-abcd"
    nvml({}, {})
    assert waiting.result() == 1
