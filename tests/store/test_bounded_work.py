"""No script's work grows with the size of a request. Work is counted in commands, not timed."""

import contextlib

import pytest

from tasks_pkg import Status
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.record import JobFile, Stored
from tasks_pkg.model.shards import ShardPlan
from tasks_pkg.store import keys
from tasks_pkg.store.connection.client import RedisClient
from tests.support.cluster import Cluster
from tests.support.store.played import WORKER, PlayedPool, broker_list

MANY = 3000
MOST_COMMANDS = 8000
"""Changing a job takes over ten commands, so a script that changed `MANY` would be far above."""


@pytest.fixture(scope="module")
def server():
    with contextlib.closing(Cluster(fsync="no")) as cluster:
        yield cluster


@pytest.fixture
def played(server, monkeypatch):
    """A pool in which a script fails the test if it runs too many commands."""
    server.redis.flushall()
    played = PlayedPool(server.store, server.redis)
    run = RedisClient.run

    def commands_so_far():
        return server.redis.info("stats")["total_commands_processed"]

    def run_and_count(client, script):
        before = commands_so_far()
        reply = run(client, script)
        assert commands_so_far() - before < MOST_COMMANDS, type(script).__name__
        return reply

    monkeypatch.setattr(RedisClient, "run", run_and_count)
    yield played
    played.check()


def submit_many(played, count=MANY, **details):
    return played.store.jobs.submit([played.new_job(**details)] * count, "ada")


def count(played, status):
    return played.store.records.count([Status(status)])


def with_tickets(played):
    return played.redis.zcard(keys.ready("default", "normal"))


def finish_backlog(played):
    played.store.backlog.work_for(600)


def test_dependents_are_released_in_order_after_their_releaser_has_gone(played):
    first = played.submit()
    jobs = submit_many(played, after=[("job", first)])
    played.finish(played.start_next())
    assert 0 < with_tickets(played) < MANY
    played.check()

    finish_backlog(played)

    assert [played.pop_ticket() for _ in jobs] == jobs


def test_heartbeats_finish_the_backlog_without_a_monitor(played):
    first = played.submit()
    submit_many(played, 500, after=[("job", first)])
    played.finish(played.start_next())
    worker = WorkerInfo(WORKER, WORKER, "host", 1, ("default",), 1, "3.11")
    for _ in range(5):
        played.store.workers.heartbeat(worker, 600, [])
    assert with_tickets(played) == 500


def test_a_users_request_returns_only_when_all_its_dependents_have_followed(played):
    first = played.submit()
    submit_many(played, after=[("job", first)])
    played.stop(first)
    assert count(played, "stopped") == MANY + 1
    played.resume(first)
    assert count(played, "queued") == MANY + 1


def test_a_dependent_that_the_backlog_has_yet_to_hold_again_does_not_start(played):
    first = played.submit()
    played.finish(played.start_next())
    job = played.submit(after=[("job", first)])
    played.redis.rename(keys.dependents(first), "hidden")  # Now the reset cannot tell the job.
    played.reset(first)
    played.redis.rename("hidden", keys.dependents(first))

    assert played.claim(played.pop_ticket()) is None
    assert played.state(job).hold == "dependency"


def test_a_small_request_does_not_wait_for_a_large_ones_backlog(played):
    first, other = played.submit(), played.submit()
    submit_many(played, after=[("job", first)])
    dependent = played.submit(after=[("job", other)])
    played.finish(played.start_next())

    played.stop(other)

    assert played.state(dependent).status == "stopped"
    assert with_tickets(played) < MANY / 2


def test_a_failure_passes_down_a_long_chain(played):
    chain = [played.submit()]
    for _ in range(1000):
        chain.append(played.submit(after=[("job", chain[-1])]))
    played.finish(played.start_next(), "exception")
    finish_backlog(played)
    assert count(played, "stopped") == 1000


