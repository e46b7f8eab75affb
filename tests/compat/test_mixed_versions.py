"""Processes of the release and of today work together."""

import contextlib
import os
import shutil
from pathlib import Path

import psutil
import pytest

from tasks_pkg import Cause, Pool, current_job
from tests.compat.release import PACKAGES, install_release
from tests.support.cluster import MARKER, Cluster, jobyard, marked_processes
from tests.support.inside import echo, held, until
from tests.support.store.invariants import allow_keys

TIMEOUT = 45
VERSIONS = ["release", "today"]

SUBMIT = """
import sys
from tasks_pkg import Pool, current_job

def work():
    import tasks_pkg
    current_job().log(step=0, loss=0.5)
    print("working")
    with open("package.txt", "w") as file:
        file.write(tasks_pkg.__file__)
    return {"acc": 1}

print(Pool().options(queue=sys.argv[1]).submit(work).id)
"""
READ = """
import sys
from tasks_pkg import Pool

job = Pool().get_job(sys.argv[1])
print(job.result(45), job.metric("loss").last, job.logs().strip())
print(job.download("package.txt").read_text())
"""


@pytest.fixture(scope="module")
def installations(release, today):
    return {"release": release, "today": today}


@pytest.fixture(scope="module")
def _mixed_cluster(installations):
    with contextlib.closing(Cluster(fsync="no")) as cluster:
        for version, installation in installations.items():
            installation.monitor(cluster, wait=False)
            installation.worker(cluster, f"default,{version}")
        yield cluster


@pytest.fixture
def mixed(_mixed_cluster):
    """A pool with a monitor and a worker of each version. Each worker also has its own queue."""
    yield _mixed_cluster
    print(_mixed_cluster.logs())
    _mixed_cluster.check()


def test_the_bindings_of_the_releases_own_queue_go_when_its_dead_worker_is_dropped(
    cluster, release
):
    worker = release.worker(cluster, JOBYARD_LEASE=1)
    until(lambda: cluster.redis.keys("_kombu*tickets*"))
    worker.kill()
    until(cluster.store.maintenance.drop_silent_workers)
    assert cluster.redis.keys("_kombu*tickets*") == []


def allow_the_releases_bindings():
    allow_keys(Pool()._connection.store.client.redis, "_kombu.binding*")


def test_todays_client_uses_an_embedded_pool_that_the_release_started(embedded, release):
    release.jobyard("up", "-c", "1")
    [worker] = Pool().list_workers()
    assert Pool().submit(echo, 3).result(TIMEOUT) == 3
    assert [alive.pid for alive in Pool().list_workers()] == [worker.pid]
    allow_the_releases_bindings()


def test_down_stops_an_embedded_pool_that_the_release_started(embedded, release):
    release.jobyard("up", "-c", "1")
    assert marked_processes(os.environ[MARKER])
    jobyard("down")
    assert marked_processes(os.environ[MARKER]) == []


def test_an_upgrade_under_a_running_pool_is_named_and_costs_no_job(embedded, tmp_path, today):
    upgraded = install_release(tmp_path / "upgraded")
    upgraded.jobyard("up", "-c", "1")
    # The worker has now read its scripts, and must start a fork server for its next job.
    upgraded.jobyard("run", "--wait", "--", "true")
    worker = psutil.Process(Pool().list_workers()[0].pid)
    [used] = worker.children()
    used.kill()
    for package in PACKAGES:
        shutil.rmtree(upgraded.packages / package)
        shutil.copytree(today.packages / package, upgraded.packages / package)

    submitted = upgraded.jobyard("run", "--", "true")
    assert "upgraded while it was up" in submitted.stderr
    assert "upgraded while it was up" in upgraded.jobyard("doctor", code=1).stdout
    job = Pool().get_job(submitted.stdout.split()[0])
    until(lambda: set(worker.children()) - {used}, what="a fork server")

    upgraded.jobyard("down")
    assert "while it was up" not in upgraded.jobyard("up").stderr
    job.wait(TIMEOUT)
    assert [attempt.cause for attempt in job.attempts] == [Cause.SHUTDOWN, Cause.COMPLETED]
    allow_the_releases_bindings()


def test_todays_embedded_pool_starts_from_the_home_that_the_release_left(embedded, release):
    release.jobyard("up", "-Q", "extra", "-c", "1")
    job_id = release.jobyard("run", "-q", "extra", "--wait", "--", "echo 1 > model").stdout.split()[
        0
    ]
    release.jobyard("down")

    pool = Pool()
    assert pool.get_job(job_id).download("model").read_text() == "1\n"
    assert [(list(worker.queues), worker.slots) for worker in pool.list_workers()] == [
        (["extra"], 1)
    ]
    allow_the_releases_bindings()


