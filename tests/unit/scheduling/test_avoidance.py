import pytest

from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.record import Attempt
from tasks_pkg.model.states import Cause
from tasks_pkg.scheduling.avoidance import (
    MOST_NODE_FAULTS,
    BatchLack,
    Lacks,
    avoided,
    is_worth_another_try,
    may_go_back,
)

TORCH = BatchLack("torch")


def worker(name, **fields):
    return WorkerInfo(name, name, "host", 1, ("default",), 1, "3.11", **fields)


def attempt(cause, node_fault=True):
    return Attempt(1, "a", 0, "token", "output", cause=cause, node_fault=node_fault)


def test_a_batch_avoids_a_worker_while_another_is_left():
    assert avoided(Lacks((), {"a": TORCH}), [worker("a"), worker("b")]) == {"a"}
    assert avoided(Lacks((), {"a": TORCH}), [worker("a")]) == set()


def test_only_a_job_that_has_failed_on_a_worker_waits_for_an_unwell_one():
    able = [worker("a"), worker("b", problem="its disk is full")]
    assert avoided(Lacks((), {"a": TORCH}), able) == set()
    assert avoided(Lacks(("a",), {"a": TORCH}), able) == {"a"}


def test_what_every_worker_lacked_does_not_send_a_batch_to_a_newcomer_alone():
    common = BatchLack("/misspelt", is_common=True)
    assert avoided(Lacks((), {"a": common, "b": common}), list(map(worker, "abc"))) == set()


@pytest.mark.parametrize(("lack", "is_worth_it"), [("torch", False), ("jax", True)])
def test_a_worker_known_to_have_the_same_lack_is_not_worth_a_try(lack, is_worth_it):
    assert is_worth_another_try(lack, Lacks((), {"b": TORCH}), [worker("b")]) is is_worth_it


def test_a_job_does_not_go_back_for_ever():
    faults = [attempt(Cause.NOT_STARTED)] * MOST_NODE_FAULTS
    assert may_go_back(faults[1:], node_became_unwell=False)
    assert not may_go_back(faults, node_became_unwell=False)
    assert may_go_back([*faults, attempt(Cause.STOPPED, False)], node_became_unwell=False)


def test_a_job_under_which_a_node_becomes_unwell_for_the_third_time_fails():
    assert may_go_back([attempt(Cause.LOST)], node_became_unwell=True)
    assert not may_go_back([attempt(Cause.LOST)] * 2, node_became_unwell=True)
