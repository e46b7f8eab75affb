import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks_pkg.model.shards import ShardPlan, shuffled

FILES = st.lists(st.tuples(st.integers(0, 50), st.integers(0, 40)), max_size=4)


def ranges(plan):
    return [plan.shard(index) for index in range(plan.count)]


@given(FILES, st.integers(1, 12), st.integers(1, 3), st.none() | st.integers(0, 99))
def test_each_epoch_in_its_turn_covers_every_record_once(extents, size, epochs, seed):
    files = [(f"file{at}", start, count) for at, (start, count) in enumerate(extents)]
    made = ranges(ShardPlan(files, size, epochs, seed, "training", None))
    assert [shard.epoch for shard in made] == sorted(shard.epoch for shard in made)
    assert all(0 < shard.end - shard.start <= size for shard in made)
    covered = [
        (shard.epoch, shard.name, at) for shard in made for at in range(shard.start, shard.end)
    ]
    assert sorted(covered) == [
        (epoch, name, at)
        for epoch in range(epochs)
        for name, start, count in files
        for at in range(start, start + count)
    ]


def test_a_shuffle_differs_by_seed_and_by_epoch_and_by_nothing_else():
    def starts(seed):
        return [
            shard.start for shard in ranges(ShardPlan([("a", 0, 50)], 1, 2, seed, "training", None))
        ]

    assert starts(None) == [*range(50)] * 2
    assert starts(1) == starts(1) != starts(2)
    assert len({tuple(starts(1)[:50]), tuple(starts(1)[50:]), tuple(range(50))}) == 3


def test_the_order_is_part_of_the_stored_format():
    assert [shuffled(place, 8, b"1 0") for place in range(8)] == [4, 6, 7, 1, 2, 0, 5, 3]


@pytest.mark.parametrize("count", [2, 5, 100])
def test_a_shuffle_puts_any_shard_first_about_as_often(count):
    firsts = [shuffled(0, count, b"%d 0" % seed) for seed in range(60 * count)]
    assert all(30 < firsts.count(place) < 100 for place in range(count))
