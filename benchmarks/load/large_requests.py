"""Huge requests: the longest that one command holds up Redis, and their times from far away."""

import contextlib

from benchmarks.stage import stage, timed
from tests.support.cluster import jobyard
from tests.support.nodes.proxy import Proxy
from tests.support.store.played import PlayedPool

LONGEST = "longest script, ms"
FAN_OUTS = {"10,000 dependents": 10_000, "100,000 dependents": 100_000}
FAN_IN = "a fan-in of 10,000"
FROM_AFAR = "seconds, at 80 ms of round trip"
STOPPING, FETCHING = "stopping 2,000 jobs", "a cold node's job with 2,000 files"


@contextlib.contextmanager
def noting_longest(figures, who):
    """Yield a pool, and then note the longest command in its server's slow log."""
    with stage(fsync="everysec") as cluster:
        cluster.redis.config_set("slowlog-log-slower-than", 100 if figures.quick else 5000)
        cluster.redis.config_set("slowlog-max-len", 10**6)
        yield PlayedPool(cluster.store, cluster.redis)
        durations = [entry["duration"] for entry in cluster.redis.slowlog_get(10**6)]
        figures.add(LONGEST, who, max(durations) / 1000)


def fan_out(played, size):
    """One job completes and is reset, and then its dependents are stopped and deleted."""
    store, first = played.store, played.submit()
    jobs = store.jobs.submit([played.new_job(after=[("job", first)])] * size, "ada")
    played.finish(played.start_next())
    store.backlog.work_for(3600)
    assert store.queues.count_ahead([played.state(jobs[-1])]) == [size - 1]
    played.reset(first)
    assert played.state(jobs[-1]).hold == "dependency"
    played.stop(first)
    store.jobs.delete(jobs, force=False)


def fan_in(played, size):
    """All that one job depends on completes, one at a time. It then runs, and is deleted."""
    jobs = played.store.jobs.submit([played.new_job()] * size, "ada")
    join = played.submit(after=[("job", job) for job in jobs])
    for _ in range(size + 1):
        played.finish(played.start_next())
    assert played.state(join).status == "completed"
    played.delete(join)


def from_afar(figures):
    size = figures.size(2000)
    with (
        stage() as cluster,
        contextlib.closing(Proxy(cluster.folder / "far", cluster.socket)) as far,
    ):
        for number in range(size):
            (cluster.project / f"module{number}.py").write_text(f"# {number}\n" * 1000)
        batch = cluster.pool.options(queue="unserved").sweep("true", number=range(size))
        draft = cluster.pool.options(draft=True).run("true")
        cluster.worker(JOBYARD_URL=far.url)
        far.delay = 0.08
        figures.add(FROM_AFAR, FETCHING, timed(lambda: draft.launch().result())[0])
        seconds, _ = timed(lambda: jobyard("stop", batch.id, env={"JOBYARD_URL": far.url}))
        assert batch.counts()["stopped"] == size
        figures.add(FROM_AFAR, STOPPING, seconds)


def measure(figures):
    from_afar(figures)
    for who, size in FAN_OUTS.items():
        with noting_longest(figures, who) as played:
            fan_out(played, figures.size(size))
    with noting_longest(figures, FAN_IN) as played:
        fan_in(played, figures.size(10_000))
