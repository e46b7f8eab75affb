import os
import sys

import numpy  # noqa: F401 - it loads a BLAS
import pytest
import threadpoolctl

from tasks_pkg import current_job
from tests.support.cluster import BIN
from tests.support.inside import ended, held, until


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


def threads_of_held(pool, gate, count, running):
    """Submit jobs together, and return the threads of those that start before any has ended."""
    line = f'echo "${{OMP_NUM_THREADS:-all}}" >> {gate.folder}/started; {gate.until_open}'
    batch = pool.sweep(["sh", "-c", line, "sh"], n=list(range(count)))
    gate.reached(times=running)
    seen = gate.marks("started")
    gate.open()
    batch.wait()
    return seen


def test_jobs_that_ask_for_no_cpus_share_the_cores_from_the_first_on(cluster, new_gate):
    cluster.worker(slots=4, JOBYARD_CPUS=12, JOBYARD_GPUS="0:8GB,1:8GB")
    pool = cluster.pool
    assert threads_of_held(pool, new_gate(), 1, running=1) == ["all"]
    assert threads_of_held(pool, new_gate(), 3, running=3) == ["4"] * 3
    assert threads_of_held(pool, new_gate(), 9, running=4) == ["3"] * 4
    assert threads_of_held(pool.options(max_parallel=2), new_gate(), 5, running=2) == ["6"] * 2
    assert threads_of_held(pool.options(gpus=1), new_gate(), 5, running=2) == ["6"] * 2


@pytest.mark.parametrize("whose", ["nobody's", "the job's", "the worker's", "the script's"])
def test_a_users_own_count_of_threads_beats_the_share(cluster, project, gate, whose):
    two = {"OMP_NUM_THREADS": "2"}
    setting = f"import os; os.environ.update({two})\n" if whose == "the script's" else ""
    show = "import numpy, threadpoolctl; print(threadpoolctl.threadpool_info()[0]['num_threads'])"
    project.write({"train.py": setting + show})
    cluster.worker(slots=2, JOBYARD_CPUS=2, **(two if whose == "the worker's" else {}))
    cluster.pool.submit(held, gate)
    gate.reached()
    pool = cluster.pool.options(env=two if whose == "the job's" else {})
    expected = 1 if whose == "nobody's" else min(2, len(os.sched_getaffinity(0)))
    assert ended(pool.run(["python", "train.py"])).logs() == f"{expected}\n"


def test_the_workers_of_joblib_and_the_ranks_of_torchrun_divide_the_share(cluster, project, gate):
    source = """
import joblib, os
print(*joblib.Parallel(2)([joblib.delayed(os.getenv)("OMP_NUM_THREADS")]))
os.system("LOCAL_WORLD_SIZE=3 python -c \\"import os; print(os.environ['OMP_NUM_THREADS'])\\"")
"""
    project.write({"train.py": source})
    cluster.worker(slots=2, JOBYARD_CPUS=12)
    cluster.pool.submit(held, gate)
    gate.reached()
    for_joblib = max(1, min(6, len(os.sched_getaffinity(0))) // 2)
    assert ended(cluster.pool.run(["python", "train.py"])).logs().split() == [str(for_joblib), "2"]
    own = cluster.pool.options(env={"OMP_NUM_THREADS": "6"})
    assert ended(own.run(["python", "train.py"])).logs().split() == ["6", "6"]


def test_no_job_of_a_sweep_with_requests_seems_alone_as_its_neighbour_is_replaced(cluster):
    cluster.worker(slots=2, JOBYARD_CPUS=4)
    command = ["sh", "-c", 'echo "${OMP_NUM_THREADS:-all}"', "sh"]
    batch = cluster.pool.options(memory="50MB").sweep(command, n=list(range(40)))
    batch.wait()
    assert {job.logs() for job in list(batch)[:-2]} == {"2\n"}
