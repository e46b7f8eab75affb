import pytest

from tasks_pkg import JobyardError, Pool
from tasks_pkg.store import keys


def test_a_client_refuses_a_newer_format(cluster):
    cluster.redis.set(keys.format(), 99)
    with pytest.raises(JobyardError, match="Upgrade Jobyard"):
        Pool(cluster.url)


def test_a_worker_refuses_a_newer_format_without_a_traceback(cluster):
    cluster.redis.set(keys.format(), 99)
    worker = cluster.worker(wait=False)
    assert worker.wait() == 1
    assert "Upgrade Jobyard" in worker.log.read_text()
    assert "Traceback" not in worker.log.read_text()
