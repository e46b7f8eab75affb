import sys

import pytest

NUMBA = """
import subprocess, sys
from tasks_pkg import current_job

def compile_and_count():
    import numba

    @numba.njit(parallel=True)
    def total(count):
        result = 0
        for number in numba.prange(count):
            result += number
        return result

    assert total(10) == 45
    return numba.get_num_threads()

counts = []
for cpus in map(int, sys.argv[1:]):
    with current_job().stage("part", **({"cpus": cpus} if cpus else {})):
        counts.append(compile_and_count())
print('{"counts": %s}' % counts)
"""


@pytest.mark.parametrize(
    ("stages", "counts"), [([0, 1, 0, 3], [2, 1, 2, 2]), ([2, 1, 0], [2, 1, 2]), ([1, 2], [1, 1])]
)
def test_numba_compiles_in_every_stage_with_as_many_of_its_threads_as_it_can(
    cluster, project, stages, counts
):
    project.write({"train.py": NUMBA})
    cluster.worker(JOBYARD_CPUS=4, NUMBA_NUM_THREADS=2)
    job = cluster.pool.run([sys.executable, "train.py", *stages])
    assert job.result() == {"counts": counts}


def test_pytorch_follows_a_stage(cluster):
    def counts():
        import torch

        from tasks_pkg import current_job

        before = torch.get_num_threads()
        with current_job().stage("more", cpus=1):
            during = torch.get_num_threads()
        return before, during, torch.get_num_threads()

    cluster.worker(JOBYARD_CPUS=4)
    assert cluster.pool.options(cpus=1).submit(counts).result() == (1, 2, 1)


def test_a_stage_does_not_start_numbas_threads(cluster):
    def choose_after_a_stage():
        import multiprocessing

        import numba

        from tasks_pkg import current_job

        with current_job().stage("load", cpus=1):
            pass
        multiprocessing.set_start_method("spawn")
        numba.config.THREADING_LAYER = "workqueue"
        numba.get_num_threads()
        return numba.threading_layer()

    cluster.worker(JOBYARD_CPUS=4)
    assert cluster.pool.submit(choose_after_a_stage).result() == "workqueue"


def test_numba_follows_the_stage_in_which_it_starts_its_threads(cluster, project):
    project.write({"train.py": "import numba" + NUMBA})
    cluster.worker(JOBYARD_CPUS=4, NUMBA_NUM_THREADS=2)
    assert cluster.pool.run([sys.executable, "train.py", 1, 0]).result() == {"counts": [1, 2]}
