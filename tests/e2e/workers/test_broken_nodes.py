"""A broken node does not fail jobs that another node can run."""

import json
import os
import signal
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest

from tasks_pkg import Cause, JobFailed, current_job
from tests.support.cluster import jobyard
from tests.support.inside import echo, held, until, uses_rare_package
from tests.support.nodes.faults import STAND_INS, fill_disk, worker_on_small_disk


def await_state(cluster, process, state):
    until(lambda: cluster.listing_of(process).state == state, what=f"{process.name} to be {state}")


def attempts_by_worker(jobs):
    return Counter(attempt.worker for job in jobs for attempt in job.attempts)


@pytest.fixture
def equipment(tmp_path):
    """The variables of a worker that has a package and a program which others lack."""
    folder = tmp_path / "equipment"
    folder.mkdir()
    (folder / "rare_package.py").write_text("VALUE = 100")
    (folder / "rare-program").write_text("#!/bin/sh\necho done")
    (folder / "rare-program").chmod(0o755)
    return {"PYTHONPATH": folder, "PATH": f"{folder}:{os.environ['PATH']}"}


def test_a_node_with_a_full_disk_fails_no_job_says_why_and_comes_back(cluster):
    broken = worker_on_small_disk(cluster, JOBYARD_LEASE=10)
    cluster.worker()
    filler = fill_disk(broken)

    batch = cluster.pool.sweep(echo, value=range(60))

    assert batch.results(60) == list(range(60))
    await_state(cluster, broken, "unwell")
    assert attempts_by_worker(batch)[broken.name] <= 1
    for output in jobyard("workers").stdout, jobyard("doctor", code=1).stdout:
        assert f"{broken.name} takes no jobs until it is well again: its disk" in output
    filler.unlink()
    await_state(cluster, broken, "idle")


def test_a_job_waits_for_its_only_node_to_recover(cluster):
    worker = worker_on_small_disk(cluster, JOBYARD_LEASE=10)
    filler = fill_disk(worker)
    job = cluster.pool.submit(echo, 1)
    until(lambda: "No space left on device" in job.why() and "unwell" in job.why())
    filler.unlink()
    assert job.result(30) == 1


def test_a_job_keeps_its_checkpoint_when_someone_else_fills_the_only_disk(cluster, gate):
    def train():
        if not Path("checkpoint").exists():
            Path("checkpoint").write_bytes(b"x" * 500_000)
            current_job().save("checkpoint")
            gate.wait()
            Path("next").write_bytes(b"x" * 500_000)
        return Path("checkpoint").stat().st_size

    worker = worker_on_small_disk(cluster, JOBYARD_LEASE=10)
    job = cluster.pool.submit(train)
    gate.reached()
    filler = fill_disk(worker)
    gate.open()
    until(lambda: job.attempts[0].ended)
    filler.unlink()

    assert job.result(30) == 500_000
    assert (job.attempts[0].cause, job.attempts[0].node_fault) == (Cause.LOST, True)


def test_a_job_that_fills_the_disk_itself_fails_and_leaves_the_node_well(cluster):
    worker = worker_on_small_disk(cluster)
    job = cluster.pool.run("head -c 9000000 /dev/zero > huge")
    job.wait(30)
    assert [attempt.cause for attempt in job.attempts] == [Cause.EXIT_CODE]
    assert "The disk was full" in job.why()
    job.delete()
    assert cluster.pool.submit(echo, 1).result(30) == 1
    await_state(cluster, worker, "idle")


def test_the_rest_of_a_batch_avoids_a_node_that_lacks_a_package(cluster, equipment):
    bare, equipped = cluster.worker(), cluster.worker(**equipment)
    cluster.freeze_idle(equipped)
    batch = cluster.pool.sweep(uses_rare_package, number=range(20))
    until(lambda: f"It avoids {bare.name}: it lacks the module rare_package" in batch[-1].why())
    assert "it lacks the module rare_package" in jobyard("doctor", code=1).stdout
    assert cluster.pool.submit(echo, 1).result(30) == 1  # The node still takes other jobs.
    equipped.send_signal(signal.SIGCONT)

    assert batch.results(60) == list(range(100, 120))
    assert attempts_by_worker(batch) == {bare.name: 1, equipped.name: 20}


def test_a_job_goes_to_the_node_that_has_whatever_another_lacks(cluster, equipment):
    equipped = cluster.worker(**equipment)
    bare = cluster.worker()
    cluster.freeze_idle(equipped)
    pool = cluster.pool.options(retries=0)
    jobs = [
        pool.submit(uses_rare_package),
        pool.run(["rare-program"]),
        pool.run("rare-program | cat; rare-program"),
        pool.run("python -c 'import rare_package'"),
        pool.run("python -m rare_package"),
        pool.run([sys.executable, "-c", "import subprocess; subprocess.run(['rare-program'])"]),
    ]
    until(lambda: attempts_by_worker(jobs)[bare.name] == len(jobs))
    equipped.send_signal(signal.SIGCONT)

    for job in jobs:
        job.result(60)
        assert [attempt.node_fault for attempt in job.attempts] == [True, False]


