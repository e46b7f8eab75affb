"""Shards as a plain client sees them."""

import json
import os
import signal
import sys
import threading
from collections import Counter

import pytest

from tasks_pkg import InvalidInput, NotFound, Pool, PoolUnreachable, ShardsFailed, WrongState
from tests.support.cluster import REPOSITORY, SHORT_LEASE, jobyard
from tests.support.inside import until

HOLDER = """
import sys, tasks_pkg
shards = tasks_pkg.Shards(sys.argv[1])
first, last = shards.take(), shards.take()
first.done()
"""


def extent(shard):
    return shard.name, shard.start, shard.end


def start_holder(cluster, shards, then):
    command = [sys.executable, "-c", HOLDER + then, shards.id]
    return cluster.spawn(command, "holder", PYTHONPATH=REPOSITORY)


def test_a_failed_shard_and_a_lost_holders_are_all_that_is_left_to_do(cluster):
    cluster.lease = SHORT_LEASE
    cluster.monitor()
    shards = cluster.pool.shards({"a": 10, "b": 10}, size=3)
    assert shards.progress().todo == 8
    holders = [Pool().get_shards(shards.id) for _ in range(3)]
    taken = [holder.take() for holder in holders for _ in range(2)]
    lost = start_holder(cluster, shards, "import time; time.sleep(99)")
    until(lambda: shards.progress().done == 1)
    assert shards.take() is None
    for shard in taken[:5]:
        shard.done()
    taken[5].fail("It is damaged.")
    cluster.await_leases(2)
    assert shards.progress()[:4] == (1, 1, 6, 0)

    lost.kill()
    until(lambda: shards.progress().doing == 0)
    assert shards.progress()[:4] == (2, 0, 6, 0)
    assert not shards.finished
    assert sorted(map(extent, shards)) == [("b", 3, 6), ("b", 9, 10)]
    assert shards.finished
    assert shards.wait()


def test_a_range_that_fails_once_is_handed_out_once_more_than_there_are_epochs(pool):
    shards, counts = pool.shards({"a": 10, "b": 9}, size=3, epochs=2), Counter()
    for shard in shards:
        counts[extent(shard)] += 1
        if shard.start == 0 and counts[extent(shard)] == 1:
            shard.fail("The first try fails.")
    assert counts == {
        ("a", 0, 3): 3,
        ("a", 3, 6): 2,
        ("a", 6, 9): 2,
        ("a", 9, 10): 2,
        ("b", 0, 3): 3,
        ("b", 3, 6): 2,
        ("b", 6, 9): 2,
    }
    assert shards.progress()[:4] == (0, 0, 14, 0)


def test_a_billion_records_take_the_room_and_the_commands_of_a_thousand(cluster):
    def cost(count):
        before = cluster.redis.info("stats")["total_commands_processed"]
        shards = cluster.pool.shards({"a": (7, count)}, size=1, epochs=3, shuffle=5)
        commands = cluster.redis.info("stats")["total_commands_processed"] - before
        assert shards.progress().todo == 3 * count
        assert 7 <= shards.take().start < count + 7
        names = cluster.redis.keys(f"jobyard:shards:{shards.id}*")
        return commands, sum(map(cluster.redis.memory_usage, names))

    cost(1)
    small, large = cost(1000), cost(10**9)
    assert large[0] <= small[0] + 1  # Free memory is asked for once a second.
    assert large[1] < small[1] + 100


def test_counters_add_up_once_whatever_is_reported_again_or_too_late(cluster, proxy):
    cluster.monitor()
    shards = Pool(proxy.url).shards({"a": 2}, size=1, timeout=0.2)
    stale = shards.take()
    until(lambda: shards.progress().doing == 0)
    for process in cluster._processes[1:]:
        process.kill()
    fresh = shards.take()
    assert extent(fresh) == extent(stale)
    assert fresh.id != stale.id
    stale.done({"records": 100})
    assert shards.progress() == (1, 1, 0, 0, {})

    proxy.lose_reply_to(b'"done"')
    fresh.done({"records": 1, "loss": 0.25})
    assert proxy.has_lost_it
    fresh.done({"records": 1})
    fresh.fail("Too late.")
    proxy.lose_reply_to(b'"take"')
    shards.take().done({"records": 1, "loss": 0.5})
    assert proxy.has_lost_it
    assert shards.progress() == (0, 0, 2, 0, {"loss": 0.75, "records": 2})


