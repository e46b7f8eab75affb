"""`jobyard shards --retry --wait` waits only while something could take the shards."""

import subprocess

import pytest

from tests.support.cluster import BIN, jobyard


@pytest.fixture
def failed(pool):
    shards = pool.shards({"a": 1}, size=1, retries=0)
    shards.take().fail("damaged")
    return shards


def test_it_ends_with_the_fix_when_there_is_no_consumer(failed):
    said = jobyard("shards", failed.id, "--retry", "--wait", code=1).stderr
    assert f'get_shards("{failed.id}").run(' in said
    assert failed.progress().todo == 1


def test_it_waits_for_a_job_that_takes_the_shards_late(pool, failed, gate):
    def consume():
        gate.wait()
        list(failed)

    job = pool.submit(consume)
    command = [BIN / "jobyard", "shards", failed.id, "--retry", "--wait"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as waiting:
        said = waiting.stderr.readline()
        gate.open()
        assert waiting.wait() == 0
    assert "in case an unfinished job takes them" in said
    job.result()
