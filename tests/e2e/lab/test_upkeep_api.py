"""`Pool.prune` and `Pool.doctor` do from Python what their commands do."""

from pathlib import Path

import pytest

from tasks_pkg import InvalidInput


@pytest.fixture
def finished(pool):
    """A cached job of the project "old", which wrote a file of 5,000 bytes."""
    job = pool.options(project="old", cache=True).submit(
        lambda: Path("out").write_bytes(b"x" * 5000)
    )
    job.result()
    return job


def test_prune_keeps_recent_jobs_by_default(pool, finished):
    assert pool.prune().jobs == []
    assert pool.list_jobs() == [finished]


def test_a_dry_run_lists_a_job_and_keeps_it(pool, finished):
    assert [job.id for job in pool.prune(0, dry_run=True).jobs] == [finished.id]
    assert pool.list_jobs() == [finished]


def test_prune_removes_a_job_and_reports_it(pool, finished):
    report = pool.prune(older_than=0)
    assert pool.list_jobs() == []
    assert [job.id for job in report.jobs] == [finished.id]
    assert report.cache_entries == 1
    assert report.file_bytes == 5000


def test_prune_leaves_other_projects_alone(pool, finished):
    pool.prune(0, project="another")
    assert pool.list_jobs() == [finished]


def test_prune_refuses_an_age_without_a_unit(pool):
    with pytest.raises(InvalidInput, match="needs a unit, as in 30d"):
        pool.prune(30)


def test_the_doctor_finds_all_well_in_a_working_pool(pool):
    assert {finding.verdict for finding in pool.doctor()} == {"ok"}


def test_the_doctor_runs_a_named_check_and_says_how_to_fix_the_problem(cluster):
    [finding] = cluster.pool.doctor("monitor")
    assert (finding.check, finding.verdict) == ("monitor", "problem")
    assert "celery -A scheduler beat" in finding.text


def test_the_doctor_refuses_an_unknown_check(pool):
    with pytest.raises(InvalidInput, match="Did you mean 'monitor'"):
        pool.doctor("moniter")