def test_a_shard_that_spends_its_retries_is_listed_while_the_rest_go_on(pool, capsys):
    shards, tries = pool.shards({"a": 3}, size=1, retries=1), Counter()
    for shard in shards:
        with shard:
            tries[shard.start] += 1
            if shard.start == 1:
                raise ValueError(f"try {tries[1]}")
    assert tries == {0: 1, 1: 2, 2: 1}
    assert "Traceback" in capsys.readouterr().err
    assert shards.finished
    with pytest.raises(
        ShardsFailed, match=r"1 shard of 3 failed(?s:.*)a\[1:2\].*ValueError: try 2"
    ):
        shards.wait()
    assert [(failure.start, failure.message) for failure in shards.failures()] == [
        (1, "ValueError: try 2")
    ]

    assert [shard.start for shard in shards.retry()] == [1]
    assert shards.wait()


def test_leaving_a_loop_or_the_program_gives_the_shard_back_for_free(cluster):
    shards = cluster.pool.shards({"a": 3}, size=1, retries=0)
    for shard in shards:
        if shard.start == 1:
            break
    with pytest.raises(KeyboardInterrupt), shards.take():
        raise KeyboardInterrupt
    assert shards.progress()[:4] == (2, 0, 1, 0)
    assert start_holder(cluster, shards, "").wait() == 0
    assert shards.progress()[:4] == (1, 0, 2, 0)


def test_a_loop_waits_for_what_others_hold_and_not_for_its_own(pool):
    shards = pool.shards({"a": 2}, size=1)
    held = shards.take()
    assert [shard.start for shard in shards] == [1]

    seen = []
    other = threading.Thread(target=lambda: seen.extend(map(extent, shards)))
    other.start()
    channel = f"jobyard:job:{shards.id}"
    until(lambda: pool._store.client.redis.pubsub_numsub(channel)[0][1])
    held.fail()
    other.join()
    assert seen == [("a", 0, 1)]


def test_a_frozen_client_loses_its_shard_and_its_late_report_counts_for_nothing(cluster):
    cluster.lease = SHORT_LEASE
    cluster.monitor()
    shards = cluster.pool.shards({"a": 2}, size=1)
    then = "import os; os.kill(os.getpid(), 19); last.done({'late': 1})"
    frozen = start_holder(cluster, shards, then)
    os.waitpid(frozen.pid, os.WUNTRACED)
    assert [shard.done({"in time": 1}) for shard in shards] == [None]
    frozen.send_signal(signal.SIGCONT)
    assert frozen.wait() == 0
    assert shards.progress() == (0, 0, 2, 0, {"in time": 1})


def test_an_auto_timeout_waits_for_samples_and_then_takes_a_stragglers_shard(cluster):
    cluster.monitor()
    shards = cluster.pool.shards({"a": 4}, size=1, retries=0, timeout="auto")
    straggler, key = shards.take(), f"jobyard:shards:{shards.id}:doing"
    hand_out = json.loads(cluster.redis.hget(key, straggler.id))
    cluster.redis.hset(key, straggler.id, json.dumps(hand_out | {"since": hand_out["since"] - 60}))
    for _ in range(2):
        shards.take().done()
    cluster.await_rounds(3)
    assert shards.progress().doing == 1
    shards.take().done()
    until(lambda: shards.finished)
    assert "longer than" in shards.failures()[0].message


