import collections
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tasks_pkg import InvalidInput, JobFailed, NotFound, Point, current_job
from tests.support.inside import echo, held, leave_mark, until


def score(lr, depth=3):
    current_job().log(step=0, acc=float("nan") if lr is None else lr * depth)
    return lr, depth


def test_a_sweep_is_the_grid_and_any_client_finds_it_by_name(pool):
    pool.options(name="digits").sweep(score, lr=[9])
    runs = pool.options(name="digits").sweep(score, lr=np.array([0.5, 0.25]), depth=range(2, 4))
    assert runs.results() == [(0.5, 2), (0.5, 3), (0.25, 2), (0.25, 3)]
    assert pool.get_batch("digits") == pool.get_batch(runs.id[:8]) == runs == pool.list_batches()[0]
    assert (len(runs), runs[-1], runs[1:2]) == (4, list(runs)[3], [runs.best(max="acc")])
    assert runs.best(min="acc").params == {"lr": 0.25, "depth": 2}
    assert {status: count for status, count in runs.counts().items() if count} == {"completed": 4}
    assert repr(runs) == f"<Batch {runs.id} digits: 4 completed>"
    with pytest.raises(NotFound, match="Did you mean 'acc'"):
        runs.best(max="ac")


def test_points_have_names_and_options_of_their_own(pool):
    points = [Point({"x": 1}, name="one", env={"B": "own"}), {"x": 2}, Point({}, queue="nobody")]
    batch = pool.options(env={"A": "all", "B": "all"}).submit_batch("echo $A $B {x}", points)
    assert batch["one"].wait()
    assert batch[1].wait()
    assert [job.logs() for job in batch] == ["all own 1\n", "all all 2\n", ""]
    assert (batch.wait(0), batch[2].queue) == (False, "nobody")


@pytest.mark.parametrize(
    ("submit", "said"),
    [
        (lambda pool: pool.sweep(score), "at least one axis"),
        (lambda pool: pool.sweep(score, lr=[]), "lr is empty"),
        (lambda pool: pool.sweep(score, lr=range(10**9), depth=range(2)), "2,000,000,000 points"),
        (lambda pool: pool.sweep(score, rate=[1]), "takes no argument 'rate'"),
        (lambda pool: pool.submit_batch(score, [{"lr": 1}, {}]), "missing a required argument"),
        (lambda pool: pool.submit_batch(score, {"lr": 1}), "Give a list of dicts"),
        (lambda pool: pool.submit_batch(score, [Point({"lr": 1}, name="a")] * 2), "named 'a'"),
        (lambda pool: Point({}, max_parallel=1), "for the whole batch"),
    ],
)
def test_one_wrong_point_submits_nothing(pool, submit, said):
    with pytest.raises(InvalidInput, match=said):
        submit(pool)
    assert pool.list_jobs() == pool.list_batches() == []


def test_jobs_start_in_order_or_in_a_seeded_shuffle(pool, new_gate):
    def order(**options):
        gate = new_gate()
        batch = pool.options(max_parallel=1, **options).sweep(leave_mark, gate=gate, value=range(8))
        batch.wait()
        assert [job.params["value"] for job in batch] == list(range(8))
        return "".join(gate.marks("order"))

    assert order() == "01234567" != order(shuffle=1) == order(shuffle=1)


def test_submitting_again_runs_only_what_is_new_failed_or_stopped_and_tells_how_many(
    pool, gate, capsys
):
    def work(x):
        gate.mark("ran", x)
        assert x != "fails" or gate.marks("open")
        if x in ("stopped", "running"):
            gate.wait()

    first = pool.sweep(work, x=["done", "fails", "stopped", "running"])
    gate.reached(times=2)
    first[2].stop().wait()
    with pytest.raises(JobFailed):
        first[1].result()
    again = pool.sweep(work, x=["done", "fails", "stopped", "running", "new"])
    told = "5 jobs: 1 cached, 1 failed before, 1 stopped before, 1 in flight, 1 new."
    assert told in capsys.readouterr().err
    gate.open()
    again.wait()
    assert collections.Counter(gate.marks("ran")) == {
        "done": 1,
        "fails": 2,
        "stopped": 2,
        "running": 1,
        "new": 1,
    }


