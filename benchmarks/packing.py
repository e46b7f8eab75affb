"""Mixed jobs on unequal workers, against the lower bound: `python -m benchmarks.packing [SEED]`.

The jobs sleep, and the workers' capacities are declared, so this measures admission alone.
"""

import contextlib
import os
import random
import sys
import time

from tasks_pkg import Point
from tests.support.cluster import Cluster

GPU_GB = 24
WORKERS = [
    {"cpus": 16, "memory": 6, "gpus": 4},
    {"cpus": 8, "memory": 3, "gpus": 2},
    {"cpus": 8, "memory": 2, "gpus": 0},
]
# How often, and what it asks for: CPUs, GB of memory, whole GPUs, GB of a GPU.
KINDS = [
    (3, (1, 0.2, 0, 0)),
    (2, (4, 0.8, 0, 0)),
    (3, (2, 0.5, 1, 0)),
    (3, (1, 0.3, 0, 8)),
    (1, (4, 1, 2, 0)),
]


def lower_bound(jobs):
    """No schedule can beat the longest job, or the busiest resource used without a gap."""
    work = {
        "cpus": sum(seconds * cpus for seconds, (cpus, _, _, _) in jobs),
        "memory": sum(seconds * memory for seconds, (_, memory, _, _) in jobs),
        "gpus": sum(seconds * (gpus + share / GPU_GB) for seconds, (_, _, gpus, share) in jobs),
    }
    busiest = max(total / sum(worker[name] for worker in WORKERS) for name, total in work.items())
    return max(busiest, *(seconds for seconds, _ in jobs))


def rest(seconds):
    time.sleep(seconds)


def measure(cluster, jobs):
    for worker in WORKERS:
        gpus = ",".join(f"{index}:{GPU_GB}GB" for index in range(worker["gpus"])) or "none"
        sizes = {"JOBYARD_CPUS": worker["cpus"], "JOBYARD_MEMORY": f"{worker['memory']}GB"}
        cluster.worker(slots=worker["cpus"], JOBYARD_GPUS=gpus, **sizes)
    points = [
        Point(
            {"seconds": seconds},
            cpus=cpus,
            memory=f"{memory}GB",
            gpus=gpus or None,
            gpu_memory=f"{share}GB" if share else None,
        )
        for seconds, (cpus, memory, gpus, share) in jobs
    ]
    began = time.perf_counter()
    cluster.pool.options(cache=False).submit_batch(rest, points).results()
    return time.perf_counter() - began


if __name__ == "__main__":
    choose = random.Random(sys.argv[1] if sys.argv[1:] else "1")
    weights, needs = zip(*KINDS, strict=True)
    jobs = [(choose.uniform(2, 6), need) for need in choose.choices(needs, weights, k=200)]
    with contextlib.closing(Cluster(lease=20, period=1)) as cluster:
        (cluster.folder / "project").mkdir()
        os.chdir(cluster.folder / "project")
        taken, bound = measure(cluster, jobs), lower_bound(jobs)
    print(f"{len(jobs)} jobs: {taken:.1f} s, against a bound of {bound:.1f} s: {taken / bound:.2f}")
