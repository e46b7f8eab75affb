"""What fair turns cost: a claim, and a whole job on a real worker, at 1 and at 50 owners."""

import contextlib
import io
import statistics

from benchmarks.stage import SLOTS, stage, timed
from tests.support.inside import until
from tests.support.store.played import PlayedPool
from tests.support.store.played_worker import PlayedWorker

CLAIM = "a claim in turn, ms"
JOBS = {None: "ms for each no-op command", 0.5: "ms for each no-op command that asks for CPUs"}
OWNERS = {1: "1 owner", 50: "50 owners"}
SIZES = {1000: "1,000 queued", 100_000: "100,000 queued"}
_SAMPLES = 200


def case(owners, size):
    return f"{OWNERS[owners]}, {SIZES[size]}"


class Queued:
    """A pool whose owners have equal numbers of queued jobs."""

    def __init__(self, cluster, owners, size):
        self.played = played = PlayedPool(cluster.store, cluster.redis)
        job = played.new_job()
        for owner in range(owners):
            cluster.store.jobs.submit([job] * (size // owners + _SAMPLES // owners + 1), str(owner))
        self.worker = PlayedWorker(played)
        [self.running] = self.worker.fill()

    def claim(self):
        self.played.finish(self.worker.writers.pop(self.running))
        self.worker.offer()
        seconds, writer = timed(self.worker.claim, self.played.pop_ticket())
        self.running = writer.job
        return seconds


def measure_claims(figures):
    with contextlib.ExitStack() as stack:
        pools = {
            case(owners, size): Queued(stack.enter_context(stage()), owners, figures.size(size))
            for owners in OWNERS
            for size in SIZES
        }
        samples = [[pool.claim() for pool in pools.values()] for _ in range(figures.size(_SAMPLES))]
        for who, times in zip(pools, zip(*samples, strict=True), strict=True):
            figures.add(CLAIM, who, 1000 * statistics.median(times))


def ms_for_each_job(owners, count, cpus):
    """Queue the jobs first, and count from the first one's start to the last one's end."""
    with stage() as cluster:
        for owner in range(owners):
            pool = cluster.pool_of(str(owner)).options(cache=False, cpus=cpus, flags=False)
            with contextlib.redirect_stderr(io.StringIO()):  # It warns that there is no worker.
                pool.sweep(["true"], x=list(range(count // owners)))
        cluster.monitor()
        cluster.worker(slots=SLOTS)
        until(lambda: not cluster.store.records.count(["queued", "running"]), 600)
        attempts = [record.state.attempts[-1] for record in cluster.store.records.all()]
        assert {attempt.cause for attempt in attempts} == {"completed"}
        seconds = max(attempt.ended for attempt in attempts) - min(
            attempt.started for attempt in attempts
        )
        return 1000 * seconds / len(attempts)


def measure(figures):
    measure_claims(figures)
    for _ in figures.turns():
        for cpus, name in JOBS.items():
            for owners, who in OWNERS.items():
                count = owners if figures.quick else 1000
                figures.add(name, who, ms_for_each_job(owners, count, cpus))
