"""Jobs use a pool that has a password, through their worker."""

import os
import stat
from pathlib import Path

import pytest

from tasks_pkg import Pool
from tasks_pkg.model.places.address import Address
from tasks_pkg.store import Store
from tasks_pkg.store.connection.client import RedisClient
from tasks_pkg.store.relay import PoolRelay
from tests.support.inside import echo


@pytest.fixture
def login(cluster):
    """The query of an address for a user of database 3. Nobody else may run a script."""
    cluster.redis.execute_command("ACL SETUSER lab on >hunter2 ~* &* +@all -@admin")
    cluster.redis.execute_command("ACL SETUSER default -evalsha")
    return "?virtual_host=3&username=lab&password=hunter2"


@pytest.fixture
def relayed(proxy, login, tmp_path):
    """A client of a relay, which reaches the pool through the proxy."""
    relay = PoolRelay(Store(RedisClient(Address.parse(proxy.url + login))), tmp_path)
    yield RedisClient(relay.address)
    relay.close()


@pytest.mark.parametrize("home", ["short", "a long name " * 10])
def test_a_step_copies_a_file_from_the_workers_store_and_sees_no_password(cluster, login, home):
    url = cluster.url + login
    settings = {"JOBYARD_HOME": cluster.folder / home, "JOBYARD_FILES": cluster.folder / "files"}
    cluster.worker(wait=False, JOBYARD_URL=url, **settings)
    pool = Pool(url)
    first = pool.run("echo handed on > a.txt")
    second = pool.options(after=first).run("jobyard cp $JOBYARD_AFTER:a.txt . && cat a.txt && env")
    second.result()
    assert "handed on" in second.logs()
    assert "hunter2" not in second.logs()


def test_a_function_submits_a_job_and_waits_for_it(cluster, login):
    cluster.worker(slots=2, wait=False, JOBYARD_URL=cluster.url + login)
    job = Pool(cluster.url + login).submit(lambda: Pool().submit(echo, 7).result())
    assert job.result() == 7


def test_only_the_workers_user_can_reach_the_socket(cluster, login):
    cluster.worker(wait=False, JOBYARD_URL=cluster.url + login)
    url = Pool(cluster.url + login).submit(lambda: os.environ["JOBYARD_URL"]).result()
    path = Path(url.removeprefix("redis+socket://").partition("?")[0])
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700


def test_a_pipeline_that_is_large_both_ways_gets_through(relayed):
    texts = [os.urandom(500_000) for _ in range(10)]
    assert relayed.pipeline([("ECHO", text) for text in texts]) == texts


@pytest.mark.parametrize("fault", ["silence", "cut"])
def test_a_jobs_client_recovers_from_a_fault_behind_the_relay(relayed, proxy, fault):
    relayed.now()
    getattr(proxy, fault)()
    proxy.restore()
    assert relayed.now()
