"""Building is a phase of an attempt, which happens once for a node."""

import contextlib
import os
import signal
from collections import Counter

import psutil
import pytest

from tasks_pkg import JobFailed, Status
from tests.support.cluster import is_alive, jobyard
from tests.support.environments.index import Index, make_wheel
from tests.support.environments.lab import builds_in, built_on
from tests.support.inside import until

MINE = "--environment", "mine"
REPORT = "--", "python", "report.py"


def points(count):
    return f"n={','.join(map(str, range(count)))}"


def start_hanging_build(lab, *flags):
    lab.index.is_answering.clear()
    lab.index.requests.clear()
    job = lab.run(*MINE, *flags, *REPORT)
    until(lambda: lab.index.requests, what="the build")
    return job


def uv_under(worker):
    [uv] = [
        child
        for child in psutil.Process(worker.pid).children(recursive=True)
        if child.name() == "uv"
    ]
    return uv


def test_a_node_builds_once_for_all_its_workers_and_jobs(lab):
    first = lab.node(slots=2)
    lab.node(slots=2, JOBYARD_HOME=first.home)
    lab.index.is_answering.clear()
    batch = lab.sweep(*MINE, points(8), *REPORT)
    until(lambda: sum("whose log shows the building" in job.logs() for job in batch) == 3)
    lab.index.is_answering.set()
    assert batch.results() == [{"alpha": "1.0"}] * 8
    assert (builds_in(*batch), len(built_on(first))) == (1, 1)


def test_a_build_has_a_live_log_and_can_be_stopped(lab):
    worker = lab.node()
    job = start_hanging_build(lab)
    until(lambda: "Building its environment: Python 3." in job.logs())
    until(lambda: "In the phase build" in job.why())
    uv = uv_under(worker)
    assert job.stop().wait(20)
    assert (job.status, is_alive(uv.pid), built_on(worker)) == (Status.STOPPED, False, [])
    lab.index.is_answering.set()
    assert job.resume().result() == {"alpha": "1.0"}


def test_a_build_does_not_count_towards_the_jobs_timeout_but_has_its_own(lab):
    lab.node(JOBYARD_BUILD_TIMEOUT="3s")
    with pytest.raises(JobFailed, match="raise JOBYARD_BUILD_TIMEOUT"):
        start_hanging_build(lab, "--timeout", "0.5s").result()


def test_a_killed_tool_is_run_again(lab):
    worker = lab.node()
    job = start_hanging_build(lab)
    uv_under(worker).kill()
    lab.index.is_answering.set()
    assert job.result() == {"alpha": "1.0"}
    assert len(job.attempts) == 1


def test_a_killed_worker_leaves_no_tool_and_no_half_built_environment_in_use(lab):
    worker = lab.node()
    lab.cluster.monitor()
    job = start_hanging_build(lab)
    uv = uv_under(worker)
    os.kill(worker.pid, signal.SIGKILL)
    until(lambda: not is_alive(uv.pid))
    lab.cluster.expire_lease(job, worker)
    lab.index.is_answering.set()
    lab.node(JOBYARD_HOME=worker.home)
    assert job.result() == {"alpha": "1.0"}


def test_a_build_holds_no_gpu(lab):
    lab.node(slots=2, JOBYARD_GPUS="0:8GB")
    building = start_hanging_build(lab, "--gpus", 1)
    assert lab.run("--gpus", 1, "--", "true").wait(30)
    assert building.status is Status.RUNNING
    lab.index.is_answering.set()
    assert building.result() == {"alpha": "1.0"}
    again = lab.run(*MINE, "--gpus", 1, "--", "echo GPU $CUDA_VISIBLE_DEVICES")
    again.result()
    assert (again.logs(), len(again.attempts)) == ("GPU 0\n", 1)


def test_one_failed_build_fails_a_sweep_of_1000_once_and_a_resume_tries_again(lab):
    wheel = lab.index.folder / "alpha-1.0-py3-none-any.whl"
    wheel.unlink()
    batch = lab.sweep(*MINE, points(1000), *REPORT)
    lab.node(slots=2)
    assert batch.wait(120)
    jobs = list(lab.cluster.store.records.get_many([job.id for job in batch]))
    [((status, detail), count)] = Counter((j.state.status, j.state.detail) for j in jobs).items()
    assert (status, count) == (Status.FAILED, 1000)
    assert "alpha==1.0" in detail
    tried = [lab.cluster.pool.get_job(job.state.id) for job in jobs if job.state.attempts]
    assert len(tried) <= 2
    assert builds_in(*tried) == 1
    lab.index.publish("alpha", "1.0")
    assert batch[-1].resume().result() == {"alpha": "1.0"}


def test_single_jobs_that_waited_share_a_failed_build(lab):
    (lab.index.folder / "alpha-1.0-py3-none-any.whl").unlink()
    jobs = lab.script("""
        for _ in range(5):
            print(pool.options(environment="mine").run("true").id)
    """)
    lab.node()
    assert all(job.wait(30) and job.status is Status.FAILED for job in jobs)
    assert builds_in(*jobs) == 1


