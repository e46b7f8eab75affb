"""Today's worker and monitor finish the work that the release left."""

import pytest

from tasks_pkg import Cause, Status
from tests.compat.recordings import needs_recorded_python

TIMEOUT = 45


@pytest.fixture(scope="module")
def pool(old_pool):
    old_pool.monitor(wait=False)
    old_pool.worker("default,later,paused", slots=3, JOBYARD_CPUS=4)
    return old_pool.pool


@pytest.fixture(scope="module")
def jobs(pool):
    return {job.name: job for job in pool.list_jobs()}


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("queued", 4),
        ("queued-low", {"score": 15}),
        ("queued-high", 499500),
        ("surroundings", ["one two three\n", {"model": {"depth": 3}}, "red"]),
        ("reads-files", "lr=0.125"),
        ("held-resources", 64),
        ("held-dependency", 121 + 144 + 169),
        ("held-backoff", "second try"),
    ],
)
def test_a_queued_job_completes(jobs, name, result):
    assert jobs[name].result(TIMEOUT) == result


@needs_recorded_python
def test_a_function_that_closes_over_current_job_sees_its_own_job(jobs):
    job = jobs["closure"]
    assert job.result(TIMEOUT) == [job.id] * 3
    assert job.metric("offset").last == 7


def test_a_job_held_for_an_identical_one_shares_its_result(jobs):
    assert jobs["held-identical"].result(TIMEOUT) == 81
    assert jobs["held-identical"].source == jobs["twin"].id


def test_a_batch_keeps_to_its_max_parallel(pool):
    batch = pool.get_batch("narrow")
    assert batch.results(TIMEOUT) == [121, 144, 169]
    first, second, third = (job.attempts[0] for job in batch)
    assert first.ended <= second.started
    assert second.ended <= third.started


def test_a_paused_queue_waits_until_it_is_unpaused(pool, jobs):
    jobs["held-dependency"].wait(TIMEOUT)
    assert jobs["held-queue-paused"].attempts == []
    pool.unpause("paused")
    assert jobs["held-queue-paused"].result(TIMEOUT) == 100


def test_a_paused_batch_waits_until_it_is_unpaused(pool, jobs):
    jobs["held-dependency"].wait(TIMEOUT)
    batch = pool.get_batch("resting")
    assert [job.attempts for job in batch] == [[], []]
    assert batch.unpause().results(TIMEOUT) == [196, 225]


def test_a_job_whose_worker_died_goes_on_from_its_checkpoint(jobs):
    job = jobs["running"]
    assert job.result(TIMEOUT) == "halfway"
    assert [attempt.cause for attempt in job.attempts] == [Cause.LOST, Cause.COMPLETED]
    assert job.history("loss") == [(0, 0.5), (1, 0.25)]


def test_a_stopping_job_whose_worker_died_stops(jobs):
    job = jobs["stopping"]
    assert job.wait(TIMEOUT)
    assert (job.status, len(job.attempts)) == (Status.STOPPED, 1)


@pytest.mark.parametrize(("name", "result"), [("stopped", "halfway"), ("stopped-in-queue", 16)])
def test_a_stopped_job_resumes(jobs, name, result):
    assert jobs[name].resume().result(TIMEOUT) == result


@pytest.mark.parametrize(("name", "result"), [("draft", 9), ("reset", 36), ("clone", {"acc": 4})])
def test_a_draft_launches(jobs, name, result):
    assert jobs[name].launch().result(TIMEOUT) == result


def test_an_old_job_can_be_cloned_with_other_parameters(jobs):
    clone = jobs["completed"].clone({"lr": 3}, name="new clone")
    assert clone.launch().result(TIMEOUT) == {"acc": 6}


def test_the_chunks_of_a_map_complete(pool):
    chunks = [job for job in reversed(pool.list_jobs()) if job.name == "chunk"]
    assert [job.result(TIMEOUT).values for job in chunks] == [[400, 441], [484, 529]]


def test_a_half_done_set_of_shards_counts_every_record_once(pool):
    shards = pool.list_shards()[0]
    assert shards.wait(TIMEOUT, progress=False)
    assert shards.progress().counters == {"records": 100, "total": 4950}


@pytest.mark.parametrize(("name", "result"), [("shards-argument", None), ("after-shards", "saved")])
def test_a_job_that_names_a_set_of_shards_completes(jobs, name, result):
    assert jobs[name].result(TIMEOUT) == result


def test_a_failed_shard_can_be_retried(pool):
    shards = pool.list_shards()[-1].retry()
    shards.take().done({"records": 10})
    assert (shards.finished, shards.progress().counters) == (True, {"records": 20})
