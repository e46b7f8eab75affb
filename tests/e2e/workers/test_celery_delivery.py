"""Celery's consumer delivers every attempt, so Celery's own tools tell the truth."""

import contextlib
import json
import subprocess
import urllib.request

import pytest

from tests.support.cluster import BIN
from tests.support.inside import echo, held, until
from tests.support.programs import free_port

JOBS = 30
TASK = "jobyard.run"

SIGNAL_HANDLERS = """
import os
from celery import signals

def write(signal, task_id):
    with open(os.environ["SIGNALS_FILE"], "a") as file:
        file.write(f"{signal} {task_id}\\n")

signals.task_prerun.connect(lambda task_id, **_: write("prerun", task_id), weak=False)
signals.task_postrun.connect(lambda task_id, **_: write("postrun", task_id), weak=False)
"""


@pytest.fixture(params=[{}, {"cpus": 1, "memory": "100MB"}], ids=["plain", "with resources"])
def submitter(request, cluster):
    """The pool, for jobs that wait in a queue or for jobs that go through the allocator."""
    return cluster.pool.options(cache=False, **request.param)


def run_all(submitter):
    jobs = [submitter.submit(echo, number) for number in range(JOBS)]
    assert [job.result(90) for job in jobs] == list(range(JOBS))
    return jobs


def inspect(cluster, worker, what):
    """Return one worker's answer to `celery inspect`."""
    command = [BIN / "celery", "-A", "workers", "inspect", what]
    command += ["--json", "--destination", worker.name, "--timeout", "30"]
    done = subprocess.run(command, env=cluster.env(), capture_output=True, text=True, check=True)
    return json.loads(done.stdout)[worker.name]


def test_inspect_stats_counts_every_job(cluster, submitter):
    worker = cluster.worker()
    run_all(submitter)
    assert inspect(cluster, worker, "stats")["total"] == {"echo": JOBS}  # It goes by jobs' names.


def test_inspect_active_shows_the_running_job(cluster, submitter, gate):
    worker = cluster.worker()
    submitter.submit(echo)
    running = submitter.submit(held, gate)
    gate.reached()
    [task] = inspect(cluster, worker, "active")
    assert (task["type"], task["args"]) == (TASK, [running.id])


def test_task_signals_fire_around_every_job(cluster, submitter):
    (cluster.folder / "signal_handlers.py").write_text(SIGNAL_HANDLERS)
    log = cluster.folder / "signals"
    command = [BIN / "celery", "-A", "workers", "worker", "-c", 1, "--include", "signal_handlers"]
    cluster.spawn(command, "worker", SIGNALS_FILE=log, PYTHONPATH=cluster.folder)

    jobs = run_all(submitter)

    until(lambda: log.read_text().count("postrun") >= JOBS)
    # A job's later tickets add a dot and a number to its id.
    fired = [line.partition(".")[0] for line in log.read_text().splitlines()]
    assert fired == [f"{signal} {job.id}" for job in jobs for signal in ("prerun", "postrun")]


def test_flowers_counts_agree_with_the_jobs_that_ran(cluster, submitter):
    worker, port = cluster.worker(), free_port()
    cluster.spawn([BIN / "jobyard", "flower", "--port", port], "flower")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def row():
        url = f"http://127.0.0.1:{port}/workers?json=1"
        with contextlib.suppress(OSError), opener.open(url) as reply:
            rows = json.load(reply)["data"]
            return next((row for row in rows if row["hostname"] == worker.name), {})
        return {}

    def counts():
        shown = row()
        return [shown.get(name) for name in ("processed", "task-started", "task-succeeded")]

    until(row, what="Flower to hear the worker")
    run_all(submitter)
    until(lambda: counts() == [JOBS] * 3, what="Flower's counts")
