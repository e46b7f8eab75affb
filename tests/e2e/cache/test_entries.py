"""The life of an entry, and identical jobs in flight."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tasks_pkg import current_job
from tests.support.cluster import jobyard
from tests.support.inside import ended, fail, held, until

RANDOM = [
    "python",
    "-c",
    "import os; print('{\"x\": %d}' % os.getpid()); open('out', 'w').write('1')",
]


@pytest.fixture
def cached(pool):
    return pool.options(cache=True)


def test_only_completed_jobs_are_entered(cached, gate):
    assert not ended(cached.submit(fail)).cached
    assert len(ended(cached.submit(fail)).attempts) == 1
    stopped = cached.submit(held, gate)
    gate.reached()
    ended(stopped.stop())
    gate.open()
    assert not ended(cached.submit(held, gate)).cached


@pytest.mark.parametrize("removal", ["reset", "delete"])
def test_removing_the_source_removes_the_entry_and_harms_no_hit(cached, shared, removal):
    source = ended(cached.run(RANDOM))
    hits, result = [cached.run(RANDOM) for _ in range(2)], source.result()
    hits.pop().delete()
    assert cached.run(RANDOM).cached
    getattr(source, removal)()
    assert (hits[0].result(), json.loads(hits[0].logs())) == (result, result)
    assert hits[0].download("out", "../").read_text() == "1"
    assert not ended(cached.run(RANDOM)).cached
    for job in cached.list_jobs():
        job.delete()
    assert shared.redis.keys(f"jobyard:file:{source.id}*") == []


def test_resetting_a_hit_makes_it_run_and_refresh_replaces_the_entry(cached):
    source = ended(cached.run(RANDOM))
    hit = cached.run(RANDOM)
    assert hit.reset().launch().result() != source.result()
    fresh = ended(cached.options(cache="refresh").run(RANDOM))
    assert not fresh.cached
    assert cached.run(RANDOM).source == fresh.id


def test_when_its_files_were_deleted_it_runs_again_and_says_why(cluster, tmp_path):
    cluster.worker(JOBYARD_FILES=tmp_path / "store")
    cached = cluster.pool.options(cache=True)
    first = ended(cached.run(RANDOM))
    shutil.rmtree(tmp_path / "store")
    again = ended(cached.run(RANDOM))
    assert f"Against job {first.id}, its files were deleted" in again.why()
    assert again.download("out").read_text() == "1"


def test_a_hit_needs_no_worker_and_a_draft_is_looked_up_at_its_launch(cluster):
    worker, cached = cluster.worker(), cluster.pool.options(cache=True)
    draft = cached.options(draft=True).run(RANDOM)
    source = ended(cached.run(RANDOM))
    worker.kill()
    assert draft.launch().status == cached.run(RANDOM).status == "completed"
    assert cluster.celery().AsyncResult(draft.id).get(1) == source.result()


def test_ten_clients_that_submit_one_configuration_at_once_get_one_run(pool, project, gate):
    code = f"""
import tasks_pkg
job = tasks_pkg.Pool().options(cache=True).run("echo $$ >> {gate.folder}/started; "
    "{gate.until_open}; echo {{}}")
print(job.result())
"""
    clients = [
        subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(10)
    ]
    until(lambda: len(pool.list_jobs()) == 10)
    gate.open()
    assert [client.communicate()[0] for client in clients] == [b"{}\n"] * 10
    assert len(gate.marks("started")) == 1
    assert sum(job.cached for job in pool.list_jobs()) == 9


@pytest.mark.parametrize("end", ["stop", "reset", "delete", "fail"])
def test_duplicates_wait_say_so_and_one_takes_over_if_the_first_does_not_complete(
    cached, gate, end
):
    def work():
        gate.wait()
        assert len(gate.marks("started")) > 1
        return current_job().id

    first, second, third, fourth = (cached.submit(work) for _ in range(4))
    gate.reached()
    assert f"Waits for the identical job {first.id}" in second.why()
    fourth.stop()
    assert first.status == "running"
    {"stop": first.stop, "reset": first.reset, "delete": lambda: first.delete(force=True)}.get(
        end, gate.open
    )()
    gate.reached(times=2)
    gate.open()
    assert second.result() == third.result() == second.id
    assert (fourth.status, len(gate.marks("started"))) == ("stopped", 2)


def test_a_duplicate_waits_across_a_comment_but_not_across_an_edit_or_for_a_dead_queue(
    cached, project, gate
):
    def work():
        exec(open("helper.py").read(), found := {})  # noqa: SIM115
        gate.wait()
        return found["X"]

    project.write({"helper.py": "X = 1"})
    stuck, first = cached.options(queue="nobody").submit(work), cached.submit(work)
    gate.reached()
    project.write({"helper.py": "X = 1  # one", "new.log": ""})
    commented = cached.submit(work)
    assert f"identical job {first.id}" in commented.why()
    project.write({"helper.py": "X = 2"})
    edited = cached.submit(work)
    gate.reached(times=2)
    gate.open()
    assert [job.result() for job in (first, commented, edited)] == [1, 1, 2]
    assert (commented.source, stuck.status) == (first.id, "queued")


def test_the_cache_command_lists_counts_and_forgets_and_a_dry_run_writes_nothing(cluster, project):
    cluster.worker()
    project.write({"run.py": "print(1)"})
    args = ["--cache", "x=1", "--", "python", "run.py"]
    source = jobyard("run", "--wait", *args).stdout.split()[0]
    assert "from the cache" in jobyard("run", "--wait", *args).stderr
    [entry] = json.loads(jobyard("cache", "--json").stdout)
    assert (entry["job"], entry["hits"], entry["params"]) == (source, 1, {"x": 1})
    assert jobyard("cache", "stats").stdout.startswith("1 entry; 1 hit saved")

    project.write({"run.py": "print(1)  # " + os.urandom(4).hex()})
    before = sorted(cluster.redis.keys("jobyard:[bj]*"))
    rows = jobyard("sweep", "--dry-run", "x=1,2", *args[2:]).stdout.splitlines()[1:]
    assert [row.split()[:2] for row in rows] == [["cached", "x=1"], ["new", "x=2"]]
    assert "x was 1" in rows[1]
    assert sorted(cluster.redis.keys("jobyard:[bj]*")) == before

    assert jobyard("cache", "forget", source).stdout == "Forgot 1 entry.\n"
    assert jobyard("run", "--dry-run", *args).stdout.splitlines()[1].startswith("new")
