import pytest

from tasks_pkg.model.states import Cause
from workers.stop_token import StopToken
from workers.worker.slots import MOST_LENT, RunningAttempt, Slots

LONG_GRACE = 10**9


@pytest.fixture
def stop_token():
    with StopToken() as token:
        yield token


def test_a_slot_is_taken_until_it_is_released(stop_token):
    slots = Slots(2)
    slots.occupy("token", RunningAttempt("job", stop_token, clock=None))
    assert slots.free == 1
    slots.release("token")
    assert slots.free == 2


def test_a_job_that_waits_frees_its_slot_but_only_so_many_may(stop_token):
    slots = Slots(1)
    for number in range(MOST_LENT + 1):
        assert slots.free == 1
        slots.occupy(str(number), RunningAttempt("job", stop_token, clock=None, waits=[["child"]]))
    assert slots.free == 0


def test_a_draining_worker_has_no_free_slot():
    slots = Slots(2)
    slots.set_draining(True)
    assert (slots.is_open, slots.free) == (False, 0)


@pytest.mark.parametrize("at_once", [False, True])
def test_leaving_stops_the_running_jobs_with_their_grace_or_without(stop_token, at_once):
    slots = Slots(1)
    slots.occupy("token", RunningAttempt("job", stop_token, clock=None))
    slots.leave(at_once=at_once)
    assert stop_token.cause is Cause.SHUTDOWN
    assert (stop_token.kill_at(LONG_GRACE) < LONG_GRACE) is at_once


def test_a_job_that_is_claimed_while_the_worker_begins_to_leave_is_stopped(stop_token):
    slots = Slots(1)
    slots.leave(at_once=False)
    slots.occupy("token", RunningAttempt("job", stop_token, clock=None))
    assert stop_token.cause is Cause.SHUTDOWN


def test_the_first_cause_of_a_stop_is_kept(stop_token):
    stop_token.stop(Cause.TIMEOUT, None)
    stop_token.stop(Cause.STOPPED, 0)
    assert stop_token.cause is Cause.TIMEOUT


def test_a_later_order_cannot_put_off_the_kill(stop_token):
    stop_token.stop(Cause.STOPPED, 1)
    first = stop_token.kill_at(LONG_GRACE)
    stop_token.stop(Cause.STOPPED, 1000)
    assert stop_token.kill_at(LONG_GRACE) == first
