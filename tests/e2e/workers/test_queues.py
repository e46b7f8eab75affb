import signal
import threading
from unittest.mock import MagicMock

import pytest

from tasks_pkg import Pool
from tests.support.cluster import jobyard
from tests.support.inside import echo, held, leave_mark, until


def run_in_order(cluster, gate, plan):
    return [
        cluster.pool.options(queue=queue, priority=priority).submit(leave_mark, gate, mark)
        for mark, queue, priority in plan
    ]


def test_queues_are_first_in_first_out_in_the_order_given_through_five_restarts(cluster, new_gate):
    for _ in range(5):
        gate = new_gate()
        plan = [("b1", "b", "normal"), ("a1", "a", "normal"), ("b2", "b", "normal")]
        plan += [("low", "a", "low"), ("a2", "a", "normal"), ("high", "b", "high")]
        jobs = run_in_order(cluster, gate, plan)
        worker = cluster.worker("a,b", wait=False)
        assert all(job.wait() for job in jobs)
        assert gate.marks("order") == ["high", "a1", "a2", "b1", "b2", "low"]
        worker.terminate()
        assert worker.wait() == 0


def test_a_worker_takes_its_queues_in_turn_if_asked(cluster, gate):
    jobs = run_in_order(cluster, gate, [(queue, queue, "normal") for queue in "aaabbb"])
    cluster.worker("a,b", JOBYARD_QUEUE_ORDER="turns")
    assert all(job.wait() for job in jobs)
    assert "".join(gate.marks("order")) == "ababab"


def test_a_worker_that_takes_turns_still_serves_its_reservations_first(cluster, gate):
    worker = cluster.worker(JOBYARD_QUEUE_ORDER="turns")
    urgent = cluster.pool.options(priority="high")
    urgent.options(cpus=1).submit(held, gate)
    gate.reached()
    jobs = [
        urgent.options(cpus=1).submit(leave_mark, gate, "reserved"),
        urgent.submit(leave_mark, gate, "plain"),
    ]
    cluster.await_heartbeats(worker, 2)
    gate.open()
    assert all(job.wait() for job in jobs)
    assert gate.marks("order") == ["reserved", "plain"]


def test_a_busy_worker_hoards_nothing_so_a_second_takes_the_oldest(cluster, gate):
    cluster.monitor(wait=False)
    cluster.worker()
    first = cluster.pool.submit(held, gate)
    gate.reached()
    jobs = run_in_order(cluster, gate, [(mark, "default", "normal") for mark in "123"])
    cluster.await_rounds(1)
    assert jobs[2].why() == "Waits for a slot: 2 jobs ahead of it in 'default', with 1 slot busy."

    second = cluster.worker()
    assert all(job.wait() for job in jobs)
    assert gate.marks("order") == ["1", "2", "3"]
    assert ({job.worker for job in jobs}, first.status) == ({second.name}, "running")


def test_a_freed_slot_wakes_celerys_event_loop():
    from workers.celery_app import SlotPool

    calls = []
    pool = SlotPool(1)
    pool.register_with_event_loop(type("Hub", (), {"call_soon": staticmethod(calls.append)}))
    pool.on_apply(lambda: None, (), {}, lambda _: None)
    pool.join()
    assert len(calls) == 1


def test_celerys_signal_handler_does_not_wait_for_a_busy_slot():
    from workers.celery_app import SlotPool

    pool, released = SlotPool(1), threading.Event()
    pool.register_with_event_loop(MagicMock())
    slot = pool.on_apply(released.wait, (30,), {}, lambda _: None)
    until(slot.f.running)
    pool.stop()
    assert not slot.f.done()
    released.set()
    pool.join()
    assert slot.f.done()


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGKILL])
def test_a_worker_leaves_no_key_behind(cluster, signum):
    cluster.monitor()
    worker = cluster.worker()
    pattern = f"*{cluster.pool.list_workers()[0].id}*"
    assert cluster.redis.keys(pattern)
    worker.send_signal(signum)
    until(lambda: not cluster.redis.keys(pattern))


def test_celerys_own_broker_flag_is_enough(cluster):
    cluster.worker(flags=["-b", cluster.url], JOBYARD_URL="")
    assert cluster.pool.submit(echo, 1).result() == 1


def test_a_password_and_a_database_work_and_the_password_reaches_no_job_or_log(cluster):
    cluster.redis.execute_command("ACL SETUSER lab on >hunter2 ~* &* +@all")
    url = f"redis+socket://{cluster.socket}?virtual_host=3&username=lab&password=hunter2"
    worker = cluster.worker(wait=False, JOBYARD_URL=url, JOBYARD_FILES="memory://u:hunter2@x")
    job = Pool(url).run("env")
    job.result()
    assert "JOBYARD_JOB_ID" in job.logs()
    assert "hunter2" not in job.logs() + worker.log.read_text()
    assert cluster.pool.list_jobs() == []


def test_promise_8_a_waiting_job_says_why_and_nothing_expires(cluster, capsys):
    cluster.worker("gpu")
    job = cluster.pool.options(queue="gup").submit(echo)
    assert "No worker serves the queue 'gup'" in capsys.readouterr().err
    for words in ("no worker serves this queue", "Did you mean 'gpu'", "No monitor is alive"):
        assert words in job.why()
    assert "jobyard launch" in cluster.pool.options(draft=True).submit(echo).why()

    done = cluster.pool.options(queue="gpu").submit(echo)
    done.wait()
    assert cluster.redis.info("keyspace")["db0"]["expires"] == 0


def test_a_drained_worker_finishes_its_jobs_and_takes_no_more_until_told(cluster, gate):
    worker = cluster.worker(slots=2)
    running = cluster.pool.submit(held, gate)
    gate.reached()
    assert "has 1 job to finish" in jobyard("drain", worker.name).stdout
    later = cluster.pool.submit(echo, 1)
    gate.open()
    assert running.result() == 1
    until(lambda: cluster.pool.list_workers()[0].state == "drained")
    cluster.await_heartbeats(worker, 2)
    assert later.attempts == []
    assert "draining" in later.why()

    jobyard("drain", "--undo", worker.name.partition("@")[0])
    assert later.result() == 1
    worker.send_signal(signal.SIGINT)
    worker.wait()
    assert cluster.pool.list_workers() == []