def test_a_job_that_no_node_can_run_fails_with_the_cause_after_one_try_on_each(cluster):
    workers = [cluster.worker(), cluster.worker()]
    job = cluster.pool.submit(uses_rare_package)
    with pytest.raises(JobFailed, match="Install 'rare_package'") as raised:
        job.result(30)
    assert isinstance(raised.value.__cause__, ModuleNotFoundError)
    assert attempts_by_worker([job]) == {worker.name: 1 for worker in workers}
    assert all(worker.takes_jobs for worker in cluster.pool.list_workers())


def test_a_batch_that_no_node_can_run_is_not_tried_everywhere_job_by_job(cluster):
    cluster.worker(), cluster.worker()
    batch = cluster.pool.sweep(uses_rare_package, number=range(20))
    assert batch.wait(60, progress=False)
    assert batch.counts()["failed"] == 20
    assert attempts_by_worker(batch).total() <= 22


def test_a_job_fails_with_the_cause_once_the_last_node_left_to_try_is_drained(cluster, gate):
    other = cluster.worker()
    cluster.pool.submit(held, gate)
    gate.reached()
    cluster.worker()
    job = cluster.pool.submit(uses_rare_package)
    until(lambda: "It avoids" in job.why())

    jobyard("drain", other.name)

    with pytest.raises(JobFailed, match="No module named 'rare_package'"):
        job.result(30)


def test_a_jobs_own_error_is_not_tried_on_another_node(cluster):
    cluster.worker(), cluster.worker()
    job = cluster.pool.run("cat missing.txt")
    job.wait(30)
    assert [attempt.cause for attempt in job.attempts] == [Cause.EXIT_CODE]


def test_a_node_whose_file_store_fails_leaves_the_jobs_to_one_whose_store_works(cluster, tmp_path):
    (tmp_path / "mount").write_text("not a folder")
    well = cluster.worker(JOBYARD_FILES=tmp_path / "files")
    broken = cluster.worker(JOBYARD_FILES=tmp_path / "mount" / "files", JOBYARD_LEASE=10)
    await_state(cluster, broken, "unwell")
    assert "its file store fails" in cluster.listing_of(broken).problem
    batch = cluster.pool.sweep(echo, value=range(4))
    assert batch.results(60) == list(range(4))
    assert attempts_by_worker(batch) == {well.name: 4}
    (tmp_path / "mount").unlink()
    await_state(cluster, broken, "idle")


def test_a_node_whose_gpu_driver_fails_takes_no_jobs_until_it_works(cluster, tmp_path):
    state = tmp_path / "nvml.json"

    def set_gpu(**fields):
        state.with_suffix(".new").write_text(json.dumps({"gpus": [{"total": 10**10, **fields}]}))
        state.with_suffix(".new").replace(state)

    set_gpu()
    worker = cluster.worker(PYTHONPATH=STAND_INS, FAKE_NVML=state, JOBYARD_LEASE=10)
    set_gpu(error=15)
    await_state(cluster, worker, "unwell")
    job = cluster.pool.options(gpus=1).submit(echo, 1)
    assert "none of its GPUs answers" in job.why()
    set_gpu()
    assert job.result(30) == 1


def test_a_node_whose_python_is_broken_takes_no_jobs_until_it_works(cluster, tmp_path):
    folder = tmp_path / "site"
    folder.mkdir()
    worker = cluster.worker(PYTHONPATH=folder, JOBYARD_LEASE=10)
    (folder / "sitecustomize.py").write_text("import os; os._exit(1)")
    job = cluster.pool.run("true")
    await_state(cluster, worker, "unwell")
    until(lambda: "its Python does not start" in job.why())
    (folder / "sitecustomize.py").unlink()
    job.result(30)


def test_a_job_whose_fork_server_is_killed_runs_again(cluster, gate):
    cluster.worker()
    job = cluster.pool.submit(held, gate)
    psutil.Process(gate.reached()).parent().kill()
    gate.reached(times=2)
    gate.open()
    assert job.result(30) == 2
    assert job.attempts[0].cause is Cause.LOST


@pytest.mark.parametrize("key_comes_first", [True, False])
def test_a_foreign_key_with_one_queues_name_leaves_a_worker_its_others(cluster, key_comes_first):
    if key_comes_first:
        cluster.redis.set("taken", "someone else's")
    cluster.worker("taken,default")
    cluster.redis.set("taken", "someone else's")

    for _ in range(2):  # The first may come through a read that began before the key was there.
        assert cluster.pool.submit(echo, 1).result(30) == 1
    assert "another program's key" in jobyard("doctor", "queues", code=1).stdout

    cluster.redis.delete("taken")
    assert cluster.pool.options(queue="taken", priority="high").submit(echo, 2).result(30) == 2
