"""Fills a pool with jobs in every state, and kills its worker, whose process id is the argument.

That worker serves the queue "default". None serves "later" or "paused".
"""

import os
import signal
import sys
import time
from pathlib import Path

import work

from tasks_pkg import Point, Pool, current_job

pool = Pool()
this_job = current_job()


def named(name, **options):
    return pool.options(name=name, **options)


def later(name, **options):
    return named(name, queue="later", **options)


def until(condition):
    while not condition():
        time.sleep(0.01)


def make_closure(offset):
    captured = current_job()

    def closure():
        captured.log(offset=offset)
        return [captured.id, this_job.id, current_job().id]

    return closure


def add_ended_jobs():
    done = named("completed", tags=["first", "best"], project="vision", priority="high", cpus=1)
    done = done.options(configs={"model": {"depth": 3}, "note.txt": "hello"})
    done = done.submit(work.train, lr=0.125)
    ended = [
        done,
        named("failed").submit(work.fail),
        named("exit-code").run("echo oops >&2; exit 3"),
        named("timed-out", timeout=0.2, grace=0).run(["sleep", "600"]),
        named("long-log").run(["seq", "20000"]),
        later("stopped-in-queue").submit(work.square, 4).stop(),
    ]
    ended.append(named("after-failed", after=ended[1]).submit(work.square, 5))
    stopped = named("stopped").submit(work.hang_at_first)
    until(stopped.files)
    for job in [*ended, stopped.stop()]:
        job.wait()
    reset = named("reset").submit(work.square, 6)
    reset.wait()
    reset.reset()
    return done


def add_waiting_jobs(done):
    named("draft", draft=True).submit(work.square, 3)
    done.clone({"lr": 2}, name="clone")
    later("queued").submit(work.square, 2)
    later("queued-low", priority="low").run(["python", "score.py"], {"depth": 5})
    later("queued-high", priority="high").submit(work.total, list(range(1000)))
    later("closure").submit(make_closure(7))
    surrounded = later("surroundings", configs={"model": {"depth": 3}}, env={"COLOUR": "red"})
    surrounded.submit(work.read_surroundings, Path("words.txt").absolute())
    later("reads-files", after=done).submit(work.read_notes)
    later("held-resources", cpus=1, memory="50MB").submit(work.square, 8)
    later("twin", cache=True).submit(work.square, 9)
    later("held-identical", cache=True).submit(work.square, 9)
    pool.pause("paused")
    named("held-queue-paused", queue="paused").submit(work.square, 10)
    narrow = later("narrow", max_parallel=1).sweep(work.square, number=[11, 12, 13])
    named("held-dependency").submit(work.total, narrow)
    points = [{"number": 14}, Point({"number": 15}, name="bold")]
    later("resting", max_parallel=1).submit_batch(work.square, points).pause()


def add_shards():
    broken = pool.shards({"broken.csv": 20}, size=10, retries=0)
    broken.take().done({"records": 10})
    broken.take().fail("bad row")

    shards = named("consumers", env={"HANG_AT": "40"}).shards({"a.csv": 100}, size=10)
    [consumer] = shards.run(work.consume)
    until(lambda: consumer.metrics)
    later("shards-argument").submit(work.consume, shards)
    named("after-shards", after=shards).submit(work.echo, "saved")


def add_interrupted_jobs(worker):
    running = named("running").submit(work.hang_at_first)
    stopping = named("stopping").submit(work.hang_at_first, ignore_stop=True)
    for job in (running, stopping):
        until(lambda job=job: job.files() and job.metrics and job.logs())
    stopping.stop(grace="10m")
    retried = named("held-backoff", retries=1).submit(work.fail_at_first)
    until(lambda: retried.attempts and retried.attempts[0].ended)
    os.kill(worker, signal.SIGKILL)


if __name__ == "__main__":
    add_waiting_jobs(add_ended_jobs())
    add_shards()
    chunks = later("chunk").map(work.square, range(20, 24), chunksize=2)
    add_interrupted_jobs(int(sys.argv[1]))
    until(lambda: not pool.list_workers())
    os._exit(0)  # An orderly exit would close the map, which deletes its jobs.
