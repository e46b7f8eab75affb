"""The pool that the release wrote reads the same today."""

import importlib
import json
import os
import pickle
import subprocess

import pytest

import tasks_pkg
from tasks_pkg import JobFailed, Status
from tasks_pkg.runtime.pickles import loading
from tasks_pkg.runtime.pickles.rules import Rules
from tests.compat.readings import read_with_api, read_with_command
from tests.compat.recordings import differences, load

RECORDED = load("readings.json.gz")
IDS = {job["name"]: job_id for job_id, job in RECORDED["api"]["jobs"].items()}

CELERY_CLIENT = """
import sys
from celery import Celery

{setup}
try:
    Celery(backend=sys.argv[1]).AsyncResult(sys.argv[2]).get(timeout=30)
except {caught} as error:
    print(type(error).__name__)
"""


@pytest.fixture(scope="module")
def reading(today, old_pool):
    return read_with_api(today, old_pool)


def test_the_recording_has_jobs_in_every_state_and_under_every_hold():
    heads = [
        json.loads(dict(stored["value"])["head"])
        for key, stored in load("pool.json.gz").items()
        if key.startswith("jobyard:job:")
    ]
    assert {head["status"] for head in heads} == set(Status)
    assert {head["hold"] for head in heads if "hold" in head} == {
        "backoff",
        "batch_paused",
        "dependency",
        "identical",
        "max_parallel",
        "queue_paused",
        "resources",
    }


@pytest.mark.parametrize("part", RECORDED["api"])
def test_the_api_reads_what_the_release_read(reading, part):
    assert differences(RECORDED["api"][part], reading[part]) == []


@pytest.mark.parametrize("title", RECORDED["commands"])
def test_the_command_prints_the_json_that_the_release_printed(today, old_pool, title):
    recorded = RECORDED["commands"][title]
    found = read_with_command(today, old_pool, recorded["words"])
    assert differences(recorded["json"], found) == []


def test_a_report_takes_a_batch_and_then_a_file_or_a_folder(today, old_pool, project):
    first, second, *_ = old_pool.pool.list_batches()
    (project.root / second.name).mkdir()
    for words, written in [
        ([], "report.html"),
        (["a.html"], "a.html"),
        (["new/"], "new/report.html"),
        ([second.name], f"{second.name}/report.html"),
    ]:
        assert today.jobyard("report", first.id, *words, cluster=old_pool).stdout.strip() == written
        assert first.id in (project.root / written).read_text()


def test_a_job_of_the_release_is_checked_out_and_runs_again(today, old_pool, tmp_path):
    job = old_pool.pool.get_job(IDS["completed"])
    folder = job.checkout(tmp_path / "out") / f"jobyard-{job.id}"
    assert "celery===" in (folder / "requirements.txt").read_text()
    env = {"PATH": f"{today.python.parent}:{os.defpath}"}
    printed = subprocess.check_output([folder / "rerun.sh"], env=env, text=True)
    assert printed.endswith(f"{job.result()}\n")


def test_any_two_jobs_of_the_release_can_be_compared(old_pool):
    first, *others = old_pool.pool.list_jobs()
    assert all(first.diff(other) for other in others)


def test_every_job_can_say_why_it_is_in_its_state(old_pool):
    assert all(job.why() for job in old_pool.pool.list_jobs())


def test_a_failure_keeps_its_remote_traceback(old_pool):
    with pytest.raises(JobFailed, match=r'(?s)work\.py", line \d+, in fail.*ValueError: bad value'):
        old_pool.pool.get_job(IDS["failed"]).result()


def test_a_celery_client_gets_a_result(old_pool):
    assert old_pool.celery().AsyncResult(IDS["completed"]).get(timeout=30) == {"acc": 0.25}


@pytest.mark.parametrize(
    ("setup", "caught"), [("", "Exception"), ("from tasks_pkg import JobFailed", "JobFailed")]
)
def test_a_celery_client_gets_job_failed(today, old_pool, setup, caught):
    source = CELERY_CLIENT.format(setup=setup, caught=caught)
    assert today.script(source, old_pool.url, IDS["failed"]) == "JobFailed"


@pytest.mark.parametrize(
    "path",
    [
        "tasks_pkg.model.errors.JobFailed",
        "tasks_pkg.runtime.chunks.run_chunk",
        "tasks_pkg.runtime.chunks.run_calls",
        "tasks_pkg.runtime.chunks.Results",
        "tasks_pkg.client.shards.Shards",
        "tasks_pkg.runtime.current.current_job",
    ],
)
def test_a_path_that_is_stored_in_pools_still_imports(path):
    module, _, name = path.rpartition(".")
    stored = getattr(importlib.import_module(module), name)
    assert stored is getattr(tasks_pkg, name, stored)


def test_a_result_that_holds_a_released_point_still_loads():
    pickled = pickle.dumps(tasks_pkg.Point({"lr": 1}), protocol=0)
    released = pickled.replace(b"tasks_pkg.model.sweeps.points", b"tasks_pkg.model.points")
    assert released != pickled
    assert loading.loads(released, Rules()).params == {"lr": 1}
