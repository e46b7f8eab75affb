"""200 workers with 10 running jobs each, played through the real store against one Redis."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.stage import stage, timed
from scheduler.monitor import Monitor
from tasks_pkg.curves.collector import Curves
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.settings import Settings
from tasks_pkg.store.attempts.writer import LogText, OutputDelta
from tasks_pkg.store.workers.registry import Lease

SLOTS, LEASE = 10, 600
LINE = b"epoch 12 step 3456 loss 0.123456 acc 0.987654 lr 0.001 and some more words\n"


class PlayedWorker:
    def __init__(self, store, number, queued):
        self.store, name = store, f"worker{number}"
        self.worker = WorkerInfo(name, name, name, number, ("default",), SLOTS, "3.11", node=name)
        self.attempts = []
        for _ in range(SLOTS):
            writer = store.attempt(job := next(queued))
            assert writer.claim(job, name, name, LEASE)
            self.attempts.append((writer, Curves({}, None)))

    def play(self, second, logs):
        """What a real worker sends in one second."""
        leases = [Lease(writer.job, writer.token, True) for writer, _ in self.attempts]
        assert not self.store.workers.heartbeat(self.worker, LEASE, leases).superseded
        if second % 2:
            self.store.nodes.demand(self.worker.node, self.worker.queues)
        for writer, curves in self.attempts if logs else ():
            curves.log(second, {"loss": 0.1, "acc": 0.9})
            writer.append_output(
                OutputDelta(LogText(second * len(LINE), LINE, b""), second, curves.take())
            )


def measure(figures):
    count, seconds = figures.size(200), figures.size(10)
    with stage() as cluster, ThreadPoolExecutor(8) as threads:
        points = list(range(count * SLOTS))
        batch = cluster.pool.options(cache=False).sweep(cluster.calls.same, x=points)
        queued = (job.id for job in batch)
        workers = [PlayedWorker(cluster.store, number, queued) for number in range(count)]
        monitor = Monitor(Settings(monitor_period=1), cluster.store)

        def used():
            info = cluster.redis.info("cpu")
            return info["used_cpu_sys"] + info["used_cpu_user"]

        for who, logs in (("quiet jobs", False), ("a line and two metrics a second each", True)):
            before, rounds = used(), []
            for second in range(seconds):
                began = time.monotonic()
                played = [threads.submit(worker.play, second, logs) for worker in workers]
                for future in played:
                    future.result()
                time.sleep(max(0, began + 1 - time.monotonic()))
                rounds.append(timed(monitor.run_round)[0])
            figures.add("fleet: % of a core for Redis", who, 100 * (used() - before) / seconds)
            figures.add("fleet: a monitor's round, ms", who, 1000 * statistics.median(rounds))
        assert cluster.store.records.count(["running"]) == count * SLOTS
