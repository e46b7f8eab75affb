import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tasks_pkg import Cause, JobFailed, Pool, current_job
from tests.support.cluster import LONG_LEASE, SHORT_LEASE, is_alive
from tests.support.inside import causes, echo, held, leave_mark, until


def test_promise_1_an_accepted_job_is_never_lost_whichever_process_dies(cluster, gate):
    worker, monitor = cluster.worker(JOBYARD_LEASE=SHORT_LEASE), cluster.monitor()
    running = cluster.pool.submit(held, gate)
    gate.reached()
    code = (
        "import os, tasks_pkg; print(tasks_pkg.Pool().submit(abs, -1).id, flush=True); os.abort()"
    )
    accepted = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    for process in (cluster.server, worker, monitor):
        process.kill()
        process.wait()

    cluster.start_server()
    cluster.worker(wait=False)
    cluster.monitor()
    gate.open()
    assert (running.result(), cluster.pool.get_job(accepted).result()) == (2, 1)
    assert causes(running) == [Cause.LOST, Cause.COMPLETED]


def test_two_monitors_requeue_a_dead_workers_job_once_with_what_it_saved(cluster, gate):
    def train():
        if Path("checkpoint").exists():
            return Path("checkpoint").read_text()
        Path("checkpoint").write_text("saved")
        current_job().save("checkpoint")
        return gate.wait()

    cluster.monitor(wait=False), cluster.monitor(wait=False)
    worker = cluster.worker(JOBYARD_LEASE=SHORT_LEASE)
    job = cluster.pool.submit(train)
    gate.reached()
    worker.kill()
    until(lambda: job.status == "queued")
    assert f"The worker {worker.name} stopped renewing its lease" in job.why()
    cluster.await_rounds(5)
    assert cluster.redis.llen(b"default\x06\x163") == 1
    cluster.worker()
    assert job.result() == "saved"


def test_promise_2_a_frozen_worker_that_thaws_writes_nothing_and_kills_its_process(cluster, gate):
    def train():
        current_job().on_stop(lambda: gate.mark("graceful"))
        gate.mark("started")
        until(lambda: gate.marks(f"end{current_job().attempt}"))
        return current_job().attempt

    cluster.monitor(wait=False)
    frozen = cluster.worker()
    job = cluster.pool.submit(train)
    old = gate.reached()
    frozen.send_signal(signal.SIGSTOP)
    cluster.expire_lease(job, frozen)
    cluster.worker(wait=False)
    new = gate.reached(times=2)
    assert is_alive(old)
    frozen.send_signal(signal.SIGCONT)
    until(lambda: not is_alive(old))
    assert (is_alive(new), job.status, gate.marks("graceful")) == (True, "running", [])
    gate.mark("end2")
    assert job.result() == 2


def test_an_attempt_that_finished_while_its_worker_was_frozen_changes_nothing(cluster, gate):
    def train():
        if current_job().attempt == 1:
            gate.wait()
        Path(f"from{current_job().attempt}").touch()
        current_job().log(attempt=current_job().attempt)
        return current_job().attempt

    cluster.monitor(wait=False)
    frozen = cluster.worker()
    job = cluster.pool.submit(train)
    old = gate.reached()
    frozen.send_signal(signal.SIGSTOP)
    gate.open()
    until(lambda: not is_alive(old))
    cluster.expire_lease(job, frozen)
    cluster.worker(wait=False)
    assert job.result() == 2
    frozen.send_signal(signal.SIGCONT)
    until(lambda: "ends: superseded" in frozen.log.read_text())
    assert (job.result(), job.files(), job.history("attempt")) == (2, ["from2"], [(0, 2)])
    assert len(cluster.redis.keys(f"jobyard:file:{job.id}*")) == 1


def test_promise_3_a_job_rides_out_restarts_and_an_outage_of_three_leases(cluster, new_gate):
    cluster.lease = SHORT_LEASE
    cluster.monitor(wait=False)
    cluster.worker(slots=3)
    long, short = new_gate(), new_gate()
    jobs = [cluster.pool.submit(held, gate) for gate in (long, short)]
    long.reached(), short.reached()
    for _ in range(3):
        cluster.kill_server()
        cluster.start_server()
        cluster.await_rounds(2)

    cluster.kill_server()
    # The outage's length is the input. No outcome depends on how much happens within it.
    outage_ends = time.monotonic() + 3 * cluster.lease
    short.open()
    short.reached("finished")
    late_monitor = cluster.monitor(wait=False)
    until(lambda: "Cannot reach the pool" in late_monitor.log.read_text())
    until(lambda: time.monotonic() > outage_ends)
    assert late_monitor.poll() is None
    cluster.start_server()
    assert jobs[1].result() == 1
    assert cluster.pool.submit(echo, "new").result() == "new"
    cluster.await_leases(1.2)
    long.open()
    assert jobs[0].result() == 1
    assert len(long.marks("started")) == 1


def test_a_frozen_redis_costs_no_lease_and_a_waiting_client_rides_it_out(cluster, gate):
    cluster.lease = SHORT_LEASE
    cluster.monitor(wait=False)
    cluster.worker()
    job = cluster.pool.submit(held, gate)
    gate.reached()
    code = f"import tasks_pkg; job = tasks_pkg.Pool().get_job({job.id!r}); print(job.result())"
    client = cluster.spawn([sys.executable, "-c", code], "client")
    until(lambda: cluster.redis.pubsub_numsub(f"jobyard:job:{job.id}")[0][1])
    cluster.server.send_signal(signal.SIGSTOP)
    time.sleep(1.2 * cluster.lease)  # The length of the freeze is the input.
    assert client.poll() is None
    cluster.server.send_signal(signal.SIGCONT)
    cluster.await_rounds(3)
    cluster.kill_server()
    cluster.start_server()
    gate.open()
    assert client.wait() == 0
    assert client.log.read_text().endswith("1\n")


