"""How a real server's errors reach the caller."""

import contextlib

import pytest

from tasks_pkg import JobyardError, PoolUnreachable
from tasks_pkg.store import keys
from tasks_pkg.store.connection.errors import ScriptError
from tasks_pkg.store.jobs.scripts import Reset
from tasks_pkg.store.scripting.bundle import bundle_of
from tasks_pkg.store.workers.registry import Drain
from tests.support.cluster import REPOSITORY, Cluster
from tests.support.programs import program
from tests.support.store.played import PlayedPool


@pytest.fixture(params=["redis-server", "valkey-server"])
def played(request):
    with contextlib.closing(Cluster(fsync="no", program=program(request.param))) as cluster:
        yield PlayedPool(cluster.store.with_retries(pytest.fail), cluster.redis)


def line_with(text, path):
    lines = (REPOSITORY / path).read_text().splitlines()
    return f"{path}:{next(number for number, line in enumerate(lines, 1) if text in line)}"


def test_an_error_in_a_script_names_the_real_file_and_line_and_is_not_retried(played):
    job = played.submit()
    played.redis.set(keys.events(), "not a stream")
    with pytest.raises(ScriptError, match="WRONGTYPE") as raised:
        played.stop(job)
    assert line_with("'XADD'", "tasks_pkg/store/events/hooks.lua") in str(raised.value)


def test_a_misspelt_field_is_an_error_and_not_nil(played):
    bundle = bundle_of(Reset)
    misspelt = bundle.text.replace("  outputs.free(job)", "  outputs.free(job.ouptut and job)")
    call = f'{{"args":{{"jobs":["{played.submit()}"],"request_id":"r"}},"binary_paths":[],"db":0}}'
    with pytest.raises(ScriptError, match=r"ending\.lua:\d+: A job has no field ouptut"):
        played.store.client.call(lambda redis: redis.eval(misspelt, 0, call), bundle)


def test_a_refused_command_is_not_taken_for_an_outage(played):
    played.redis.set(keys.paused_queues(), "not a set")
    with pytest.raises(JobyardError, match="refused a command: WRONGTYPE") as raised:
        played.store.queues.paused()
    assert not isinstance(raised.value, PoolUnreachable)


@pytest.mark.parametrize("how", ["command", "pipeline", "script"])
def test_a_server_that_takes_no_writes_is_an_outage_however_it_is_called(played, how):
    client = played.store.client.without_retries()
    calls = {
        "command": lambda: client.call(lambda redis: redis.set("a", 1)),
        "pipeline": lambda: client.pipeline([("GET", "a"), ("SET", "a", 1)]),
        "script": lambda: client.run(Drain("worker", draining=True)),
    }
    played.redis.hset(keys.worker("worker"), "description", "{}")
    played.redis.config_set("min-replicas-to-write", 1)
    with pytest.raises(PoolUnreachable, match="NOREPLICAS"):
        calls[how]()
