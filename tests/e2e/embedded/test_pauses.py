"""The embedded pool goes on after its processes have been paused."""

import os
import time

from tasks_pkg import Pool
from tests.support.cluster import MARKER, SHORT_LEASE, jobyard, marked_processes
from tests.support.embedded import daemon_of, processes_of, server_client
from tests.support.inside import echo, held, until


def test_a_job_goes_on_through_a_pause_of_the_daemon(embedded, gate):
    job = Pool().submit(held, gate)
    gate.reached()
    daemon = daemon_of(embedded)
    with server_client() as client:

        def await_rounds(count):
            goal = int(client.hget("jobyard:round", "number")) + count
            until(lambda: int(client.hget("jobyard:round", "number")) >= goal)

        daemon.suspend()
        await_rounds(2)
        daemon.resume()
        await_rounds(1)
    gate.open()
    assert job.result() == 1
    assert daemon_of(embedded) == daemon


def test_a_job_goes_on_through_a_pause_of_all_that_outlasts_its_lease(embedded, gate, monkeypatch):
    monkeypatch.setenv("JOBYARD_LEASE", str(SHORT_LEASE))
    job = Pool().submit(held, gate)
    gate.reached()
    processes = processes_of(embedded)
    for process in processes:
        process.suspend()
    lease_ends = time.time() + SHORT_LEASE
    until(lambda: time.time() > lease_ends)
    for process in processes:
        process.resume()
    with server_client() as client:
        until(lambda: float(client.hget("jobyard:round", "at")) > lease_ends + 2)
    gate.open()
    assert job.result() == 1
    assert Pool().submit(echo, 3).result() == 3
    assert daemon_of(embedded) == processes[0]


def test_down_stops_a_pool_that_is_paused(embedded):
    jobyard("up")
    for process in processes_of(embedded):
        process.suspend()
    jobyard("down")
    assert marked_processes(os.environ[MARKER]) == []
