"""A job that waits changes its priority or its queue."""

import pytest

from tasks_pkg.model.errors import QueueBlocked, WrongState
from tasks_pkg.model.states import Hold, Priority
from tests.store.rules import test_holds
from tests.support.store.played import broker_list


def move(played, job, priority=None, queue=None):
    [changed] = played.store.jobs.move([job], priority, queue)
    return changed.refusal


def test_a_job_with_a_higher_priority_goes_first_and_runs_once(played):
    first, second = played.submit(), played.submit()
    move(played, second, Priority.HIGH)
    assert [played.start_next().job for _ in range(2)] == [second, first]
    assert played.claim(played.pop_ticket()) is None


def test_moved_jobs_keep_their_order_and_leave_no_tickets_behind(played):
    jobs = [played.submit() for _ in range(3)]
    played.store.jobs.move(jobs, None, "other")
    assert played.redis.llen(broker_list("default")) == 0
    assert [played.claim(played.pop_ticket("other")).job for _ in jobs] == jobs


@pytest.mark.parametrize("hold", Hold)
def test_a_held_job_stays_held_and_then_runs_with_its_new_priority(played, hold):
    job, release = getattr(test_holds, f"held_for_{hold}")(played)
    move(played, job, Priority.LOW)
    assert (played.state(job).hold, played.state(job).priority) == (hold, "low")
    release()
    assert played.claim(played.state(job).ticket).job == job


def test_a_job_leaves_a_paused_queue_and_is_held_in_another(played):
    job = played.submit()
    played.store.queues.pause("default")
    move(played, job, queue="other")
    assert played.state(job).ticket
    move(played, job, queue="default")
    assert played.state(job).hold == "queue_paused"


def test_an_identical_job_does_not_wait_for_one_that_has_moved_away(played):
    leader, follower = (played.submit(identity="x", version="1") for _ in range(2))
    move(played, leader, queue="other")
    assert played.start_next().job == follower


def test_a_running_job_refuses(played):
    played.submit()
    assert isinstance(move(played, played.start_next().job, Priority.LOW), WrongState)


def test_a_queue_whose_name_another_program_uses_is_refused(played):
    job = played.submit()
    played.redis.set("taken", 1)
    assert isinstance(move(played, job, queue="taken"), QueueBlocked)
    played.redis.delete("taken")
    assert played.start_next().job == job
