"""Neither another program's key nor one bad record spoils anything else."""

import pytest

from tasks_pkg import JobyardError
from tasks_pkg.store import keys
from tests.support.store.invariants import allow_keys
from tests.support.store.played import NODE


@pytest.fixture
def foreign_key(played):
    """Yield a function that gives another program a key with the default queue's name."""
    yield lambda: played.redis.set("default", "someone else's")
    played.redis.delete("default")


@pytest.mark.parametrize("priority", ["high", "normal"])
def test_a_submission_to_a_queue_with_a_foreign_key_writes_nothing(played, foreign_key, priority):
    foreign_key()
    with pytest.raises(JobyardError, match=r"queue 'default' .* another program's key"):
        played.submit(priority=priority)
    assert played.redis.keys() == [b"default"]


def test_a_launch_into_a_queue_with_a_foreign_key_leaves_the_draft(played, foreign_key):
    job = played.submit(draft=True, priority="high")
    foreign_key()
    with pytest.raises(JobyardError, match="another program's key"):
        played.launch(job)
    assert played.state(job).status == "created"


def test_a_job_released_into_a_blocked_queue_gets_its_ticket_once_the_key_has_gone(played):
    first = played.submit(queue="other")
    job = played.submit(after=[("job", first)], priority="high")
    played.redis.set("default", "someone else's")
    played.finish(played.claim(played.pop_ticket("other")))
    allow_keys(played.redis, "default")
    played.check()
    assert played.store.maintenance.resend_tickets(claim_within=0) == []

    played.redis.delete("default")

    assert played.store.maintenance.resend_tickets(claim_within=0) == [job]


@pytest.mark.parametrize("field", ["head", "spec"])
def test_a_damaged_record_is_left_out_of_a_listing_with_a_warning(played, field, caplog):
    sound, damaged = played.submit(), played.submit()
    before = played.redis.hget(keys.job(damaged), field)
    played.redis.hset(keys.job(damaged), field, "{garbage")

    assert [record.state.id for record in played.store.records.all()] == [sound]

    assert f"jobyard rm -f {damaged}" in caplog.text
    assert list(played.store.records.damaged()) == [damaged]
    played.redis.hset(keys.job(damaged), field, before)
    played.delete(damaged)


def test_a_damaged_record_keeps_the_monitor_from_no_other_job(played):
    jobs = [played.submit() for _ in range(3)]
    for _ in jobs:
        played.start_next()
    played.redis.hset(keys.job(jobs[1]), "head", "{garbage")
    maintenance = played.store.maintenance

    maintenance.begin_round(1, after_outage=True)
    maintenance.obey_backend()
    played.make_due(keys.leases())

    assert maintenance.reap_leases() == {jobs[0]: "queued", jobs[2]: "queued"}
    played.delete(jobs[1])
    assert played.store.records.damaged() == {}
    assert played.store.records.active() == []
    played.redis.flushall()  # Nothing says what else the damaged record had.


def test_deleting_an_unreadable_job_frees_its_dependents_its_batch_and_its_reservation(played):
    batch, (damaged, sibling) = played.submit_batch(2, 1, lambda: {"cpus": 1})
    dependent = played.submit(after=[("job", damaged)])
    played.reserve(damaged)
    played.redis.hset(keys.job(damaged), "head", "{garbage")

    played.delete(damaged)

    assert played.state(dependent).cause == "dependency"
    assert played.store.batches.state(batch).size == 1
    assert played.held_for_resources() == [sibling]
    assert played.store.nodes.demand(NODE, []).reservations == ()
    played.redis.flushall()


def test_a_damaged_dependent_keeps_no_other_from_being_released(played):
    first = played.submit()
    damaged, sound = (played.submit(after=[("job", first)]) for _ in range(2))
    played.redis.hset(keys.job(damaged), "head", "{garbage")
    played.finish(played.start_next())
    assert played.state(sound).ticket
    played.redis.flushall()