def test_a_build_that_fails_on_one_node_goes_to_another(lab, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    lab.node(JOBYARD_WHEELS=empty)
    lab.node()
    assert lab.sweep(*MINE, points(6), *REPORT).results() == [{"alpha": "1.0"}] * 6


def test_an_index_that_has_only_wheels_for_others_does_not_hide_the_next(lab, tmp_path):
    with contextlib.closing(Index(tmp_path / "partial")) as partial:
        partial.publish("alpha", "1.0", tag="cp39-cp39-win_amd64")
        lab.node(UV_INDEX=partial.url)
        assert lab.run(*MINE, *REPORT).result() == {"alpha": "1.0"}


def test_a_node_with_no_index_uses_a_folder_of_wheels(lab, tmp_path):
    make_wheel(tmp_path / "wheels", "alpha", "1.0")
    lab.node(JOBYARD_WHEELS=tmp_path / "wheels")
    lab.index.requests.clear()
    assert lab.run(*MINE, *REPORT).result() == {"alpha": "1.0"}
    assert lab.index.requests == []


@pytest.mark.parametrize("way", ["in the URL", "in variables", "for pip", "in pip.conf"])
def test_an_indexs_credentials_reach_neither_redis_nor_a_log_nor_a_job(lab, monkeypatch, way):
    password = "0pen-sesame"
    lab.index.login = f"ada:{password}"
    with_login = lab.index.url.replace("//", f"//{lab.index.login}@")
    lab.project.write({".jobyardignore": "r.txt", "r.txt": f"-i {with_login}\nalpha\n"})
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    config = lab.index.folder / "pip.conf"
    config.write_text(f"[global]\nindex-url = {with_login}\nextra-index-url =\n")
    variables = {
        "in the URL": {"UV_DEFAULT_INDEX": with_login},
        "in variables": {
            "UV_DEFAULT_INDEX": f"lab={lab.index.url}",
            "UV_INDEX_LAB_USERNAME": "ada",
            "UV_INDEX_LAB_PASSWORD": password,
        },
        "for pip": {"PIP_INDEX_URL": with_login, "PIP_EXTRA_INDEX_URL": ""},
        "in pip.conf": {"PIP_CONFIG_FILE": config},
    }[way]
    worker = lab.node(**variables)
    job = lab.run("--environment", "r.txt", "--", "env; python report.py")
    assert job.result() == {"alpha": "2.0"}
    lab.index.login = "ada:changed"
    failed = lab.run(*MINE, *REPORT)
    assert failed.wait(30)
    assert failed.status is Status.FAILED
    stored = b"".join(path.read_bytes() for path in lab.cluster.folder.glob("*/*.aof"))
    assert job.id.encode() in stored
    assert password.encode() not in stored + worker.log.read_bytes()


def test_a_job_that_installs_something_does_not_change_other_jobs_packages(lab):
    lab.node()
    lab.run(*MINE, "--", "uv", "pip", "install", "alpha==2.0").result()
    assert lab.run(*MINE, *REPORT).result() == {"alpha": "1.0"}


def test_idle_environments_and_the_cache_are_evicted_but_not_one_in_use(lab, gate):
    worker = lab.node(slots=2, JOBYARD_ENVIRONMENTS_LIMIT="1kB", JOBYARD_LEASE=4)
    line = f"touch {gate.folder}/started; {gate.until_open}"
    in_use = lab.run(*MINE, "--", f"{line}; python report.py")
    until((gate.folder / "started").exists)
    [first] = built_on(worker)
    for text in ("alpha==2.0", "linter"):
        lab.project.write({"r.txt": text})
        lab.run("--environment", "r.txt", "--", "true").result()
    until(lambda: len(built_on(worker)) == 2 and not list(worker.home.glob("*/*/cache")))
    assert first in built_on(worker)
    gate.open()
    assert in_use.result() == {"alpha": "1.0"}
    until(lambda: len(built_on(worker)) == 1)


def test_show_gives_the_environment_before_and_after_the_run(lab):
    job = lab.run(*MINE, *REPORT)
    for _ in range(2):
        shown = jobyard("show", job.id).stdout
        assert "the environment mine, with Python 3." in shown
        assert "alpha==1.0" in shown
        lab.node()
        job.result()


def test_an_exported_lock_file_gives_the_same_environment(lab, tmp_path):
    lab.submitter.install(make_wheel(lab.own, "local", "0.1"))
    lab.node()
    job = lab.run(*MINE, *REPORT)
    job.result()
    assert "alpha===1.0\n" in jobyard("lock", job.id).stdout
    jobyard("lock", job.id, tmp_path / "again.txt")
    lab.submitter.uninstall("alpha", "local")
    again = lab.run("--environment", tmp_path / "again.txt", *REPORT)
    again.result()
    assert again.packages() == job.packages() == {"alpha": "1.0", "local": "0.1"}


@pytest.mark.parametrize("flags", [MINE, ()])
def test_a_clone_has_todays_packages_unless_it_asks_for_the_originals(lab, flags):
    lab.cluster.worker()
    job = lab.run(*flags, *REPORT)
    job.result()
    lab.submitter.install("alpha==2.0")

    def clone(parent, *more):
        done = lab.jobyard("clone", parent.id, "--launch", *more)
        return lab.cluster.pool.get_job(done.stdout.strip())

    assert clone(job).result() == {"alpha": "2.0"}
    original = clone(job, "--environment", "original")
    assert original.result() == {"alpha": "1.0"}
    assert clone(original).result() == {"alpha": "1.0"}


def test_a_job_on_the_submitters_own_python_is_cloned_with_its_local_packages(lab):
    lab.submitter.install(make_wheel(lab.own, "local", "0.1"))
    lab.cluster.worker()
    job = lab.run("--", "local-version")
    job.result()
    lab.submitter.uninstall("local")
    done = lab.jobyard("clone", job.id, "--environment", "original", "--wait")
    assert done.stdout.endswith("\n0.1\n")
