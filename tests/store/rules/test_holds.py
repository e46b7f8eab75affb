"""Each reason to hold a queued job, and what releases it."""

import pytest

from tasks_pkg.model.resources import ResourceRequest
from tasks_pkg.model.shards import ShardPlan
from tasks_pkg.model.states import Hold
from tasks_pkg.store import keys
from tasks_pkg.store.attempts.writer import PeakUsage


def held_for_backoff(played):
    job = played.submit(retries=1)
    played.finish(played.start_next(), "exception")
    return job, played.end_backoffs


def held_for_dependency(played):
    job = played.submit(after=[("job", played.submit())])
    return job, lambda: played.finish(played.start_next())


def held_for_identical(played):
    leader, job = (played.submit(identity="x", version="1") for _ in range(2))
    return job, lambda: played.stop(leader)


def held_for_queue_paused(played):
    job = played.submit()
    played.store.queues.pause("default")
    return job, lambda: played.store.queues.unpause("default")


def held_for_batch_paused(played):
    batch, [job] = played.submit_batch(1)
    played.store.batches.pause(batch)
    return job, lambda: played.store.batches.unpause(batch)


def held_for_max_parallel(played):
    _, [_, job] = played.submit_batch(2, max_parallel=1)
    return job, lambda: played.finish(played.start_next())


def held_for_resources(played):
    job = played.submit(cpus=1)
    return job, lambda: played.reserve(job)


@pytest.mark.parametrize("hold", Hold)
def test_a_held_job_has_no_ticket_until_its_reason_is_gone(played, hold):
    job, release = globals()[f"held_for_{hold}"](played)
    assert (played.state(job).hold, played.state(job).ticket) == (hold, None)

    release()

    assert played.claim(played.state(job).ticket).job == job


def test_an_identical_job_shares_the_result_of_the_one_that_it_waited_for(played):
    leader, job = (played.submit(identity="x", version="1") for _ in range(2))
    played.finish(played.start_next())
    assert played.state(job).status == "completed"
    assert played.state(job).source.id == leader


def test_a_dependent_stops_with_its_dependency_and_returns_with_it(played):
    first = played.submit()
    job = played.submit(after=[("job", first)])
    played.finish(played.start_next(), "exception")
    assert played.state(job).detail == f"It depends on job {first}, which failed."

    played.resume(first)

    assert played.state(job).hold == "dependency"


def test_a_reservation_that_was_decided_on_an_old_view_of_the_node_is_refused(played):
    first, second = played.submit(cpus=1), played.submit(cpus=2)
    played.reserve(first, version=0)
    played.reserve(second, version=0)
    assert played.held_for_resources() == [second]


def test_a_reservation_that_is_not_claimed_in_time_returns(played):
    played.reserve(job := played.submit(cpus=1))
    played.make_due(keys.unclaimed_reservations())
    played.store.maintenance.release_held()
    assert played.held_for_resources() == [job]
    assert played.claim(played.pop_ticket()) is None


def test_a_request_that_grew_is_put_back_by_a_reset(played):
    played.reserve(job := played.submit(memory="1GB"))
    larger = ResourceRequest(memory=2 * 10**9)
    played.finish(played.start_next(), "out_of_memory", PeakUsage(need=larger))
    assert played.state(job).need == larger

    played.reset(job)

    assert played.state(job).need == ResourceRequest(memory=10**9)


@pytest.mark.parametrize(("cause", "failed"), [("shutdown", 0), ("exception", 1), ("lost", 1)])
def test_a_shard_returns_with_its_attempt_and_is_charged_unless_that_is_blameless(
    played, cause, failed
):
    shards = played.store.shards.create(
        ShardPlan([("f", 0, 1)], 1, 1, None, "training", None), 0, None
    )
    played.submit()
    writer = played.start_next()
    session = played.store.shards.session(shards, writer.token, writer.job)
    assert session.exchange(None, "hand-out", []).shard

    played.finish(writer, cause)

    progress = session.progress()
    assert (progress.todo, progress.doing, progress.failed) == (1 - failed, 0, failed)
