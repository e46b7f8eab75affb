"""The record of experiments: searches of a large pool, and the space that a long run takes."""

import contextlib
import itertools
import random
from functools import partial

from benchmarks.stage import stage, timed
from tasks_pkg.curves.collector import Curves
from tasks_pkg.store import keys
from tasks_pkg.store.attempts.writer import Outcome, OutputDelta
from tests.support.inside import until

SEARCH, LONGEST = "a search, ms", "longest script of a search, ms"
SIZES = {"10,000 jobs": 10_000, "100,000 jobs": 100_000}
CONDITIONS = {"lr=0.1 and acc>0.9": ["lr=0.1", "acc>0.9"], "lr>0 and acc>0.9": ["lr>0", "acc>0.9"]}
"""A tenth of the jobs pass the first parameter's condition, and all of them pass the second's."""
LONG_RUN = "20 metrics of 100,000 steps"
IN_REDIS, ON_DISK = "in Redis, kB", "on disk, kB"


def complete_jobs(cluster, seeds):
    """Play a worker through a sweep, and return each job's `lr` and `acc`."""
    rates, store = [10**-power for power in range(10)], cluster.store
    batch = cluster.pool.sweep(["python", "train.py"], lr=rates, seed=seeds)
    values = []
    for record in store.records.get_many(store.batches.members(batch.id)):
        writer, curves, acc = store.attempt(record.state.id), Curves({}, None), random.random()
        writer.claim(record.state.id, "id", "worker@host", 20)
        curves.log(0, {"acc": acc, "loss": 1 - acc})
        writer.finish(Outcome("completed", "", "null"), None, OutputDelta(None, 0, curves.take()))
        values.append((record.spec.params["lr"], acc))
    return values


def fill(cluster, count):
    """Return how many jobs each search should find."""
    good_rates = [lr for lr, acc in complete_jobs(cluster, range(count // 10)) if acc > 0.9]
    return dict(zip(CONDITIONS, (good_rates.count(0.1), len(good_rates)), strict=True))


def searches(figures):
    """The two pools take turns, so that a slow minute of the machine falls on both."""
    with contextlib.ExitStack() as stack:
        pools = {}
        for size, count in SIZES.items():
            cluster = stack.enter_context(stage(fsync="no"))
            pools[size] = cluster, fill(cluster, figures.size(count))
            cluster.redis.config_set("slowlog-log-slower-than", 20 if figures.quick else 2000)
            cluster.redis.config_set("slowlog-max-len", 10**6)
            cluster.redis.slowlog_reset()
        for _, name, size in itertools.product(range(9), CONDITIONS, SIZES):
            cluster, expected = pools[size]
            seconds, found = timed(partial(cluster.pool.list_jobs, where=CONDITIONS[name]))
            assert len(found) == expected[name]
            figures.add(SEARCH, f"{name} of {size}", 1000 * seconds)
        for size, (cluster, _) in pools.items():
            durations = [entry["duration"] for entry in cluster.redis.slowlog_get(10**6)]
            figures.add(LONGEST, size, max(durations) / 1000)


def long_run(figures):
    steps = 1000 if figures.quick else 100_000
    with stage(fsync="everysec") as cluster:
        cluster.worker(JOBYARD_FILES=cluster.folder / "files")
        job = cluster.pool.submit(cluster.calls.log_many_metrics, 20, steps)
        job.result()
        until(lambda: not cluster.redis.exists(keys.long_curves()), what="the curves to move")
        assert all(len(job.history(name)) == steps for name in job.metrics)
        total = cluster.pool.usage().total
        figures.add(IN_REDIS, LONG_RUN, total.redis / 1000)
        figures.add(ON_DISK, LONG_RUN, total.disk / 1000)


def measure(figures):
    searches(figures)
    long_run(figures)
