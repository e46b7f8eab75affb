"""Every phase of an attempt can be stopped, and has a limit."""

import os
import signal

import pytest

from tasks_pkg import Cause, current_job
from tests.support.inside import echo, held, until


def hang_in_upload(cluster, gate, *, stall_limit=600, **options):
    """Start a job whose upload opens a FIFO that nobody reads. Return it and its worker."""
    store = cluster.folder / "files"
    worker = cluster.worker(JOBYARD_FILES=store, JOBYARD_STALL_LIMIT=stall_limit)
    # A shell, since on a busy machine a function may spend a whole timeout on its imports.
    line = f"printf weights > model; echo $$ > {gate.folder}/started; {gate.until_open}"
    job = cluster.pool.options(**options).run(line)
    gate.reached()
    folder = store / job.id / job.attempts[0].token
    folder.mkdir(parents=True)
    os.mkfifo(folder / "file-1-model")
    gate.open()
    return job, worker


def hang_in_preparing(cluster, *, stall_limit=600):
    """Start a job whose code is a FIFO in its worker's cache. Return it and that FIFO."""
    worker = cluster.worker(JOBYARD_STALL_LIMIT=stall_limit)
    job = cluster.pool.options(draft=True).submit(echo, 1)
    snapshot = job._record().spec.origin.snapshot
    fifo = worker.home / "code" / snapshot[:2] / snapshot
    fifo.parent.mkdir(parents=True)
    os.mkfifo(fifo)
    return job.launch(), fifo


def await_stall(job):
    until(lambda: "The file store has not answered" in job.why())
    assert "In the phase collect" in job.why()


def assert_file_stayed_on_node(job):
    assert job.download("model").read_text() == "weights"
    assert "1 file stayed on the node" in job.logs()


def assert_slot_is_free(cluster):
    assert cluster.pool.run("true").wait(30)


def test_a_stop_frees_a_slot_whose_upload_hangs(cluster, gate):
    job, _ = hang_in_upload(cluster, gate)
    await_stall(job)
    assert job.stop(0).wait(30)
    assert_file_stayed_on_node(job)
    assert_slot_is_free(cluster)


@pytest.mark.parametrize("limit", [{"timeout": 8, "grace": 0}, {"stall_limit": 2}], ids=str)
def test_a_limit_ends_an_upload_that_hangs_and_keeps_the_result(cluster, gate, limit):
    job, _ = hang_in_upload(cluster, gate, **limit)
    job.result(40)
    assert_file_stayed_on_node(job)


def test_a_forced_delete_frees_a_slot_whose_upload_hangs(cluster, gate):
    job, _ = hang_in_upload(cluster, gate)
    await_stall(job)
    job.delete(force=True)
    assert_slot_is_free(cluster)


def test_a_worker_whose_upload_hangs_shuts_down(cluster, gate):
    job, worker = hang_in_upload(cluster, gate)
    await_stall(job)
    worker.send_signal(signal.SIGQUIT)
    worker.wait(30)
    assert_file_stayed_on_node(job)


def test_a_stop_frees_a_slot_whose_own_disk_hangs(cluster, project):
    job, fifo = hang_in_preparing(cluster)
    until(lambda: "In the phase prepare" in job.why())
    assert job.stop().wait(30)
    fifo.unlink()
    assert_slot_is_free(cluster)


def test_an_attempt_that_stands_still_is_lost_and_the_job_runs_again(cluster):
    job, fifo = hang_in_preparing(cluster, stall_limit=2)
    until(lambda: job.attempts and job.attempts[0].ended)
    fifo.unlink()
    assert job.result(30) == 1
    assert job.attempts[0].cause is Cause.LOST
    assert "in the phase prepare" in job.attempts[0].detail


def test_an_outage_of_redis_does_not_count_as_standing_still(cluster, gate):
    worker = cluster.worker(JOBYARD_STALL_LIMIT=0.5)
    job = cluster.pool.submit(held, gate)
    gate.reached()
    cluster.server.send_signal(signal.SIGSTOP)
    gate.open()
    gate.reached("finished")
    until(lambda: "Running jobs go on" in worker.log.read_text())
    cluster.server.send_signal(signal.SIGCONT)
    assert job.result(30) == 1


def print_around(gate):
    gate.wait()
    for line in range(3):
        print("line", line)
        current_job().log(step=line, loss=line)
    gate.mark("printed")
    until(lambda: gate.marks("end"))
    print("last line")
    with current_job().stage("last"):
        return "result"


def test_a_job_that_has_printed_is_recorded_whole_while_redis_is_full(cluster, gate):
    cluster.worker()
    job = cluster.pool.submit(print_around, gate)
    gate.reached()
    cluster.redis.config_set("maxmemory", 1)
    gate.open()
    until(lambda: "errorstat_OOM" in cluster.redis.info("errorstats"), what="a refused write")
    gate.mark("end")

    assert job.result(30) == "result"

    assert job.logs() == "line 0\nline 1\nline 2\nlast line\n"
    assert len(job.history("loss")) == 3
    cluster.redis.config_set("maxmemory", 0)
