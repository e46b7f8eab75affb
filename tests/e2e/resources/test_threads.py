import os
import sys

import numpy  # noqa: F401 - it loads a BLAS
import pytest
import threadpoolctl

from tasks_pkg import current_job
from tests.support.cluster import BIN
from tests.support.inside import until


def blas_threads():
    pools = threadpoolctl.threadpool_info()
    [count] = {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}
    return count


def test_a_stage_resizes_a_blas_that_is_loaded_already_and_then_restores_it(cluster):
    def counts():
        before = blas_threads()
        with current_job().stage("more", cpus=2):
            during = blas_threads()
        return before, during, blas_threads()

    cluster.worker(JOBYARD_CPUS=4)
    # The later jobs are forked from a process that has NumPy preloaded.
    jobs = [cluster.pool.options(cpus=1).submit(counts) for _ in range(3)]
    assert [job.result() for job in jobs] == [(1, 3, 1)] * 3


def test_a_blas_that_is_loaded_in_a_stage_gets_the_jobs_count_afterwards(cluster, project):
    source = """
import threadpoolctl
from tasks_pkg import current_job

with current_job().stage("more", cpus=1):
    import numpy
print(threadpoolctl.threadpool_info()[0]["num_threads"])
"""
    project.write({"train.py": source})
    cluster.worker(JOBYARD_CPUS=4)
    job = cluster.pool.options(cpus=1).run([sys.executable, "train.py"])
    job.result()
    assert job.logs().splitlines()[0] == "1"


@pytest.mark.parametrize("limit", ["affinity", "slurm"])
def test_a_worker_has_a_slot_for_each_cpu_that_it_may_use(cluster, limit):
    command, env = [BIN / "jobyard", "worker"], {}
    if limit == "affinity":
        command = ["taskset", "-c", min(os.sched_getaffinity(0)), *command]
    else:
        env["SLURM_CPUS_ON_NODE"] = 1
    cluster.spawn(command, "limited", **env)
    [worker] = until(cluster.pool.list_workers)
    assert (worker.slots, worker.capacity.cpus) == (1, 1)
