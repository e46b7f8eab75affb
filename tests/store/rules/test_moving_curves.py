"""A move takes effect only if the curve is as it was read."""

import pytest

from tasks_pkg.curves.collector import Curves
from tasks_pkg.model.codec import encode
from tasks_pkg.model.record import Stored
from tasks_pkg.store import keys
from tasks_pkg.store.attempts.writer import OutputDelta
from tests.support.store.played import WORKER

FILE = Stored("/files/curve", 24_000, "digest")


@pytest.fixture
def writer(played):
    """The open attempt of a job that has logged a long curve."""
    played.submit()
    writer, curves = played.start_next(), Curves({}, None)
    for value in range(1000):
        curves.log(None, {"loss": value})
    writer.append_output(OutputDelta(None, curves.step, curves.take()))
    return writer


@pytest.fixture
def commit(played, writer):
    """Stop the job and take its curve. The function then commits the move."""
    played.stop(writer.job)
    played.finish(writer, "stopped")
    move = played.store.curves.take_long_curve(WORKER)
    stored = played.store.curves.get(move.output, move.metric)
    return lambda: played.store.curves.commit(move, stored, stored.in_redis, FILE)


def test_the_curve_of_a_running_job_is_not_offered(played, writer):
    assert played.store.curves.offer_old_curves()
    assert played.store.curves.take_long_curve(WORKER) is None


def test_a_worker_on_another_host_leaves_a_curve_alone(played, writer):
    played.finish(writer)
    assert played.store.curves.take_long_curve("someone@laptop") is None
    assert played.store.curves.take_long_curve(WORKER).metric == "loss"


def test_only_one_worker_takes_a_curve(played, commit):
    assert played.store.curves.take_long_curve(WORKER) is None


def test_a_repeated_commit_keeps_the_file(played, writer, commit):
    commit()
    commit()
    assert played.store.curves.get(writer.token, "loss").file == FILE
    assert not played.redis.exists(keys.trash(), keys.orphaned_uploads())


def test_a_move_is_refused_once_the_job_runs_again(played, writer, commit):
    played.resume(writer.job)
    played.start_next()
    commit()
    assert played.store.curves.get(writer.token, "loss").in_redis.length == 1000
    assert played.redis.smembers(keys.trash()) == {encode(FILE)}


def test_a_move_is_refused_once_the_job_is_deleted(played, writer, commit):
    played.delete(writer.job)
    commit()
    assert played.redis.smembers(keys.trash()) == {encode(FILE)}
