"""Shards in jobs."""

import multiprocessing
import os
import signal
import sys

import pytest

from tasks_pkg import Cause, JobStopped, ShardsFailed, current_job
from tests.support.cluster import jobyard
from tests.support.inside import echo, until


def reservation(gate):
    def consume(shards):
        for shard in shards:
            gate.wait()
            shard.done({f"attempt {current_job().attempt}": 1})

    return consume


def test_consumers_load_once_more_can_join_and_a_last_step_follows(pool, gate):
    def consume(shards):
        gate.mark("loaded")
        for shard in shards:
            gate.wait()
            shard.done({"records": shard.end - shard.start})

    shards = pool.shards({"a": 100}, size=3, epochs=2, shuffle=1)
    first = shards.run(consume, workers=1)
    last = pool.options(after=shards).submit(lambda found: found.progress().counters, shards)
    gate.reached()
    second = shards.run(consume, 1)
    gate.reached(times=2)
    assert f"Waits for shards {shards.id}" in last.why()
    gate.open()
    assert shards.wait()
    assert last.result() == {"records": 200}
    assert first.results() + second.results() == [None, None]
    assert len(gate.marks("loaded")) == 2


def test_a_command_consumes_through_its_supervisor_with_no_address(pool, project):
    script = """
import os, sys
del os.environ["JOBYARD_URL"]
from tasks_pkg import Shards
for shard in Shards(sys.argv[2]):
    shard.done({"sum": shard.start})
print({"redis", "celery"} & set(sys.modules))
"""
    project.write({"consume.py": script})
    shards = pool.shards({"a": 5}, size=1)
    [job] = shards.run([sys.executable, "consume.py"])
    last = jobyard("run", "--after", shards.id, "--wait", "--", "echo", "saved")
    assert last.stdout.endswith("saved\n")
    assert shards.progress().counters == {"sum": 10}
    assert job.wait()
    assert job.logs() == "set()\n"


@pytest.mark.parametrize("how", ["stop", "kill", "reset", "shutdown"])
def test_a_stop_or_a_shutdown_returns_shards_at_once_and_spends_no_retry(cluster, gate, how):
    worker = cluster.worker()
    shards = cluster.pool.shards({"a": 1}, size=1, retries=0)
    [job] = shards.run(reservation(gate))
    gate.reached()
    {
        "stop": job.stop,
        "kill": lambda: job.stop(grace=0),
        "reset": job.reset,
        "shutdown": worker.terminate,
    }[how]()
    until(lambda: job.attempts[0].ended)
    assert shards.progress()[:4] == (1, 0, 0, 0)


def test_a_frozen_workers_shard_goes_to_the_next_attempt_alone(cluster, gate):
    frozen = cluster.worker()
    cluster.monitor()
    shards = cluster.pool.shards({"a": 1}, size=1)
    [job] = shards.run(reservation(gate))
    gate.reached()
    frozen.send_signal(signal.SIGSTOP)
    cluster.expire_lease(job, frozen)
    cluster.worker()
    gate.reached(times=2)
    gate.open()
    frozen.send_signal(signal.SIGCONT)
    assert job.wait()
    assert shards.progress() == (0, 0, 1, 0, {"attempt 2": 1})


@pytest.mark.parametrize("death", [lambda: os.kill(os.getpid(), 9), lambda: 1 / 0])
def test_a_shard_that_keeps_killing_its_holders_fails_and_holds_the_last_step_back(pool, death):
    def consume(shards):
        for shard in shards:
            if shard.start == 1:
                death()

    shards = pool.shards({"a": 4}, size=1, retries=1)
    consumers = shards.run(consume)
    after_shards, after_batch = (
        pool.options(after=handle).submit(echo) for handle in (shards, consumers)
    )
    with pytest.raises(ShardsFailed, match=r"a\[1:2\].*(SIGKILL|ZeroDivisionError)"):
        shards.wait()
    assert shards.progress()[:4] == (0, 0, 3, 1)
    assert consumers.wait()
    assert [attempt.cause is Cause.COMPLETED for attempt in consumers[0].attempts] == [
        False,
        False,
        True,
    ]
    for last in (after_shards, after_batch):
        with pytest.raises(JobStopped, match="failed"):
            last.result()

    list(shards.retry())
    assert after_shards.result() is None


def test_waiting_raises_when_no_consumer_can_even_load_its_model(pool):
    shards = pool.options(retries=0).shards({"a": 4}, size=1)
    shards.run(lambda _: open("no-such-model"))  # noqa: SIM115
    with pytest.raises(ShardsFailed, match=r"No consumer.*4 shards to do.*no-such-model"):
        shards.wait()


def test_a_job_that_used_shards_is_never_a_hit(pool):
    def count(shards):
        return len(list(shards))

    shards, cached = pool.shards({"a": 3}, size=1), pool.options(cache=True)
    assert [cached.submit(count, shards).result() for _ in range(2)] == [3, 0]


def test_jobs_whose_loaders_read_their_forks_in_turn_do_not_wait_for_each_other(pool, gate):
    def consume(shards):
        def load(pipe):
            for shard in shards:
                pipe.send(shard.start)
                pipe.recv()
            pipe.send(None)

        pipes = []
        for _ in range(2):
            near, far = multiprocessing.Pipe()
            multiprocessing.get_context("fork").Process(target=load, args=[far]).start()
            pipes.append(near)
            near.recv()
        gate.wait()
        while pipes:
            (pipe := pipes.pop(0)).send("more")
            pipes += [pipe] * (pipe.recv() is not None)

    shards = pool.shards({"a": 4}, size=1)
    consumers = shards.run(consume, 2)
    gate.reached(times=2)
    gate.open()
    assert consumers.results(40) == [None, None]
    assert shards.progress().done == 4


def test_a_forks_death_returns_its_own_shard_and_its_exit_not_its_parents(pool):
    def consume(shards):
        if not os.fork():
            shards.take()
            os.kill(os.getpid(), 9)
        os.wait()
        for shard in shards:
            with shard:
                if not os.fork():
                    sys.exit()
                os.wait()
                shard.done({"records": 1})

    shards = pool.shards({"a": 2}, size=1)
    shards.run(consume).results(40)
    assert shards.progress() == (0, 0, 2, 0, {"records": 2})


def test_a_step_after_consumers_that_left_early_waits_for_the_rest(pool):
    shards = pool.shards({"a": 2}, size=1)
    consumers = shards.run(lambda shards: shards.take().done())
    last = pool.options(after=consumers).submit(echo, 1)
    consumers.wait()
    assert "Waits for batch" in last.why()
    shards.take().done()
    assert last.result() == 1