def test_evaluation_and_prediction_go_first_with_their_version_and_count_as_unfinished(pool):
    shards = pool.shards({"train": 4}, size=2, epochs=2)
    shards.take().done()
    shards.add({"new": 1}, kind="prediction", version="best")
    shards.add({"test": (10, 3)}, kind="evaluation", version=7)
    assert [(shard.kind, shard.version, shard.epoch, *extent(shard)) for shard in shards] == [
        ("evaluation", 7, 0, "test", 10, 12),
        ("evaluation", 7, 0, "test", 12, 13),
        ("prediction", "best", 0, "new", 0, 1),
        ("training", None, 0, "train", 2, 4),
        ("training", None, 1, "train", 0, 2),
        ("training", None, 1, "train", 2, 4),
    ]
    assert shards.finished
    assert not shards.add({"test": 1}, "evaluation", 8).finished
    assert not shards.wait(0)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"files": ["a"]}, "Give a dict"),
        ({"files": {"a": -1}}, "whole numbers from 0"),
        ({"files": {"a": 1.5}}, "whole numbers from 0"),
        ({"files": {"a": (1, 2, 3)}}, r"\(start, count\)"),
        ({"files": {1: 1}}, "cannot name a file"),
        ({"files": {"a": 10**20}}, "larger size"),
        ({"size": 0}, "size=0"),
        ({"epochs": 0}, "epochs=0"),
        ({"retries": -1}, "retries=-1"),
        ({"shuffle": "yes"}, "shuffle="),
        ({"timeout": 0}, "timeout=0"),
        ({"timeout": "soon"}, "timeout"),
    ],
)
def test_a_wrong_set_is_refused_and_leaves_nothing(pool, changes, words):
    with pytest.raises(InvalidInput, match=words):
        pool.shards(**{"files": {"a": 1}, "size": 1} | changes)
    assert pool.list_shards() == []


def test_a_wrong_report_leaves_the_shard_with_its_holder(pool):
    shards = pool.shards({"a": 1, "empty": 0}, size=5)
    shard = shards.take()
    for counters in ({"loss": float("nan")}, {"loss": "low"}, 3):
        with pytest.raises(InvalidInput):
            shard.done(counters)
    with pytest.raises(InvalidInput, match="evaluation"):
        shards.add({"a": 1}, kind="eval")
    shard.done({"loss": 1})
    assert shards.progress() == (0, 0, 1, 0, {"loss": 1})
    assert pool.shards({}, size=1).wait()


def test_the_command_shows_progress_counters_and_failures(pool):
    shards = pool.shards({"a": 4}, size=1, retries=0)
    shards.take().done({"records": 1})
    shards.take().fail("\x1b[31mdamaged")
    shown = jobyard("shards", shards.id[:5]).stdout
    assert shown.splitlines()[1].split()[1:] == ["[##########..........]", "2", "0", "1", "1"]
    assert "records = 1\nfailed: a[1:2] (training, epoch 0): damaged" in shown
    list(shards)
    assert "1 shard of 4 failed" in jobyard("shards", shards.id, "--wait", code=1).stderr
    assert json.loads(jobyard("shards", shards.id, "--retry", "--json").stdout)["todo"] == 1
    jobyard("shards", shards.id, "--delete")
    with pytest.raises(NotFound):
        shards.take()


def test_waiting_holds_no_connection_afterwards_and_keeps_its_timeout_in_an_outage(cluster):
    for _ in range(20):
        shards = cluster.pool.shards({"a": 1}, 1)
        assert not shards.wait(0.01, progress=False)
    assert cluster.redis.info("clients")["connected_clients"] < 15
    cluster.kill_server()
    with pytest.raises(PoolUnreachable):
        shards.wait(0.1)
    cluster.start_server()


def test_reading_ahead_of_the_work_is_not_silent(pool):
    first, second = shards = pool.shards({"a": 2}, size=1)
    with pytest.raises(WrongState, match="use take"), first:
        pass
    with pytest.warns(UserWarning, match="This report is lost"):
        second.done({"records": 1})
    assert shards.progress() == (0, 0, 1, 1, {})
