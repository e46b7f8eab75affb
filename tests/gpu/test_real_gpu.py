"""Jobs on a real NVIDIA GPU. They need one idle card, and PyTorch, JAX and CuPy built for it."""

import os

import pytest

from tasks_pkg import Cause, current_job
from tests.support.cluster import jobyard
from tests.support.inside import until

GB = 10**9


@pytest.fixture
def memory(cluster):
    """The usable memory of the card, on which a worker is ready."""
    cluster.monitor()
    cluster.worker(slots=4)
    [gpu] = cluster.pool.list_workers()[0].capacity.gpus
    return gpu.usable


def holds(size, gate=None):
    import torch

    tensor = torch.ones(size, dtype=torch.uint8, device="cuda")
    if gate:
        gate.wait()
    return int(tensor[-1])


def gpu_use(cluster):
    return [use for use in cluster.pool.list_workers()[0].usage.values() if use.gpus]


def test_doctor_finds_nothing_wrong(memory):
    assert jobyard("doctor", "gpus").stdout.startswith("ok")


def test_a_job_that_asks_for_no_gpu_sees_none(cluster, memory):
    def count():
        import torch

        return torch.cuda.device_count()

    assert cluster.pool.submit(count).result() == 0


def test_two_jobs_share_the_card_and_a_whole_card_job_waits_for_them(cluster, memory, gate):
    share = memory * 2 // 5
    size = share - GB
    asking = cluster.pool.options(gpu_memory=share)
    sharing = [asking.submit(holds, size, gate) for _ in range(2)]
    gate.reached(times=2)
    until(lambda: len(gpu_use(cluster)) == 2)
    whole = cluster.pool.options(gpus=1).submit(holds, memory - GB)
    until(lambda: "GPU" in whole.why())
    assert whole.status == "queued"
    gate.open()
    assert [job.result() for job in [*sharing, whole]] == [1, 1, 1]
    for [attempt] in [job.attempts for job in sharing]:
        assert size < attempt.gpu_peak < size + GB
        assert attempt.ended <= whole.attempts[0].started


def test_the_largest_share_can_really_be_allocated(cluster, memory):
    assert cluster.pool.options(gpu_memory=memory).submit(holds, memory - GB).result() == 1


def test_a_stage_waits_for_the_card_and_gives_it_back(cluster, memory, new_gate):
    def staged(size, inside, afterwards):
        import torch

        with current_job().stage("train", gpu_memory=size + GB) as device:
            total = int(torch.ones(size, dtype=torch.uint8, device=device)[-1])
            inside.wait()
        afterwards.wait()
        return total

    first, second, afterwards = new_gate(), new_gate(), new_gate()
    size = memory * 2 // 3
    jobs = [cluster.pool.submit(staged, size, first, afterwards)]
    first.reached()
    jobs.append(cluster.pool.submit(staged, size, second, afterwards))
    until(lambda: "GPU" in jobs[1].why())
    first.open()
    second.reached()
    assert jobs[0].status == "running"
    second.open(), afterwards.open()
    assert [(job.result(), len(job.attempts)) for job in jobs] == [(1, 1), (1, 1)]


def test_a_job_that_runs_out_waits_for_twice_its_share(cluster, memory, gate):
    half = memory // 2
    neighbor = cluster.pool.options(gpu_memory=half).submit(holds, half - GB, gate)
    gate.reached()
    job = cluster.pool.options(gpu_memory=memory // 3).submit(holds, memory * 3 // 5)
    until(lambda: job.attempts and job.status == "queued")
    gate.open()
    assert (job.result(), neighbor.result()) == (1, 1)
    assert [attempt.cause for attempt in job.attempts] == [Cause.OUT_OF_MEMORY, Cause.COMPLETED]
    assert "CUDA out of memory" in job.attempts[0].detail


@pytest.mark.parametrize(
    "source",
    [
        "import torch; torch.empty(10**12, device='cuda')",
        "import jax; jax.numpy.ones(10**11).block_until_ready()",
        "import cupy; cupy.empty(10**12)",
    ],
)
def test_each_librarys_error_counts_as_a_lack_of_gpu_memory(cluster, memory, source):
    job = cluster.pool.options(gpu_memory="4GB").run(["python", "-c", source])
    until(lambda: job.attempts and job.attempts[0].ended)
    assert job.attempts[0].cause == Cause.OUT_OF_MEMORY
    assert job.attempts[0].detail.startswith("It ran out of GPU memory.")


def test_jax_stays_within_a_share(cluster, memory, gate):
    def uses_jax(gate):
        import jax

        array = jax.numpy.ones(1000).block_until_ready()
        gate.wait()
        return array.device.platform, os.environ["CUDA_VISIBLE_DEVICES"]

    job = cluster.pool.options(gpu_memory="4GB").submit(uses_jax, gate)
    gate.reached()
    until(lambda: gpu_use(cluster))
    gate.open()
    assert job.result() == ("gpu", "0")
    assert job.attempts[0].gpu_peak < 4 * GB