@pytest.mark.parametrize("order", [1, -1], ids=["oldest_first", "newest_first"])
def test_a_job_with_many_dependencies_is_checked_only_a_few_times_as_they_end(played, order):
    jobs = submit_many(played, 300)
    join = played.submit(after=[("job", job) for job in jobs], queue="join")
    writers = [played.start_next() for _ in jobs][::order]

    checks = 0
    for writer in writers:
        assert played.state(join).hold == "dependency"
        # A check writes the state anew, without the space that is added here.
        played.redis.hset(keys.job(join), "head", played.redis.hget(keys.job(join), "head") + b" ")
        played.finish(writer)
        checks += not played.redis.hget(keys.job(join), "head").endswith(b" ")

    assert played.state(join).ticket
    assert checks < 30


def test_a_job_with_many_dependencies_follows_any_of_them_that_fails_and_is_resumed(played):
    jobs = submit_many(played, 50)
    join = played.submit(after=[("job", job) for job in jobs], queue="join")
    for _ in jobs:
        writer = played.start_next()
        played.finish(writer, "exception")
        assert played.state(join).detail == f"It depends on job {writer.job}, which failed."
        played.resume(writer.job)
        assert played.state(join).hold == "dependency"


def test_a_job_with_8100_dependencies_is_submitted_and_deleted_whole(played):
    jobs = submit_many(played, 8100, draft=True)
    join = played.submit(after=[("job", job) for job in jobs])
    played.check()
    played.delete(join)
    assert len(list(played.store.records.all())) == 8100


def test_all_the_followers_of_an_identical_job_get_its_result(played):
    played.submit(identity="x", version="1")
    submit_many(played, identity="x", version="1")
    played.finish(played.start_next())
    finish_backlog(played)
    assert count(played, "completed") == MANY + 1


def test_a_large_queue_is_paused_and_released(played):
    submit_many(played)
    played.store.queues.pause("default")
    assert with_tickets(played) == 0
    played.store.queues.unpause("default")
    assert with_tickets(played) == MANY


def test_many_jobs_are_stopped_resumed_reset_launched_and_deleted(played):
    jobs, control = submit_many(played, 1000), played.store.jobs
    decisions = dict.fromkeys(jobs, played.new_job().decision)
    for status, request in [
        ("stopped", lambda: control.stop(jobs, None)),
        ("queued", lambda: control.resume(jobs)),
        ("created", lambda: control.reset(jobs)),
        ("queued", lambda: control.launch(decisions, None)),
        (None, lambda: control.delete(jobs, force=False)),
    ]:
        assert request() == [(job, status, None) for job in jobs]


def test_many_lost_tickets_are_sent_again_in_their_order(played):
    jobs = submit_many(played, 1000)
    played.redis.delete(broker_list("default"))
    played.store.maintenance.resend_tickets(claim_within=0)
    assert [played.pop_ticket() for _ in jobs] == [f"{job}.2" for job in jobs]


def test_many_different_requests_for_resources_are_all_seen(played):
    new_jobs = [played.new_job(memory=f"{size}MB") for size in range(1, MANY + 1)]
    jobs = played.store.jobs.submit(new_jobs, "ada")
    assert set(played.held_for_resources()) == set(jobs)


def test_the_many_files_of_a_deleted_job_all_reach_the_trash(played):
    job = played.submit()
    writer = played.start_next()
    for page in range(50):
        names = [f"{page}-{number}" for number in range(200)]
        writer.write_files({name: JobFile(Stored(f"/{name}", 1, "")) for name in names})
    played.delete(job, force=True)
    assert played.redis.scard(keys.trash()) == 10_000


def test_the_many_shards_of_one_holder_all_return(played):
    plan = ShardPlan([("f", 0, 1500)], 1, 1, None, "training", None)
    shards = played.store.shards.create(plan, 0, None)
    played.submit()
    writer = played.start_next()
    session = played.store.shards.session(shards, writer.token, writer.job)
    for number in range(1500):
        session.exchange(None, str(number), [])
    played.finish(writer, "shutdown")
    played.check()
    finish_backlog(played)
    assert session.progress().todo == 1500


@pytest.mark.parametrize("last_has_ended", [True, False])
def test_a_prune_checks_every_one_of_many_dependents(played, last_has_ended):
    first = played.submit()
    played.finish(played.start_next())
    jobs = submit_many(played, 6000, after=[("job", first)], draft=True)
    played.store.jobs.stop(jobs if last_has_ended else jobs[:-1], None)
    removed = played.store.jobs.prune([played.state(first)])
    finish_backlog(played)
    assert len(removed) == last_has_ended
