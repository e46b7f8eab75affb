"""The network forgets every open connection without a word, as a NAT or a VPN may."""

from tasks_pkg import Pool
from tests.support.cluster import SHORT_LEASE
from tests.support.inside import echo, held, until


def test_a_running_job_keeps_its_lease_and_is_recorded(cluster, proxy, gate):
    cluster.monitor()
    worker = cluster.worker(JOBYARD_URL=proxy.url, JOBYARD_LEASE=SHORT_LEASE)
    job = cluster.pool.submit(held, gate)
    gate.reached()
    proxy.silence()
    cluster.await_heartbeats(worker, 2)
    proxy.silence()
    gate.open()
    assert job.result(45) == 1


def test_a_long_lived_client_submits_and_waits(cluster, proxy):
    cluster.worker()
    pool = Pool(proxy.url)
    pool.submit(echo, bytes(1000)).result()
    proxy.silence()
    assert pool.submit(echo, bytes(2000)).result(45) == bytes(2000)


def test_a_worker_goes_on_taking_tickets_and_control_commands(cluster, proxy):
    cluster.monitor(JOBYARD_URL=proxy.url, JOBYARD_LEASE=SHORT_LEASE)
    worker = cluster.worker(JOBYARD_URL=proxy.url, JOBYARD_LEASE=SHORT_LEASE)
    control = cluster.celery().control
    until(lambda: control.ping([worker.name]))
    proxy.silence()
    jobs = [cluster.pool.submit(echo, 1), cluster.pool.options(cpus=0.1).submit(echo, 2)]
    # Both limits are below the 30 s for which kombu would wait on a socket.
    assert [job.result(25) for job in jobs] == [1, 2]
    until(lambda: control.ping([worker.name]), timeout=20)


def test_a_worker_shuts_down_and_leaves_the_list(cluster, proxy):
    worker = cluster.worker(JOBYARD_URL=proxy.url)
    proxy.silence()
    worker.terminate()
    assert worker.wait(25) == 0
    assert cluster.redis.zcard("jobyard:workers") == 0