def test_max_parallel_holds_across_workers_and_others_use_the_free_slots(cluster, gate):
    def work(_):
        gate.mark("load", 1)
        gate.wait()
        gate.mark("load", -1)

    cluster.worker(slots=2, wait=False), cluster.worker(slots=2)
    batch = cluster.pool.options(max_parallel=2).sweep(work, _=range(12))
    gate.reached(times=2)
    assert cluster.pool.submit(echo, 1).result() == 1
    assert "max_parallel" in batch[2].why()
    gate.open()
    batch.wait()
    assert max(np.cumsum(list(map(int, gate.marks("load"))))) == 2


@pytest.mark.parametrize("what", ["queue", "batch"])
def test_a_pause_starts_nothing_while_running_jobs_go_on_and_keeps_the_order(cluster, gate, what):
    def work(x):
        gate.mark("order", x)
        gate.wait()

    pool = cluster.pool
    cluster.worker("default,other")
    batch = pool.sweep(work, x=range(5))
    gate.reached()
    pool.pause("default") if what == "queue" else batch.pause()
    gate.open()
    batch[0].result()
    pool.options(queue="other").submit(echo).result()
    assert batch.counts()["queued"] == 4
    assert f"Its {what} is paused" in batch[1].why()
    cluster.check()
    pool.unpause("default") if what == "queue" else batch.unpause()
    batch.wait()
    assert gate.marks("order") == list("01234")


def test_a_pause_by_a_client_that_died_lapses(pool, shared):
    batch = pool.options(draft=True).sweep(echo, value=[1])
    shared.store.batches.pause(batch.id, seconds=1.5)
    assert batch.launch().results() == [1]


def test_a_batch_is_stopped_and_resumed_as_a_whole(pool, gate):
    batch = pool.options(cache=False).sweep(held, gate=[gate] * 5)
    gate.reached(times=2)
    assert batch.stop().wait()
    assert (batch.counts()["stopped"], len(gate.marks("started"))) == (5, 2)
    gate.open()
    assert batch.resume().results() == [2, 2, 1, 1, 1]


def test_as_completed_gives_each_job_once_as_it_ends(pool, new_gate):
    gates = [new_gate(), new_gate()]
    batch = pool.sweep(held, gate=gates)
    with pytest.raises(TimeoutError):
        next(batch.as_completed(0.01))
    ending = batch.as_completed()
    gates[1].open()
    assert next(ending) == batch[1]
    batch[0].stop()
    assert list(ending) == [batch[0]]


def test_callbacks_run_once_each_in_order_and_one_that_raises_harms_nothing(pool, gate, caplog):
    class OnlyFailures:
        def on_job_failure(self, event):
            raise RuntimeError(event.job.why())

    events = []
    lines = ["true", "false", "no-such-program", "sleep"]
    listening = pool.options(callbacks=[OnlyFailures(), events.append], max_parallel=1, flags=False)
    batch = listening.submit_batch(["{program}", "99"], [{"program": line} for line in lines])
    until(lambda: batch[3].status == "running")
    assert not batch.wait(0)
    batch.stop()
    assert batch.wait()
    assert batch.wait()

    ends = ["job_success", "job_failure", "job_not_started", "job_stop"]
    expected = [
        (kind, job) for job, end in zip(batch, ends, strict=True) for kind in ("job_start", end)
    ]
    assert [(e.kind, e.job) for e in events] == [
        ("batch_start", None),
        *expected,
        ("batch_finish", None),
    ]
    assert 0 < events[2].elapsed == pytest.approx(batch[0].elapsed, abs=0.002)
    assert events[-1].elapsed >= sum(job.elapsed for job in batch) - 0.01
    assert caplog.text.count("A callback failed") == 1

    events.clear()
    listening.submit(echo).result()
    assert [event.kind for event in events] == ["job_start", "job_success"]


def test_waiting_shows_counts_and_the_best_so_far_as_lines_or_as_a_bar(pool, capsys, monkeypatch):
    batch = pool.options(name="[bold]").sweep(score, lr=[1, None, 2])
    batch.wait()
    assert capsys.readouterr().err.endswith("jobyard: [bold]: 3/3; 3 completed; best acc 6\n")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    batch.wait(min="acc")
    drawn = capsys.readouterr().err
    assert all(part in drawn for part in ("[bold]", "━", "best acc 3"))