def test_the_broker_holds_nothing_that_a_visibility_timeout_could_deliver_again(pool, shared, gate):
    job = pool.submit(held, gate)
    gate.reached()
    shared.await_rounds(2)
    assert shared.redis.keys("unacked*") == shared.redis.keys("default*") == []
    gate.open()
    assert job.result() == 1


def test_a_worker_that_alone_is_cut_off_counts_as_lost(cluster, proxy, gate):
    cluster.monitor(wait=False)
    cluster.worker(JOBYARD_URL=proxy.url, JOBYARD_LEASE=SHORT_LEASE)
    job = cluster.pool.submit(held, gate)
    old = gate.reached()
    proxy.cut()
    until(lambda: job.status == "queued")
    assert is_alive(old)
    proxy.restore()
    gate.reached(times=2)
    assert not is_alive(old)
    gate.open()
    assert job.result() == 2


def test_lost_replies_double_nothing(cluster, proxy, gate):
    cluster.worker(JOBYARD_URL=proxy.url)
    proxy.lose_reply_to(b'"retries"')
    job = Pool(proxy.url).options(draft=True).submit(held, gate)
    assert (proxy.has_lost_it, cluster.pool.list_jobs()) == (True, [job])

    proxy.lose_reply_to(b'"ticket"')
    cluster.pool.get_job(job.id).launch()
    gate.reached()
    assert proxy.has_lost_it
    proxy.lose_reply_to(b"completed")
    gate.open()
    until(lambda: proxy.has_lost_it)
    assert (job.result(), causes(job)) == (1, [Cause.COMPLETED])


def test_a_job_that_kills_its_worker_every_time_fails_and_says_so(cluster):
    def poison():
        psutil.Process().parent().parent().kill()
        signal.pause()

    cluster.monitor(wait=False)
    worker = cluster.worker()
    job = cluster.pool.options(retries=5).submit(poison)
    for _ in range(3):
        worker.wait(45)
        cluster.expire_lease(job, worker)
        worker = cluster.worker()
    with pytest.raises(JobFailed, match=r"(?s)3 attempts lost their workers.*may be what kills"):
        job.result()
    assert causes(job) == [Cause.LOST] * 3


def test_a_stopping_job_whose_worker_dies_ends_stopped(cluster, gate):
    cluster.monitor(wait=False)
    worker = cluster.worker()
    job = cluster.pool.submit(held, gate)
    gate.reached()
    worker.kill()
    assert job.stop().status == "stopping"
    cluster.expire_lease(job, worker)
    assert (job.status, causes(job)) == ("stopped", [Cause.STOPPED])


def test_200_short_jobs_under_very_frequent_rounds_each_complete_once(cluster, gate):
    cluster.period = 0.005
    cluster.monitor(wait=False), cluster.monitor()
    cluster.worker(slots=3, wait=False)
    jobs = [cluster.pool.submit(leave_mark, gate, index) for index in range(200)]
    assert all(job.wait() for job in jobs)
    cluster.await_rounds(10)
    assert [causes(job) for job in jobs] == [[Cause.COMPLETED]] * 200
    assert sorted(map(int, gate.marks("order"))) == list(range(200))


@pytest.mark.parametrize("popped", [2, 5])
def test_tickets_that_were_popped_and_never_claimed_are_sent_again_in_order(cluster, gate, popped):
    jobs = [cluster.pool.submit(leave_mark, gate, index) for index in range(5)]
    line = b"default\x06\x163"
    cluster.redis.rpop(line, popped)
    cluster.lease = 2.5  # It sets the monitor's patience with tickets. No job runs under it.
    cluster.monitor()
    until(lambda: cluster.redis.llen(line) == 5)
    cluster.await_leases(0.5)
    assert cluster.redis.llen(line) == 5
    cluster.worker(JOBYARD_LEASE=LONG_LEASE)
    assert all(job.wait() for job in jobs)
    assert gate.marks("order") == list("01234")


@pytest.mark.parametrize("status", ["stopped", "failed"])
def test_the_monitor_ends_an_attempt_whose_live_worker_does_not(cluster, status):
    from tasks_pkg.model.pool.worker_info import WorkerInfo
    from tasks_pkg.store.workers.registry import Lease

    cluster.monitor()
    job = cluster.pool.options(grace=0, timeout=0.1 if status == "failed" else None).submit(echo)
    stuck, writer = WorkerInfo("id", "stuck", "host", 1, (), 1, ""), cluster.store.attempt(job.id)
    writer.claim(job.id, stuck.id, stuck.name, LONG_LEASE)
    if status == "stopped":
        job.stop()
    leases = [Lease(job.id, writer.token, process_alive=True)]
    # The first heartbeat sets the deadline, one lease ahead. The others keep the lease alive.
    cluster.store.workers.heartbeat(stuck, 2, leases)
    until(lambda: cluster.store.workers.heartbeat(stuck, LONG_LEASE, leases).superseded)
    assert job.status == status
    assert causes(job) == [Cause.STOPPED if status == "stopped" else Cause.TIMEOUT]


def test_the_monitor_leaves_no_file_and_exits_on_sigterm(cluster, project):
    monitor = cluster.monitor(cwd=project.root)
    monitor.terminate()
    assert monitor.wait() == 0
    assert os.listdir() == []
