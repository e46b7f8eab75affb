"""A worker whose pool is upgraded under it exits, instead of trying again for ever."""

from tasks_pkg.store import keys
from tasks_pkg.store.schema import FORMAT
from tests.support.cluster import is_alive
from tests.support.inside import held, until


def exit_code_after_upgrade(cluster, worker):
    cluster.redis.set(keys.format(), FORMAT + 1)
    try:
        return worker.wait(45)
    finally:
        cluster.redis.set(keys.format(), FORMAT)  # The fixture checks the store afterwards.


def test_an_idle_worker_says_why_it_exits(cluster):
    worker = cluster.worker()
    assert exit_code_after_upgrade(cluster, worker) == 1
    log = worker.log.read_text()
    assert log.count("Upgrade Jobyard here. This worker exits") == 1
    assert "Traceback" not in log


def test_a_busy_worker_ends_its_job_and_exits(cluster, gate):
    worker = cluster.worker()
    cluster.pool.submit(held, gate)
    pid = gate.reached()
    assert exit_code_after_upgrade(cluster, worker) == 1
    until(lambda: not is_alive(pid))
    assert "Traceback" not in worker.log.read_text()
