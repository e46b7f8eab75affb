"""Jobyard beside RQ, plain Celery and Ray. They take turns, each on a fresh server."""

import contextlib
import itertools
import os
import statistics
import subprocess
import sys
from functools import partial

from benchmarks.comparisons import systems
from benchmarks.stage import SLOTS, median_ms, once_running, stage, timed
from tests.support.cluster import BIN

JOBS, ROUND_TRIP, SKLEARN = (
    "no-op jobs a second",
    "idle round trip, ms",
    "scikit-learn jobs a second",
)
SUBMITTED, HITS = "jobs submitted a second", "cache hits a second"
SHARDS, MAPPED = "shards a second", "calls a second in a map"
STOP, LARGE = "from stop to a dead process, ms", "round trip with 2,000 files, ms"
MEMORY, COMMAND = "bytes of Redis for a finished job", "a process, ms"


def measure(figures, names):
    """All have the embedded pool's `appendfsync always`, and then some Redis's own default."""
    plans = [(name, name, None, STEPS[name]) for name in names]
    if not figures.quick:
        plans += [(name, f"{name}, everysec", "everysec", EVERYSEC[name]) for name in EVERYSEC]
    for _, (name, who, fsync, steps) in itertools.product(figures.turns(), plans):
        with stage(fsync) as cluster, contextlib.ExitStack() as stack:
            turn = Turn(figures, who, cluster, getattr(systems, name)(cluster, stack))
            for step in steps:
                step(turn)


class Turn:
    def __init__(self, figures, name, cluster, system):
        self.figures, self.name, self.cluster, self.system = figures, name, cluster, system
        self.calls, self.pool = cluster.calls, cluster.pool
        self._numbers = itertools.count()

    def fresh(self, count):
        """Values that no cache has seen."""
        return list(itertools.islice(self._numbers, self.figures.size(count)))

    def add(self, measure, value, who=None):
        self.figures.add(measure, who or self.name, value)

    def rate(self, function, count):
        values = self.fresh(count)
        seconds, results = timed(self.system.many, function, values)
        assert results == values
        return len(values) / seconds

    def one_trip(self):
        x = next(self._numbers)
        assert self.system.one(self.calls.same, x) == x

    def jobs(self):
        self.rate(self.calls.same, 20)
        self.add(JOBS, self.rate(self.calls.same, 5000 if self.name == "Ray" else 600))

    def round_trip(self):
        self.add(ROUND_TRIP, median_ms(self.one_trip, self.figures.size(100)))

    def sklearn(self):
        """After a first few, in which Jobyard's fork servers import it."""
        self.rate(self.calls.with_sklearn, 1 if self.name == "RQ" else 4 * SLOTS)
        self.add(SKLEARN, self.rate(self.calls.with_sklearn, 6 if self.name == "RQ" else 200))

    def submission(self):
        values = self.fresh(10_000)
        self.add(
            SUBMITTED, len(values) / timed(self.system.submit_only, self.calls.same, values)[0]
        )

    def hits(self):
        """Of 10,000 points, on 1,000 entries from real runs."""
        self.system.many(self.calls.same, values := self.fresh(1000))
        values *= 10
        seconds, batch = timed(lambda: self.pool.sweep(self.calls.same, x=values))
        assert batch.counts()["completed"] == len(values)
        assert batch.results() == values
        self.add(HITS, len(values) / seconds)

    def shards(self):
        count = self.figures.size(5000)
        for who, consumer in (("Jobyard", "iterate"), ("with counters", "consume")):
            shards = self.pool.shards({"file": count}, size=1)
            run = partial(shards.run, getattr(self.calls, consumer), SLOTS)
            seconds, sums = timed(lambda run=run: run().results())
            assert sum(sums) + shards.progress().counters.get("sum", 0) == sum(range(count))
            self.add(SHARDS, count / seconds, who)

    def mapping(self):
        values = self.fresh(100_000)
        seconds, results = timed(lambda: list(self.pool.map(self.calls.same, values)))
        assert results == values
        self.add(MAPPED, len(values) / seconds)

    def stop(self):
        os.mkfifo(pipe := self.cluster.folder / "pipe")
        samples = []
        for _ in self.fresh(20):
            job = self.pool.submit(self.calls.wait_to_be_stopped, str(pipe))
            with once_running(pipe) as await_death:
                samples.append(timed(job.stop)[0] + timed(await_death)[0])
            job.wait()
        self.add(STOP, 1000 * statistics.median(samples))

    def memory(self):
        def growth(run):
            before, values = self.cluster.redis.info("memory")["used_memory"], self.fresh(400)
            run(values)
            return (self.cluster.redis.info("memory")["used_memory"] - before) / len(values)

        same = self.calls.same
        self.add(MEMORY, growth(lambda values: [self.system.one(same, x) for x in values]), "alone")
        self.add(MEMORY, growth(lambda values: self.system.many(same, values)), "in a batch")

    def commands(self):
        commands = {
            "import redis": [sys.executable, "-c", "import redis"],
            "jobyard ls": [BIN / "jobyard", "ls"],
            "jobyard --help": [BIN / "jobyard", "--help"],
        }
        samples = {who: [] for who in commands}
        for _, who in itertools.product(self.fresh(7), commands):
            samples[who].append(timed(self._run, commands[who])[0])
        for who, times in samples.items():
            self.add(COMMAND, 1000 * statistics.median(times), who)

    def large_project(self):
        """It goes last, since the files stay."""
        for number in range(self.figures.size(2000)):
            path = self.cluster.project / f"package{number // 40}" / f"module{number}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(f"# {os.urandom(4999).hex()}")
        self.add(LARGE, median_ms(self.one_trip, self.figures.size(100)))

    def _run(self, command):
        subprocess.run(command, env=self.cluster.env(), capture_output=True, check=True)


_ALL = [Turn.jobs, Turn.round_trip]
STEPS = {
    "Jobyard": [
        *_ALL,
        *(Turn.stop, Turn.memory, Turn.shards, Turn.mapping, Turn.commands, Turn.hits),
        *(Turn.submission, Turn.sklearn, Turn.large_project),
    ],
    "RQ": [*_ALL, Turn.sklearn],
    "Celery": [*_ALL, Turn.submission],
    "Ray": _ALL,
}
EVERYSEC = {"Jobyard": [*_ALL, Turn.hits, Turn.submission], "RQ": _ALL, "Celery": STEPS["Celery"]}