def test_the_table_has_a_row_for_each_job_sorted_and_filtered(pool):
    def work(time, acc):
        assert acc != 0
        return {"acc": acc / 2, "status": 1}

    batch = pool.sweep(work, time="x", acc=[3, 0, 1, 2])
    batch.wait()
    row = batch.table()[0]
    assert list(row)[2:7] == ["params.time", "acc", "status", "metrics.acc", "metrics.status"]
    assert (row["id"], row["metrics.acc"], row["cached"]) == (batch[0].id, 1.5, False)
    assert [row["acc"] for row in batch.table(sort="metrics.acc")] == [1, 2, 3, 0]
    assert [row["acc"] for row in batch.table(sort="metrics.acc", descending=True)] == [
        3,
        2,
        1,
        0,
    ]
    assert [row["acc"] for row in batch.table(where=["metrics.acc<=1", "status=completed"])] == [
        1,
        2,
    ]
    assert batch.to_pandas().loc[batch[2].id, "metrics.acc"] == 0.5
    with pytest.raises(InvalidInput, match="no column 'ac'"):
        batch.table(sort="ac")


def test_an_interrupted_submission_is_completed_by_repeating_it(cluster, gate, monkeypatch):
    from tasks_pkg.store.connection.client import RedisClient
    from tasks_pkg.store.jobs import control
    from tasks_pkg.store.jobs.scripts import Submit

    def dies_on_its_second_page(client, script):
        if isinstance(script, Submit) and cluster.pool.list_jobs():
            raise KeyboardInterrupt
        return real(client, script)

    real = RedisClient.run
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(control, "BUDGET", 4)
        patch.setattr(RedisClient, "run", dies_on_its_second_page)
        cluster.pool.sweep(leave_mark, gate=gate, value=range(10))
    assert (len(cluster.pool.list_jobs()), cluster.pool.list_batches()) == (4, [])
    batch = cluster.pool.sweep(leave_mark, gate=gate, value=range(10))
    cluster.worker(slots=2)
    batch.results()
    assert sorted(gate.marks("order")) == list("0123456789")


@pytest.mark.long
def test_a_batch_of_10000_finishes_correctly_after_its_client_is_killed(cluster):
    """Only 100 points differ, and the rest share their runs, except under `make big-batch`."""
    distinct = int(os.environ.get("DISTINCT", 100))
    code = f"""
import os, tasks_pkg
points = [-(n % {distinct}) for n in range(10_000)]
batch = tasks_pkg.Pool().sweep(abs, x=points)
print(batch.id, flush=True)
os.kill(os.getpid(), 9)
"""
    client = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)
    assert client.returncode == -9
    cluster.worker(slots=2)
    batch = cluster.pool.get_batch(client.stdout.strip())
    assert batch.wait(progress=False)
    entries = cluster.redis.mget(f"celery-task-meta-{job.id}" for job in batch)
    assert [json.loads(entry)["result"] for entry in entries] == [
        n % distinct for n in range(10_000)
    ]
    assert sum(not row["cached"] for row in batch.table()) == distinct


def test_conditions_take_values_as_the_table_prints_them_and_refuse_the_rest(pool):
    points = [Point({"cfg": {"lr": lr}}, configs={"m": {"a": lr, "b": 0}}) for lr in (1, 2)]
    batch = pool.submit_batch(lambda cfg: cfg["lr"] / 2, points)
    batch.wait()
    [row] = batch.table(where=["cfg.lr>1", "cached=no", "time<1h", "status=Completed"])
    assert (row["configs.m.a"], row["result"], "configs.m.b" in row) == (2, 1, False)
    assert batch.best(max="result") == batch[1]
    for wrong in ("result=>1", "result>0,9", "result>0 and cfg.lr<1", "status=complete", print):
        with pytest.raises(InvalidInput):
            batch.table(where=wrong)
    with pytest.raises(InvalidInput, match=r"End its name in \.html"):
        batch.report("train.py")
