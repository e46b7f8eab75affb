"""Turns, quotas and preemption through the scripts, with a real allocator and a played Celery."""

import json

import pytest

from scheduler.preempting import preempt
from tasks_pkg import Cause
from tasks_pkg.model.pool.owners import DAY, Amounts, KeptRoom, Order
from tasks_pkg.model.resources import Grant, Reservation
from tasks_pkg.store import keys
from tasks_pkg.store.resources.nodes import Decision
from tests.support.store.played import WORKER, broker_list
from tests.support.store.played_worker import PlayedWorker


@pytest.fixture(params=[{}, {"cpus": 1}], ids=["plain", "with resources"])
def options(request):
    return request.param


def submit(played, owner, count, **options):
    return [played.submit(owner, **options) for _ in range(count)]


def drain(worker, started):
    """End jobs one by one, and return all of them in the order in which they started."""
    for job in started:
        started += worker.finish(job)
    return started


def plans(played):
    return list(preempt(played.store))


def held(played, owner):
    return played.store.owners.shares().standing(owner).held


def test_a_worker_that_starts_shares_its_slots_among_those_who_wait(played, options):
    of_ada, of_bob = submit(played, "ada", 6, **options), submit(played, "bob", 6, **options)
    assert set(PlayedWorker(played, 4).fill()) == {*of_ada[:2], *of_bob[:2]}
    assert held(played, "ada").slots == held(played, "bob").slots == 2


def test_a_ticket_on_its_way_cannot_take_a_slot_that_is_promised_to_another_owner(played):
    of_ada, of_bob = submit(played, "ada", 3), played.submit("bob")
    worker = PlayedWorker(played, 2)
    played.pop_ticket("default")
    on_its_way = played.pop_ticket("default")
    worker.hear_news()
    assert not worker.claim(on_its_way)
    assert set(worker.fill()) == {of_ada[0], of_bob}


def test_a_freed_slot_goes_to_the_smaller_share_whatever_the_priorities_and_queues(played, options):
    worker = PlayedWorker(played, 2, ["first", "second"])
    of_ada = submit(played, "ada", 4, queue="first", priority="high", **options)
    worker.fill()
    of_bob = played.submit("bob", queue="second", priority="low")
    assert worker.finish(of_ada[0]) == [of_bob]
    assert worker.finish(of_bob) == [of_ada[2]]


def test_one_owners_jobs_keep_their_order_whether_or_not_they_have_tickets(played):
    of_ada = played.submit("ada")
    early = submit(played, "bob", 2)
    played.stop(of_ada)
    late, high = played.submit("bob"), played.submit("bob", priority="high")
    assert [bool(played.state(job).ticket) for job in (*early, late)] == [False, False, True]
    worker = PlayedWorker(played)
    assert drain(worker, worker.fill()) == [high, *early, late]


def test_jobs_that_are_chosen_in_turn_leave_no_stale_tickets(played):
    of_ada, _ = submit(played, "ada", 9), submit(played, "bob", 9)
    started = PlayedWorker(played, 8).fill()
    assert played.redis.llen(broker_list("default")) == len(set(of_ada) - set(started)) == 5


def test_the_order_can_be_made_fifo_and_fair_again_for_jobs_that_are_queued(played):
    played.store.owners.set_order(Order.FIFO)
    of_ada, of_bob = submit(played, "ada", 4), played.submit("bob")
    worker = PlayedWorker(played, 2)
    assert [*worker.fill(), *worker.finish(of_ada[0])] == of_ada[:3]

    played.store.owners.set_order(Order.FAIR)

    assert worker.finish(of_ada[1]) == [of_bob]


def test_a_quota_holds_back_jobs_that_had_tickets_until_it_is_lifted(played, options):
    jobs = submit(played, "ada", 4, **options)
    played.store.owners.set_quota("ada", {"slots": 1})
    worker = PlayedWorker(played, 3)
    assert worker.fill() == jobs[:1]
    assert worker.finish(jobs[0]) == jobs[1:2]

    played.store.owners.set_quota("ada", {"slots": None})

    assert worker.fill() == jobs[2:]


def test_two_workers_cannot_both_use_what_is_left_of_a_quota(played):
    played.store.owners.set_quota("ada", {"slots": 1})
    submit(played, "ada", 2)
    nodes, reserved = played.store.nodes, []
    decision = Decision(0, played.store.owners.shares().standing("ada").version)
    for node in ("first", "second"):
        [job] = nodes.demand_of_pool(["default"]).waiting
        reservation = Reservation(job.job, WORKER)
        reserved.append(nodes.reserve(node, job, reservation, Amounts(1), decision, 600))
    assert reserved == [True, False]


def test_a_job_does_not_wait_for_an_identical_one_at_the_back_of_another_owners_line(played):
    submit(played, "ada", 2)
    played.submit("ada", identity="x", version="1")
    job = played.submit("bob", identity="x", version="1")
    assert job in PlayedWorker(played, 2).fill()


def test_a_job_waits_for_its_owners_identical_one_that_waits_for_its_turn(played):
    played.submit("ada")
    first, second = submit(played, "bob", 2, identity="x", version="1")
    assert played.state(second).awaited == first


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_damaged_job_that_waits_its_turn_holds_up_no_other(played, is_deleted):
    of_ada, damaged = submit(played, "ada", 2), played.submit("bob")
    played.redis.hset(keys.job(damaged), "head", "{")
    if is_deleted:
        played.delete(damaged, force=True)
    assert PlayedWorker(played, 2).fill() == of_ada
    played.redis.flushall()  # The damage breaks the invariants.


