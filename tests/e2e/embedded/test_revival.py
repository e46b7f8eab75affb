"""A client that waits starts an embedded pool that has died, but not one that was stopped."""

import contextlib
import os
import subprocess

from tasks_pkg import Pool, PoolUnreachable
from tests.support.cluster import BIN, MARKER, jobyard, marked_processes
from tests.support.embedded import daemon_of, read_until
from tests.support.inside import echo, until


def kill_pool(home):
    daemon_of(home).kill()
    until(lambda: not marked_processes(os.environ[MARKER]))


def test_logs_that_are_followed_go_on_after_the_pools_death(embedded, gate):
    def work():
        print("begun")
        gate.wait()
        print("ended")

    job = Pool().submit(work)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([BIN / "jobyard", "logs", "-f", job.id], **pipes) as follower:
        read_until(follower.stdout, "begun")
        daemon_of(embedded).kill()
        gate.reached(times=2)
        gate.open()
        printed, said = follower.communicate()
    assert "ended" in printed
    assert "has died; starting it again" in said


def test_a_batch_is_waited_for_in_its_own_home_whatever_the_program_has_changed(
    embedded, monkeypatch, tmp_path
):
    batch = Pool().sweep(echo, value=[2])
    batch.wait()
    kill_pool(embedded)
    with monkeypatch.context() as patch:
        patch.setenv("JOBYARD_HOME", str(tmp_path / "another"))
        assert batch.wait(60)
    assert batch.results() == [2]


def test_a_pool_that_was_stopped_stays_down_even_if_it_had_died(embedded, capfd):
    job = Pool().submit(echo)
    job.wait()
    kill_pool(embedded)
    jobyard("down")
    with contextlib.suppress(PoolUnreachable):
        job.wait(1)
    assert "was stopped; waiting for `jobyard up`" in capfd.readouterr().err
    assert marked_processes(os.environ[MARKER]) == []


def test_down_is_not_undone_by_a_client_that_waits(embedded, gate):
    def work():
        print("begun")
        gate.wait()

    job = Pool().submit(work)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([BIN / "jobyard", "logs", "-f", job.id], **pipes) as follower:
        read_until(follower.stdout, "begun")
        jobyard("down")
        read_until(follower.stdout, "was stopped")
        gate.open()
        assert "is up." in jobyard("up").stderr
        assert follower.wait() == 0
