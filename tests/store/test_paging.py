"""Reads of many items, of which no one command or round trip may grow with the whole."""

import pytest

from tasks_pkg.model.codec import encode
from tasks_pkg.model.record import JobFile
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import SCAN_PAGE

NAMES = [f"name{number}" for number in range(3 * SCAN_PAGE)]


@pytest.fixture
def scans(cluster):
    """Counts the calls of one kind of scan."""
    yield lambda kind: cluster.redis.info("commandstats")[f"cmdstat_{kind}scan"]["calls"]
    cluster.redis.flushall()


def test_a_sorted_set_is_read_in_pages_and_keeps_its_order(cluster, scans):
    cluster.redis.zadd("index", {name: hash(name) % 7 for name in NAMES})
    in_order = [name.decode() for name in cluster.redis.zrange("index", 0, -1)]
    assert cluster.store.client.sorted_members("index") == in_order
    assert scans("z") > 1


def test_a_set_is_read_in_pages(cluster, scans):
    cluster.redis.sadd("set", *NAMES)
    assert cluster.store.client.set_members("set") == sorted(NAMES)
    assert scans("s") > 1


def test_a_jobs_files_are_listed_in_pages(cluster, scans):
    cluster.redis.hset(
        keys.files("output"), mapping=dict.fromkeys(NAMES, encode(JobFile(link="a")))
    )
    assert list(cluster.store.outputs.files("output")) == sorted(NAMES)
    assert scans("h") > 1