def test_jobs_ahead_are_counted_among_the_owners_own(played):
    submit(played, "ada", 3)
    jobs = [*submit(played, "bob", 2), played.submit("bob", priority="high")]
    waiting = played.store.nodes.demand_of_pool(["default"]).waiting
    with_tickets = [job for job in waiting if job.has_ticket]
    states = [played.state(job) for job in jobs]
    assert played.store.queues.count_ahead(states, with_tickets) == [1, 2, 0]


def edit_standing(played, owner, **fields):
    standing = json.loads(played.redis.hget(keys.standings(), owner))
    played.redis.hset(keys.standings(), owner, json.dumps(standing | fields))


def test_use_is_counted_by_the_day_for_a_week_and_fades_for_turns(played):
    job, worker = played.submit(cpus=2), PlayedWorker(played)
    worker.fill()
    edit_standing(played, "ada", since=played.store.client.now() - 9 * DAY)
    before = played.store.owners.shares()

    worker.finish(job)

    now, standing = before.now, played.store.owners.shares().standing("ada")
    assert len(standing.days) == 7
    assert standing.recent.cpus == pytest.approx(2)
    expected = before.standing("ada").last_week(now)
    assert standing.last_week(now).cpus == pytest.approx(expected.cpus, rel=1e-3)


def test_an_owner_who_has_been_idle_for_a_week_is_forgotten_unless_they_have_a_quota(played):
    played.stop(played.submit("ada"))
    played.stop(played.submit("cy"))
    played.store.owners.set_quota("bob", {"gpus": 1})
    for owner in ("ada", "bob"):
        edit_standing(played, owner, since=played.store.client.now() - 8 * DAY)
    waiting = played.submit("ada")
    played.store.owners.recount()
    assert len(played.store.owners.shares().standings) == 3

    played.stop(waiting)
    played.store.owners.recount()

    assert set(played.store.owners.shares().standings) == {"bob", "cy"}


@pytest.fixture
def contested(played):
    """A worker whose one slot has a preemptible job, that job, and another owner's that waits."""
    played.store.owners.set_min_run_time(0)
    victim, worker = played.submit("ada", preemptible=True), PlayedWorker(played)
    worker.fill()
    return worker, victim, played.submit("bob")


def test_a_preempted_job_spends_nothing_and_runs_again_after_the_other(played, contested):
    worker, victim, job = contested
    assert [(plan.job, plan.victims) for plan in plans(played)] == [(job, [victim])]
    assert worker.beat() == [victim]
    assert plans(played) == []

    assert worker.finish(victim, "preempted") == [job]

    state = played.state(victim)
    assert (state.status, state.errors, state.lost_count) == ("queued", 0, 0)
    assert state.attempts[0].cause is Cause.PREEMPTED
    assert state.detail == f"It was preempted for bob's job {job}."
    assert worker.finish(job) == [victim]
    assert worker.beat() == []


def test_the_room_goes_to_the_job_that_it_was_made_for_even_after_a_tie(played, contested):
    worker, victim, job = contested
    edit_standing(played, "bob", recent={"slots": 1})
    assert plans(played)
    assert worker.finish(victim, "preempted") == [job]


@pytest.mark.parametrize(("cause", "status"), [("completed", "completed"), ("exception", "failed")])
def test_a_job_that_ends_before_it_hears_of_its_preemption_keeps_its_outcome(
    played, contested, cause, status
):
    worker, victim, job = contested
    assert plans(played)
    assert worker.finish(victim, cause) == [job]
    assert (played.state(victim).status, played.state(victim).attempts[0].cause) == (status, cause)


def test_a_users_stop_during_a_preemption_stays_a_stop(played, contested):
    worker, victim, _ = contested
    assert plans(played)
    played.stop(victim)
    worker.finish(victim, "preempted")
    state = played.state(victim)
    assert (state.status, state.attempts[0].cause, state.preemptions) == ("stopped", "stopped", 0)


def test_a_job_that_is_not_given_its_room_in_time_goes_back_to_its_place(played, contested):
    *_, job = contested
    assert plans(played)
    played.make_due(keys.making_room())
    played.store.maintenance.release_held()
    assert played.state(job).ticket


def test_the_script_refuses_to_preempt_a_job_that_is_not_preemptible(played):
    firm, worker = played.submit("ada"), PlayedWorker(played)
    worker.fill()
    tokens = {firm: worker.writers[firm].token}
    room = KeptRoom(played.submit("bob"), "bob", False, WORKER, "node", Grant(), Amounts(slots=1))
    assert not played.store.owners.preempt(room, tokens)
    assert worker.beat() == []


def test_nothing_is_preempted_for_a_job_that_another_owners_run_will_serve(played):
    played.store.owners.set_min_run_time(0)
    played.submit("ada", preemptible=True)
    original = played.submit("ada", identity="x", version="1")
    job = played.submit("bob", identity="x", version="1")
    played.store.owners.set_quota("bob", {"slots": 0})
    worker = PlayedWorker(played, 2)
    assert original in worker.fill()
    played.store.owners.set_quota("bob", {"slots": None})

    assert (plans(played), worker.beat()) == ([], [])

    assert played.state(job).awaited == original
