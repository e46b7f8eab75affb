"""Work that the release cached is not run again."""

import json
import subprocess

import pytest

from tests.compat.recordings import copy_project, load, needs_recorded_python
from tests.support.environments.editables import Installer
from tests.support.environments.index import make_wheel
from tests.support.environments.lab import Python
from tests.support.environments.virtualenv import Virtualenv

RECORDED = load("readings.json.gz")
KINDS = [
    pytest.param(kind, marks=needs_recorded_python) if kind == "script-function" else kind
    for kind in RECORDED["cached"]
]
KEYS = {
    "function": "2a38fc0790b84654faad2e50a20d93c5",
    "versioned": "f5422f19cfbf90c9d73894dc32b4b211",
    "values": "0cef3996d792a9042069fba34854cc28",
    "command": "56bb4310598150d210c0ebc9b735354c",
    "shell": "b5ef645fdf9173b708f438ace0adc998",
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_work_hits_the_entries_of_the_release(today, old_pool, project, kind):
    """No worker is alive, so only a hit can give a result."""
    copy_project(project.root)
    printed = today.run("cached.py", kind, f"again-{kind}", cluster=old_pool).stdout

    assert json.loads(printed) == RECORDED["cached"][kind]
    originals = old_pool.pool.list_jobs(tag=kind)
    repeats = old_pool.pool.list_jobs(tag=f"again-{kind}")
    assert [job.source for job in repeats] == [job.id for job in originals]


def test_cache_keys_are_those_of_the_release(today, cluster, project):
    cluster.worker()
    copy_project(project.root)
    for kind in KEYS:
        today.run("cached.py", kind, kind)
    entries = json.loads(today.jobyard("cache", "ls", "--json").stdout)
    assert {entry["name"]: entry["key"] for entry in entries} == KEYS


def test_the_releases_worker_gives_no_stale_hit_through_a_strict_install(
    release, cluster, project, tmp_path
):
    release.worker(cluster)
    project.write({"src/__init__.py": "", ".gitignore": "build/"})
    virtualenv = Virtualenv(tmp_path / "venv")
    Installer(virtualenv).link_tree("lab", project.root / "src")
    submit = "import tasks_pkg; pool = tasks_pkg.Pool().options(cache=True); "
    submit += "print(pool.run(['python', '-c', 'import lab']).result(45)['value'])"
    for value in (1, 22):
        project.write({"src/__init__.py": f"""print('{{"value": {value}}}')"""})
        assert int(subprocess.check_output([virtualenv.python, "-c", submit])) == value


def test_an_entry_of_the_release_hits_until_any_listed_package_has_another_version(
    release, cluster, tmp_path
):
    python = Python(tmp_path / "venv")
    python.install(make_wheel(tmp_path, "listed", "1.0"))
    submit = "import tasks_pkg; print(tasks_pkg.Pool().options(cache=True).run('true').id)"

    def job():
        printed = subprocess.check_output([python.python, "-c", submit], text=True)
        return cluster.pool.get_job(printed.strip())

    worker = release.worker(cluster)
    first = job()
    first.result()
    worker.kill()
    python.install(make_wheel(tmp_path, "added", "1.0"))
    assert job().cached
    python.install(make_wheel(tmp_path, "listed", "2.0"))
    assert f"Against job {first.id}, listed was 1.0." in job().why()
