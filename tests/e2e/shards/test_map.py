import itertools
import os
import threading

import pytest

from tasks_pkg import InvalidInput, JobFailed
from tasks_pkg.client.mapping import next_size
from tasks_pkg.store.connection import client


def test_many_calls_share_few_jobs_come_in_order_and_leave_nothing(pool, shared):
    list(pool.map(abs, [1]))
    blobs = set(shared.redis.keys("jobyard:blob:*"))
    results = list(pool.map(lambda x: (x * x, os.getpid()), range(30_000)))
    assert [square for square, _ in results] == [x * x for x in range(30_000)]
    assert 1 < len({pid for _, pid in results}) < 100
    assert pool.list_jobs() == []
    assert len(set(shared.redis.keys("jobyard:blob:*")) - blobs) <= 1  # The function's.
    assert list(pool.map(abs, [])) == []


def test_an_endless_iterable_is_read_only_a_window_ahead_and_closing_ends_the_jobs(pool):
    source = itertools.count()
    results = pool.options(max_parallel=3).map(lambda x: -x, source, chunksize=10)
    assert list(itertools.islice(results, 25)) == [-x for x in range(25)]
    assert next(source) <= 60
    results.close()
    assert pool.list_jobs() == []


def test_an_items_own_error_is_raised_after_the_results_before_it(pool):
    seen = []
    with pytest.raises(ZeroDivisionError) as raised:
        seen.extend(pool.map(lambda x: 7 // (7 - x), range(20), chunksize=5))
    assert seen == [7 // (7 - x) for x in range(7)]
    assert "index 7" in raised.value.__notes__[0]
    assert isinstance(raised.value.__cause__, JobFailed)
    assert [job.status for job in pool.list_jobs()] == ["failed"]


def test_an_error_of_the_iterable_comes_in_its_turn(pool):
    seen = []
    with pytest.raises(ZeroDivisionError):
        seen.extend(pool.map(str, (1 // x for x in (1, -1, 0, 2))))
    assert seen == ["1", "-1"]


def test_with_the_cache_on_only_new_items_run(pool, gate):
    def note(x):
        gate.mark("ran", x)
        return x

    for items in ([1, 2], [3, 2, 1]):
        assert list(pool.options(cache=True).map(note, items)) == items
    assert sorted(gate.marks("ran")) == ["1", "2", "3"]


@pytest.mark.parametrize("args", [(abs, 3), (abs, [1], 0), ("abs", [1])])
def test_a_wrong_call_is_refused_before_any_result_is_asked_for(pool, args):
    with pytest.raises(InvalidInput):
        pool.map(*args)


def test_chunks_follow_the_time_and_the_bytes_of_the_last():
    assert next_size(100, seconds=1e-4, volume=1000) == 1600
    assert next_size(100, seconds=5, volume=1000) == 10
    assert next_size(100, seconds=1e-4, volume=40_000_000) == 10
    assert next_size(1, seconds=3600, volume=1) == 1


def test_a_function_that_changes_meanwhile_poisons_no_entry(pool):
    scale, cached = [1], pool.options(cache=True, max_parallel=1)

    def scaled(x):
        return x * scale[0]

    results = cached.map(scaled, [1, 2, 3])
    scale[0] = 100
    assert list(results) == [1, 2, 3]
    assert list(cached.map(scaled, [1, 2, 3])) == [100, 200, 300]


def test_results_come_before_an_error_in_place_and_before_an_item_that_cannot_travel(pool):
    seen = []
    with pytest.raises(ZeroDivisionError):
        seen.extend(pool.options(in_place=True).map(lambda x: 6 // x, [3, 2, 0], chunksize=3))
    with pytest.raises(InvalidInput, match="cannot be pickled"):
        seen.extend(pool.map(str, [4, 5, (x for x in "")], chunksize=1))
    assert (seen, os.listdir()) == ([2, 3, "4", "5"], [])


def test_it_rides_out_an_outage_between_two_results(cluster, monkeypatch):
    cluster.worker()
    results = cluster.pool.options(max_parallel=1).map(abs, restart_at(cluster, 2), chunksize=1)
    monkeypatch.setattr(client, "TIMEOUT", 0.01)
    assert list(results) == [0, 1, 2, 3]


def restart_at(cluster, moment):
    for x in range(4):
        if x == moment:
            cluster.kill_server()
            threading.Timer(0.3, cluster.start_server).start()
        yield x
