"""Emptying the trash takes bounded work, whatever is in it."""

import socket

import pytest

from tasks_pkg import Pool
from tasks_pkg.model.codec import encode
from tasks_pkg.model.record import Stored
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import PAGE
from tests.support.inside import until


def discard(cluster, files):
    cluster.redis.sadd(keys.trash(), *map(encode, files))


def on_a_vanished_host(count):
    return [Stored(f"/nowhere/job/token/{number}", 1, "", "vanished") for number in range(count)]


@pytest.fixture
def leftover(cluster, tmp_path):
    """A file of this machine's, which some other machine has failed to delete."""
    path = tmp_path / "job/token/file"
    path.parent.mkdir(parents=True)
    path.touch()
    discard(cluster, [Stored(str(path), 0, "", socket.gethostname())])
    cluster.store.outputs.trash.empty(lambda _: False)
    return path


def test_what_could_not_be_deleted_is_not_tried_by_the_next_delete(cluster):
    discard(cluster, on_a_vanished_host(200))
    cluster.pool.run("true").stop().delete()
    tried = []
    cluster.store.outputs.trash.empty(tried.append)
    assert (tried, cluster.redis.scard(keys.trash_leftovers())) == ([], 200)


def test_a_worker_deletes_a_leftover_that_it_can_reach(cluster, leftover):
    cluster.worker()
    until(lambda: not (leftover.exists() or cluster.redis.exists(keys.trash_leftovers())))


def test_pruning_deletes_a_leftover_that_it_can_reach(cluster, leftover):
    cluster.pool.prune(older_than=0)
    assert not leftover.exists()


def test_a_worker_tries_one_page_of_undeletable_leftovers_at_a_time(cluster):
    discard(cluster, on_a_vanished_host(3 * PAGE))
    trash, tried = cluster.store.outputs.trash, []
    trash.empty(lambda _: False)
    cursor = trash.retry_some(tried.append, 0)
    assert len(tried) < 2 * PAGE
    while cursor:
        cursor = trash.retry_some(tried.append, cursor)
    assert len(set(tried)) == 3 * PAGE


def test_many_files_in_redis_are_deleted_in_a_few_round_trips(cluster, proxy):
    contents = {str(number): b"x" for number in range(3 * PAGE)}
    cluster.store.file_chunks.write_many(len(contents), contents.items())
    discard(cluster, [Stored(f"pool:{name}", 1, "") for name in contents])
    connection = Pool(proxy.url)._connection
    proxy.delay, before = 0.02, proxy.round_trips
    connection.empty_trash()
    assert proxy.round_trips - before < 20
    assert cluster.redis.keys() == [keys.format().encode()]