@pytest.mark.parametrize("worker", VERSIONS)
@pytest.mark.parametrize("client", VERSIONS)
def test_either_worker_runs_a_job_of_either_client_and_both_read_it(
    mixed, installations, client, worker
):
    job_id = installations[client].script(SUBMIT, worker, cluster=mixed)
    for reader in installations.values():
        outcome, package = reader.script(READ, job_id, cluster=mixed).splitlines()
        assert outcome == "{'acc': 1} 0.5 working"
        assert package.startswith(str(installations[worker].folder))


def test_workers_of_both_versions_share_one_queue(mixed, gate):
    jobs = [mixed.pool.submit(held, gate) for _ in range(6)]
    gate.reached(times=2)
    gate.open()
    assert [job.result(TIMEOUT) for job in jobs] == [1] * 6
    assert len({job.worker for job in jobs}) == 2


@pytest.mark.parametrize(("client", "worker"), [("release", "today"), ("today", "release")])
def test_a_client_stops_a_job_on_a_worker_of_the_other_version(
    mixed, installations, gate, client, worker
):
    job = mixed.pool.options(queue=worker).submit(held, gate)
    gate.reached()
    installations[client].jobyard("stop", job.id, cluster=mixed)
    assert job.wait(TIMEOUT)
    assert [attempt.cause for attempt in job.attempts] == [Cause.STOPPED]


def test_the_versions_resume_each_others_workspace_and_the_release_frees_it(
    cluster, release, project, gate
):
    def work():
        attempt = current_job().attempt
        if attempt == 1:
            os.remove("shipped")
            os.makedirs("first/empty")
        elif attempt == 2:
            Path("shipped").write_text("edited")
        Path(f"ckpt-{attempt}").write_text("weights")
        if attempt < 3:
            gate.wait()
        return Path("shipped").read_text(), sorted(map(str, Path().rglob("*")))

    project.write({"shipped": "as shipped"})
    job = cluster.pool.submit(work)
    for attempt, start in enumerate([cluster.worker, lambda: release.worker(cluster)], 1):
        worker = start()
        gate.reached(times=attempt)
        worker.terminate()
        worker.wait()
    cluster.worker()
    found = ["ckpt-1", "ckpt-2", "ckpt-3", "first", "first/empty", "shipped"]
    assert job.result(TIMEOUT) == ("edited", found)
    release.jobyard("cp", f"{job.id}:ckpt-1", "copy", cluster=cluster)
    assert Path("copy").read_text() == "weights"
    release.script(
        f"from tasks_pkg import Pool; Pool().get_job({job.id!r}).delete()", cluster=cluster
    )
    assert cluster.redis.keys("jobyard:output:*") == cluster.redis.keys("jobyard:file*") == []
    allow_the_releases_bindings()


@pytest.mark.parametrize("client", VERSIONS)
def test_either_client_lists_the_workers_of_both_versions(mixed, installations, client):
    source = "from tasks_pkg import Pool; print(len(Pool().list_workers()))"
    assert installations[client].script(source, cluster=mixed) == "2"


def test_the_release_lists_and_runs_jobs_that_wait_their_turn_and_they_are_counted(
    cluster, release, gate
):
    jobs = [cluster.pool_of(owner).submit(held, gate) for owner in ("ada", "bob")]
    assert jobs[1]._state().hold == "resources"
    assert jobs[1].id in release.jobyard("ls", cluster=cluster).stdout
    cluster.monitor()
    for _ in jobs:
        release.worker(cluster)
    gate.reached(times=2)

    def slots_held():
        return [owner.held.slots for owner in cluster.pool.sharing().owners]

    until(lambda: slots_held() == [1, 1])
    gate.open()
    until(lambda: slots_held() == [0, 0])


def test_the_release_lists_a_job_that_was_preempted(cluster, release, gate):
    cluster.pool.set_sharing(min_run_time=0)
    cluster.monitor()
    cluster.worker()
    job = cluster.pool_of("ada").options(preemptible=True).submit(held, gate)
    gate.reached()
    cluster.pool_of("bob").submit(echo).result(TIMEOUT)
    assert "shutdown" in release.jobyard("show", job.id, cluster=cluster).stdout


def test_a_job_does_not_wait_behind_all_those_that_the_release_queued(cluster, release, gate):
    source = f"from tasks_pkg import Pool; [Pool().run({gate.until_open!r}) for _ in range(5)]"
    release.script(source, cluster=cluster)
    job = cluster.pool_of("bob").submit(echo, 1)
    cluster.worker(slots=2)
    assert job.result(TIMEOUT) == 1
