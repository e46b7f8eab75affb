"""Shipped code does not fill a node's disk, and no job fails for the room that it takes."""

import os
import re
import signal
import tempfile
import time
from pathlib import Path

import pytest

from tasks_pkg import current_job
from tests.support.inside import echo, ended, held, until
from tests.support.nodes.faults import fill_disk, with_small_disk, worker_on_small_disk


def ship_megabytes(count):
    """Fill the project with new files of that size in all, which no node has cached."""
    for number in range(20):
        Path(f"weights{number}.py").write_bytes(os.urandom(int(count * 50_000)))


@pytest.mark.parametrize("megabytes", [3, 6], ids=["its copy is too large", "its cache is too"])
def test_a_job_whose_code_fits_on_no_node_fails_and_leaves_them_well(cluster, megabytes):
    workers = [worker_on_small_disk(cluster) for _ in range(2)]
    ship_megabytes(megabytes)

    job = cluster.pool.run("true")

    job.wait(30)
    assert job.status == "failed"
    assert re.search(
        r"Its code and files need [\d.]+ MB in .*, which has [\d.]+ MB free", job.why()
    )
    assert sorted(attempt.worker for attempt in job.attempts) == [worker.name for worker in workers]
    for worker in workers:
        assert "disk has failed" not in worker.log.read_text()


def test_the_room_is_measured_behind_a_link_to_another_disk(cluster, tmp_path):
    home, small = tmp_path / "home", tmp_path / "small"
    home.mkdir()
    (home / "work").symlink_to(small)
    cluster.worker(prefix=with_small_disk(small, "4m"), JOBYARD_HOME=home)
    ship_megabytes(6)
    assert f"MB in {small}, which has" in ended(cluster.pool.run("true")).why()


def test_the_code_of_earlier_jobs_makes_room_for_the_next(cluster):
    worker_on_small_disk(cluster, slots=2)
    for _ in range(4):
        ship_megabytes(1.5)
        job = cluster.pool.run("true")
        job.result(30)
        assert len(job.attempts) == 1


def test_a_job_that_fills_the_disk_gets_the_room_of_earlier_code_next_time(cluster):
    worker_on_small_disk(cluster, size="8m", JOBYARD_LEASE=10)
    ship_megabytes(2.5)
    cluster.pool.run("true").result(30)
    ship_megabytes(0)

    job = cluster.pool.run("head -c 3500000 /dev/zero > large && rm large")

    job.result(30)
    assert [attempt.node_fault for attempt in job.attempts] == [True, False]


def test_a_node_with_a_full_disk_gives_up_the_code_that_it_has_kept_and_comes_back(cluster):
    worker = worker_on_small_disk(cluster, JOBYARD_LEASE=4)
    ship_megabytes(1)
    cluster.pool.run("true").result(30)

    filler = fill_disk(worker)

    until(lambda: "disk works again" in worker.log.read_text())
    assert filler.exists()


def test_a_job_that_cleans_up_after_a_full_disk_gets_that_room_too(cluster):
    def write_temporary_file():
        with tempfile.TemporaryFile(dir=".") as file:
            return file.write(bytes(4_000_000))

    worker_on_small_disk(cluster, size="8m")
    ship_megabytes(2.5)
    cluster.pool.run("true").result(30)
    ship_megabytes(0)

    assert cluster.pool.submit(write_temporary_file).result(30) == 4_000_000


def test_jobs_that_fit_only_two_at_a_time_take_turns(cluster):
    worker_on_small_disk(cluster, size="16m", slots=3)
    ship_megabytes(5)

    batch = cluster.pool.sweep(lambda number: time.sleep(0.2) or number, number=range(9))

    assert batch.results(60) == list(range(9))


def test_a_disk_that_is_nearly_full_fails_no_job(cluster):
    worker = worker_on_small_disk(cluster, size="16m", JOBYARD_STALL_LIMIT=4)
    filler = fill_disk(worker)
    os.truncate(filler, filler.stat().st_size - 600_000)
    ship_megabytes(1)

    batch = cluster.pool.sweep(echo, value=range(3))
    until(lambda: any(attempt.ended for attempt in batch[0].attempts))
    filler.unlink()

    assert batch.results(60) == [0, 1, 2]


def test_a_job_whose_checkpoint_does_not_fit_goes_on_where_it_does(cluster, gate):
    def train():
        if not Path("checkpoint").exists():
            Path("checkpoint").write_bytes(bytes(6_000_000))
            current_job().save("checkpoint")
            gate.wait()
        return Path("checkpoint").stat().st_size

    large = cluster.worker()
    job = cluster.pool.submit(train)
    gate.reached()
    job.stop().wait(30)
    small = worker_on_small_disk(cluster)
    cluster.freeze_idle(large)
    job.resume()
    until(lambda: f"It avoids {small.name}" in job.why())
    large.send_signal(signal.SIGCONT)

    assert job.result(30) == 6_000_000
    assert "disk has failed" not in small.log.read_text()


def test_tiny_files_count_as_the_blocks_that_they_take(cluster):
    worker = worker_on_small_disk(cluster)
    for number in range(700):
        Path(f"module{number}.py").write_text(f"NUMBER = {number}")

    job = cluster.pool.run("true")

    job.wait(30)
    assert (job.status, len(job.attempts)) == ("failed", 1)
    assert "disk has failed" not in worker.log.read_text()


def test_a_job_gets_the_room_of_an_idle_workspace(cluster):
    worker_on_small_disk(cluster, size="10m")
    ship_megabytes(2.5)
    cluster.pool.run("true").result(30)
    Path("edited.py").write_text("")

    job = cluster.pool.run("head -c 4000000 /dev/zero > large && rm large")

    job.wait(30)
    assert job.status == "completed"


def test_a_job_that_waits_for_room_says_so_and_can_be_stopped(cluster, gate):
    worker_on_small_disk(cluster, size="10m", slots=2)
    ship_megabytes(4)
    cluster.pool.submit(held, gate)
    gate.reached()

    job = cluster.pool.submit(echo)
    until(lambda: "It waits for disk space" in job.logs())

    job.stop().wait(20)
    assert [attempt.cause for attempt in job.attempts] == ["stopped"]
