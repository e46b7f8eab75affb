"""What a pool costs when idle, what floods cost a supervisor, and how long a recovery takes."""

import os
import time

import psutil

from benchmarks.stage import SLOTS, once_running, stage, timed


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure(figures):
    with stage() as cluster:
        monitor = cluster.monitor()
        worker = cluster.worker(slots=SLOTS, JOBYARD_FILES=cluster.folder / "files")
        cluster.pool.sweep(cluster.calls.same, x=list(range(20))).results()
        idle(figures, {"server": cluster.server, "worker": worker, "monitor": monitor})
        floods(figures, cluster, psutil.Process(worker.pid))
        if not figures.quick:
            recovery(figures, cluster, worker)


def idle(figures, services):
    tops = {name: psutil.Process(service.pid) for name, service in services.items()}
    trees = {name: [top, *top.children(recursive=True)] for name, top in tops.items()}
    before, seconds = {name: cpu_seconds(tree) for name, tree in trees.items()}, figures.size(20)
    time.sleep(seconds)
    for name, tree in trees.items():
        figures.add("idle: % of a core", name, 100 * (cpu_seconds(tree) - before[name]) / seconds)
        figures.add("idle: MB", name, sum(process.memory_full_info().pss for process in tree) / 1e6)


def floods(figures, cluster, worker):
    megabytes, values = figures.size(500), figures.size(200_000)
    for who, function, amount, last in [
        (f"{megabytes} MB of output", cluster.calls.flood, megabytes, None),
        (f"{values:,} metric values", cluster.calls.log_much, values, values - 1),
    ]:
        cpu, memory = cpu_seconds([worker]), worker.memory_info().rss
        began, job, peak = time.perf_counter(), cluster.pool.submit(function, amount), memory
        while not job.wait(0.1):
            peak = max(peak, worker.memory_info().rss)
        assert (job.result(), job.iterations) == (None, last)
        figures.add("flood: seconds", who, time.perf_counter() - began)
        figures.add("flood: the worker's CPU seconds", who, cpu_seconds([worker]) - cpu)
        figures.add("flood: the worker's growth, MB", who, (peak - memory) / 1e6)


def recovery(figures, cluster, worker):
    os.mkfifo(pipe := cluster.folder / "pipe")
    job = cluster.pool.submit(cluster.calls.wait_to_be_stopped, str(pipe))
    with once_running(pipe) as await_death:
        cluster.worker()
        worker.kill()
        killed = time.perf_counter()
        dead, _ = timed(await_death)
    figures.add("after a worker's death, ms", "its job is dead", 1000 * dead)
    with once_running(pipe):
        again = time.perf_counter() - killed
    figures.add("after a worker's death, s", "the next attempt runs", again)
    job.stop().wait()
