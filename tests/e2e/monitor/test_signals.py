"""What any Celery client can do to a job, through its backend entry or a revoke."""

import dataclasses
import signal

import pytest

from scheduler.monitor import Monitor
from tasks_pkg import Cause, current_job
from tasks_pkg.settings import Settings
from tests.support.cluster import is_alive
from tests.support.inside import echo, held, until


def graceful(gate):
    current_job().on_stop(lambda: gate.mark("graceful"))
    return held(gate)


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        ("STOPPING", Cause.STOPPED),
        *((state, Cause.STATUS_CHANGED) for state in ("SUCCESS", "FAILURE", "REVOKED")),
    ],
)
def test_a_status_set_from_outside_stops_the_job_gracefully(pool, shared, gate, status, cause):
    job = pool.submit(graceful, gate)
    gate.reached()
    shared.celery().backend.store_result(job.id, None if status[0] == "S" else ValueError(), status)
    assert job.wait()
    assert (job.status, job.attempts[0].cause) == ("stopped", cause)
    assert gate.marks("graceful")


def test_a_forgotten_job_is_reset_and_killed(pool, shared, gate):
    job = pool.submit(held, gate)
    pid = gate.reached()
    shared.celery().AsyncResult(job.id).forget()
    until(lambda: job.status == "created" and not is_alive(pid))
    assert job.attempts[0].cause is Cause.RESET
    assert "forgotten" in job.why()


def test_it_takes_four_rounds_in_a_row_however_many_monitors_there_are(cluster, caplog):
    job = cluster.pool.submit(echo)
    cluster.store.attempt(job.id).claim(job.id, "id", "name", 600)
    entry = f"celery-task-meta-{job.id}"
    settings = dataclasses.replace(Settings(), monitor_period=600)
    monitors = [Monitor(settings, cluster.store) for _ in range(3)]

    def rounds(count):
        for _ in range(count):
            cluster.redis.hdel("jobyard:round", "at")
            for monitor in monitors:
                monitor.run_round()
        return job.status

    cluster.redis.delete(entry)
    assert rounds(3) == "running"
    assert caplog.text.count("It is reset if that lasts") == 3
    cluster.redis.set(entry, '{"status": "PROGRESS"}')
    assert rounds(1) == "running"
    cluster.redis.set(entry, '{"status": "PENDING"}')
    assert rounds(3) == "running"
    cluster.redis.set(entry, "garbled")
    assert rounds(5) == "running"
    cluster.redis.delete(entry)
    cluster.redis.lpush(entry, "of the wrong type")
    assert rounds(5) == "running"
    cluster.redis.delete(entry)
    assert rounds(1) == "created"


def test_with_no_monitor_the_claim_and_the_finish_obey_the_entry(cluster, gate):
    backend = cluster.celery().backend
    queued, running = cluster.pool.submit(echo), cluster.pool.submit(held, gate)
    backend.mark_as_revoked(queued.id)
    cluster.worker()
    gate.reached()
    backend.mark_as_revoked(running.id)
    gate.open()
    assert running.wait()
    assert (queued.status, queued.attempts, running.status) == ("stopped", [], "stopped")


def test_a_setting_turns_the_outside_signals_off(cluster, new_gate):
    cluster.monitor(wait=False, JOBYARD_OUTSIDE_SIGNALS="off")
    cluster.worker(slots=2, JOBYARD_OUTSIDE_SIGNALS="off")
    gate, celery = new_gate(), cluster.celery()
    jobs = [cluster.pool.submit(held, gate) for _ in range(2)]
    gate.reached(times=2)
    celery.AsyncResult(jobs[0].id).forget()
    celery.backend.mark_as_revoked(jobs[1].id)
    cluster.await_rounds(6)
    gate.open()
    assert [job.result() for job in jobs] == [1, 1]


@pytest.mark.parametrize("terminate", [False, True])
@pytest.mark.parametrize("ticket", ["", ".2"])
def test_a_revoke_of_any_ticket_stops_the_job_gracefully(pool, shared, gate, terminate, ticket):
    job = pool.options(queue="nobody").submit(graceful, gate).reset().launch("default")
    gate.reached()
    shared.celery().AsyncResult(job.id + ticket).revoke(terminate=terminate, signal="SIGKILL")
    assert job.wait()
    assert (job.why(), bool(gate.marks("graceful"))) == (
        "Stopped: It was revoked through Celery.",
        True,
    )
    gate.open()
    assert job.resume().result() == 2


def test_a_revoke_holds_with_only_a_monitor_or_only_a_leaving_worker(cluster, gate):
    def lingers():
        signal.signal(signal.SIGTERM, lambda *_: gate.mark("termed"))
        gate.wait()

    monitor = cluster.monitor()
    queued = cluster.pool.submit(echo)
    cluster.celery().AsyncResult(queued.id).revoke()
    assert queued.wait()
    monitor.kill()

    worker = cluster.worker()
    running = cluster.pool.submit(lingers)
    gate.reached()
    worker.terminate()
    gate.reached("termed")
    cluster.celery().AsyncResult(running.id).revoke()
    until(lambda: running.status == "stopping")
    gate.open()
    worker.wait()
    assert (queued.status, running.status) == ("stopped", "stopped")
