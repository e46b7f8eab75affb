"""Long curves leave Redis when their attempt ends, and still read whole."""

import math
import shutil
import time

import pytest

from tasks_pkg import FileUnavailable, current_job
from tasks_pkg.store import keys
from tests.support.inside import until

STEPS = 3000
SPIKES = {1234: 99.0, 2001: -99.0}


def loss_at(step):
    return SPIKES.get(step, 1 / (step + 1))


def log_steps(start, end):
    for step in range(start, end):
        current_job().log(step=step, loss=loss_at(step))


def train():
    log_steps(0, STEPS)
    return {"acc": 0.5}


def train_in_two_attempts(gates):
    attempt = current_job().attempt
    log_steps((attempt - 1) * STEPS, attempt * STEPS)
    gates[attempt - 1].wait()


def expected(steps=STEPS):
    return [(step, loss_at(step)) for step in range(steps)]


@pytest.fixture
def files(cluster):
    """The file store of a worker."""
    cluster.worker(JOBYARD_FILES=cluster.folder / "files")
    return cluster.folder / "files"


def await_move(cluster, job, metric="loss"):
    def has_moved():
        stored = cluster.store.curves.of_job(cluster.store.records.state(job.id), metric)
        return stored.outline()

    until(has_moved, what="the curve to move")


def stored_files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_long_curve_moves_to_the_file_store_and_reads_as_before(cluster, files):
    began = time.time()
    job = cluster.pool.submit(train)
    job.wait()
    before = job.history("loss", times=True)
    await_move(cluster, job)
    assert job.history("loss") == expected()
    assert job.history("loss", times=True) == before
    times = [sample.time for sample in before]
    assert [began, *times, time.time() // 1 + 1] == sorted([began, *times, time.time() // 1 + 1])
    assert cluster.redis.strlen(keys.curve(job.attempts[0].output, "loss")) <= 4000
    assert job.history("acc") == [(STEPS - 1, 0.5)]
    assert len(stored_files(files)) == 1


def test_a_mistyped_metric_has_no_history_and_gets_a_suggestion(pool, capsys):
    job = pool.submit(train)
    job.wait()
    assert job.history("los") == []
    assert "Did you mean 'loss'" in capsys.readouterr().err


def test_the_outline_has_the_spikes_and_needs_no_file(cluster, files):
    job = cluster.pool.submit(train)
    job.wait()
    await_move(cluster, job)
    shutil.rmtree(files)
    for points in (20, 250, 1000):
        thinned = job.history("loss", points=points)
        assert len(thinned) <= points
        assert {*SPIKES.items(), expected()[0], expected()[-1]} <= set(thinned)
    with pytest.raises(FileUnavailable, match="reach the file store"):
        job.history("loss")


def test_a_resumed_job_goes_on_from_its_moved_curve(cluster, files, new_gate):
    gates = [new_gate(), new_gate()]
    job = cluster.pool.submit(train_in_two_attempts, gates)
    until(lambda: job.iterations == STEPS - 1)
    job.stop(0).wait()
    await_move(cluster, job)
    job.resume()
    until(lambda: job.iterations == 2 * STEPS - 1)
    assert job.history("loss") == expected(2 * STEPS)
    assert job.history("loss", points=100)[-1] == expected(2 * STEPS)[-1]
    gates[1].open()
    job.wait()
    await_move(cluster, job)
    assert job.history("loss") == expected(2 * STEPS)
    job.delete()
    assert stored_files(files) == []


TENSORBOARD_RUN = """
import os, time
from tensorboardX import SummaryWriter

is_first = os.environ["JOBYARD_ATTEMPT"] == "1"
with SummaryWriter("logs") as writer:
    for step in range(1000) if is_first else range(100, 110):
        writer.add_scalar("loss", 1 if is_first else 2, step, walltime=1e9 + step)
time.sleep(600 * is_first)
"""


def test_going_back_to_a_checkpoint_cuts_a_moved_curve(cluster, files, project):
    project.write({"train.py": TENSORBOARD_RUN})
    job = cluster.pool.run(["python", "train.py"])
    until(lambda: job.iterations == 999)
    job.stop(0).wait()
    await_move(cluster, job)
    job.resume().result()
    whole = [(step, 1 if step < 100 else 2, 1e9 + step) for step in range(110)]
    assert job.history("loss", times=True) == whole
    assert job.history("loss", points=200, times=True) == whole


def test_a_hit_keeps_the_curve_of_a_source_that_is_deleted(cluster, files):
    pool = cluster.pool.options(cache=True)
    source = pool.submit(train)
    source.wait()
    hit = pool.submit(train)
    assert hit.cached
    source.delete()
    await_move(cluster, hit)
    assert hit.history("loss") == expected()
    hit.reset()
    assert stored_files(files) == []


def test_the_curves_that_a_hit_reads_from_a_log_move_too(cluster, files):
    pool = cluster.pool.options(cache=True)
    pool.run("seq 1000").wait()
    hit = pool.options(metrics={"n": r"^(\d+)$"}).run("seq 1000")
    assert hit.cached
    await_move(cluster, hit, "n")
    assert hit.history("n", times=True) == [(step, step + 1, None) for step in range(1000)]
    hit.delete()
    assert stored_files(files) == []


def test_a_curve_stays_in_redis_until_a_worker_on_its_host_has_a_file_store(cluster):
    cluster.worker()
    job = cluster.pool.submit(train)
    job.wait()
    assert job.history("loss") == expected()
    cluster.redis.delete(*cluster.redis.keys(keys.long_curves() + "*"))  # As version 0.1 leaves it.
    cluster.worker(JOBYARD_FILES=cluster.folder / "files")
    await_move(cluster, job)
    assert job.history("loss") == expected()


def test_a_file_store_that_fails_loses_no_point(cluster):
    (cluster.folder / "files").write_text("This is no folder.")
    worker = cluster.worker(JOBYARD_FILES=cluster.folder / "files")
    job = cluster.pool.submit(train)
    job.wait()
    until(lambda: "stays in Redis for now" in worker.log.read_text())
    assert job.history("loss") == expected()


def test_a_nan_survives_in_the_outline(cluster, files):
    def diverge():
        for step in range(STEPS):
            current_job().log(step=step, loss=math.nan if step == 777 else 1)

    job = cluster.pool.submit(diverge)
    job.wait()
    await_move(cluster, job)
    assert [step for step, value in job.history("loss", points=10) if math.isnan(value)] == [777]
