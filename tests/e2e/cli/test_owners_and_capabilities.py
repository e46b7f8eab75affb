"""Users can see who owns a job, what it requires, and what a worker supports."""

import getpass
import json
import sys

import pytest

from tests.support.cluster import jobyard


@pytest.fixture
def adas_job(pool):
    submitted = jobyard("run", "--draft", "--", "true", env={"JOBYARD_USER": "ada"})
    return pool.get_job(submitted.stdout.strip())


def test_a_job_belongs_to_the_login_name_by_default(pool):
    assert pool.options(draft=True).run("true").owner == getpass.getuser()


def test_a_job_belongs_to_its_submitter_whoever_reads_it(adas_job):
    assert adas_job.owner == "ada"


def test_a_job_that_a_job_submits_has_the_same_owner(pool):
    submit = [sys.executable, "-m", "tasks_pkg", "run", "--draft", "--name", "child", "--", "true"]
    jobyard("run", "--wait", "--", *submit, env={"JOBYARD_USER": "ada"})
    assert [job.owner for job in pool.list_jobs() if job.name == "child"] == ["ada"]


def test_show_names_the_owner(adas_job):
    assert "owner     ada\n" in jobyard("show", adas_job.id).stdout


def test_a_jobs_json_has_its_owner_and_what_it_requires(adas_job):
    [listed] = json.loads(jobyard("ls", "--json").stdout)
    assert listed.items() >= {"owner": "ada", "requires": []}.items()


def test_a_workers_json_has_what_it_supports(shared):
    [worker] = json.loads(jobyard("workers", "--json").stdout)
    assert {"environment", "secrets"} <= set(worker["supports"])
