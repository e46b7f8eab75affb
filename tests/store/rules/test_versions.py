"""What the store does with jobs, values and formats of a later or an earlier Jobyard."""

import json

import pytest

from tasks_pkg import JobyardError, Status
from tasks_pkg.model import capabilities
from tasks_pkg.model.errors import NewerFormat
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.resources import ResourceRequest
from tasks_pkg.scheduling.explain import QueueContext, explain
from tasks_pkg.store import keys, migrations, schema
from tasks_pkg.store.attempts.writer import PeakUsage


@pytest.fixture
def later_version(monkeypatch):
    """Switches between this Jobyard and a later one, in which `version` is a new option."""

    def switch(is_later):
        monkeypatch.setattr(capabilities, "supported", lambda: ("version",) if is_later else ())

    switch(True)
    return switch


def rewrite_state(played, job, **fields):
    """Change a job's stored state, and return how it was."""
    before = json.loads(played.redis.hget(keys.job(job), "head"))
    played.redis.hset(keys.job(job), "head", json.dumps(before | fields))
    return before


def test_a_job_requires_only_the_new_options_that_it_sets(played, later_version):
    assert played.state(played.submit(version="1", retries=2)).requires == ("version",)
    assert played.state(played.submit(retries=2)).requires == ()


def test_a_job_with_a_new_option_is_offered_only_to_a_worker_that_supports_it(
    played, later_version
):
    job = played.submit(version="1")
    assert played.pop_ticket() is None
    assert played.held_for_resources() == [job]
    later_version(False)
    assert played.held_for_resources() == []


def test_the_claim_refuses_a_worker_that_lacks_a_capability_and_keeps_the_job(
    played, later_version
):
    played.reserve(job := played.submit(version="1"))
    later_version(False)
    assert played.claim(played.pop_ticket()) is None

    later_version(True)
    played.reserve(job)
    assert played.start_next().job == job


def test_a_draft_with_a_new_option_does_not_run_in_an_older_terminal(played, later_version):
    job = played.submit(version="1", draft=True)
    later_version(False)
    assert played.store.attempt(job).claim(None, "here", "here", 600) is None


def test_a_request_that_grows_stays_out_of_reach_of_the_releases_workers(played, later_version):
    played.reserve(job := played.submit(version="1", memory="1GB"))
    larger = ResourceRequest(memory=2 * 10**9)
    played.finish(played.start_next(), "out_of_memory", PeakUsage(need=larger))
    assert played.state(job).need == larger
    assert json.loads(played.state(job).request)["cpus"] > 10**6


def test_why_names_the_capability_that_no_worker_has(played, later_version):
    record = played.store.records.get(played.submit(version="1"))
    older = WorkerInfo("id", "older", "host", 1, ("default",), 1, "3.11")
    reason = explain(record, QueueContext([older], True, 0))
    assert "Waits for a worker that supports version" in reason


@pytest.mark.parametrize("field", ["status", "hold", "cause", "priority", "cache"])
def test_a_value_from_a_later_version_is_listed_as_it_is(played, field):
    job = played.submit()
    before = rewrite_state(played, job, **{field: "novel"})

    [record] = played.store.records.all()
    [ahead] = played.store.queues.count_ahead([record.state])

    assert getattr(record.state, field) == "novel"
    reason = explain(record, QueueContext([], True, ahead))
    assert ("novel" in reason) == (field in ("status", "hold", "cause"))
    played.redis.hset(keys.job(job), "head", json.dumps(before))


def test_a_value_that_a_user_mistypes_is_still_refused():
    with pytest.raises(ValueError, match="novel"):
        Status("novel")


def test_a_field_from_a_later_version_survives_our_transitions(played):
    job = played.submit()
    rewrite_state(played, job, novel={"kept": 1})
    played.finish(played.start_next())
    assert json.loads(played.redis.hget(keys.job(job), "head"))["novel"] == {"kept": 1}


def test_a_process_that_is_connected_already_refuses_a_pool_that_has_been_upgraded(played):
    job = played.submit(draft=True)
    played.redis.set(keys.format(), schema.FORMAT + 1)
    with pytest.raises(NewerFormat, match=rf"format {schema.FORMAT + 1}.*Upgrade Jobyard"):
        played.launch(job)
    assert played.state(job).status == "created"


def test_every_format_after_the_first_has_a_migration():
    assert sorted(migrations.MIGRATIONS) == list(range(2, schema.FORMAT + 1))


class Upgrade:
    """Two made-up migrations. The second one is interrupted the first time that it runs."""

    def __init__(self, played, monkeypatch):
        self.client, self.ran = played.store.client, []
        self.old, self.new = schema.FORMAT, schema.FORMAT + 2
        played.redis.set(keys.format(), self.old)
        monkeypatch.setattr(schema, "FORMAT", self.new)
        monkeypatch.setitem(migrations.MIGRATIONS, self.old + 1, lambda _: self.ran.append("first"))
        monkeypatch.setitem(migrations.MIGRATIONS, self.old + 2, self.second)

    def second(self, _):
        self.ran.append("second")
        if self.ran.count("second") == 1:
            raise KeyboardInterrupt


def test_an_interrupted_migration_shuts_older_processes_out_and_is_repeated(played, monkeypatch):
    upgrade = Upgrade(played, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        migrations.upgrade(upgrade.client)
    assert int(played.redis.get(keys.format())) == upgrade.new

    migrations.upgrade(upgrade.client)
    migrations.upgrade(upgrade.client)

    assert upgrade.ran == ["first", "second", "first", "second"]


def test_no_migration_starts_under_a_live_worker(played, monkeypatch):
    upgrade = Upgrade(played, monkeypatch)
    worker = WorkerInfo("id", "older@node", "host", 1, ("default",), 1, "3.11")
    played.store.workers.heartbeat(worker, 600, [])
    with pytest.raises(JobyardError, match=r"Stop the older workers \(older@node\)"):
        migrations.upgrade(upgrade.client)
    assert (upgrade.ran, int(played.redis.get(keys.format()))) == ([], upgrade.old)
