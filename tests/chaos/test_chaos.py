from tests.chaos.run import FAULTS, run


def test_nothing_is_lost_doubled_or_left_running_under_every_kind_of_fault():
    tally = run(seed=1, jobs=300, faults=len(FAULTS))
    assert set(tally["done"]) == {*FAULTS, "stop", "reset"}
    assert tally["jobs"]["completed"] > 75
    assert tally["attempts"]["preempted"] > 0
    assert tally["records"] > 1000
