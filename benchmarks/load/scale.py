"""The same steps in a pool of 1,000 queued and 1,000 finished jobs, and of 100,000 of each."""

import contextlib
import json
import statistics

from benchmarks.stage import stage, timed
from scheduler.monitor import Monitor
from tasks_pkg.service.views.listing import list_newest
from tasks_pkg.settings import Settings
from tasks_pkg.store.attempts.writer import Outcome
from tasks_pkg.tables.filters import JobFilter

NORMAL_PRIORITY_LIST = b"default\x06\x163"
STEPS = {name: f"{name}, ms" for name in ("claim", "round", "ls", "why")}


class Filled:
    def __init__(self, cluster, size):
        self.cluster, self.pool, self.store = cluster, cluster.pool, cluster.store
        same, worker = cluster.calls.same, cluster.worker()
        self.pool.sweep(same, x=[-1]).results()
        worker.terminate()
        worker.wait()
        self.pool.sweep(same, x=[-1] * size)
        self.last = self.pool.sweep(same, x=list(range(size)))[-1]
        assert self.store.records.count(["completed", "queued"]) == 2 * size + 1
        self.monitor = Monitor(Settings(monitor_period=1e-9), self.store)

    def claim(self):
        job = json.loads(self.cluster.redis.rpop(NORMAL_PRIORITY_LIST))["headers"]["id"]
        writer = self.store.attempt(job)
        seconds, record = timed(lambda: writer.claim(job, "id", "name", 20))
        assert record.state.status == "running"
        writer.finish(Outcome("completed", "", "null"))
        return seconds

    def round(self):
        return timed(self.monitor.run_round)[0]

    def ls(self):
        connection = self.pool._connection
        return timed(lambda: list_newest(connection, JobFilter(), 50, may_fold=False))[0]

    def why(self):
        return timed(self.last.why)[0]


def measure(figures):
    with contextlib.ExitStack() as stack:
        pools = {
            who: Filled(stack.enter_context(stage()), figures.size(size) + 50)
            for who, size in {"1,000": 1000, "100,000": 100_000}.items()
        }
        for step, measure in STEPS.items():
            samples = [[getattr(pool, step)() for pool in pools.values()] for _ in range(50)]
            for who, times in zip(pools, zip(*samples, strict=True), strict=True):
                figures.add(measure, who, 1000 * statistics.median(times))
