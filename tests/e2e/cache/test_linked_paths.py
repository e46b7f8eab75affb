"""A path that passes through a link gives no stale hit."""

import os

import pytest

from tasks_pkg.project.snapshot import _last_snapshot
from tests.support.environments.index import make_wheel
from tests.support.environments.lab import Python
from tests.support.inside import ended, until


@pytest.fixture
def linked(project, tmp_path, monkeypatch):
    """The project's path as a shell has it after `cd link/project`."""
    (tmp_path / "link").symlink_to(project.root.parent)
    monkeypatch.setenv("PWD", f"{tmp_path}/link/project")
    return os.environ["PWD"]


def show(path):
    with open(path) as file:
        print(file.read(), end="")


SUBMITTERS = {
    "a word": lambda pool, path: pool.run(["cat", path]),
    "a flag": lambda pool, path: pool.run(["dd", f"if={path}", "status=none"]),
    "a parameter": lambda pool, path: pool.sweep(["cat", "{file}"], file=[path])[0],
    "a function's argument": lambda pool, path: pool.submit(show, path),
}


@pytest.mark.parametrize("where", SUBMITTERS)
def test_a_path_from_the_shells_folder_leads_into_the_jobs_copy(pool, project, linked, where):
    def run():
        return ended(SUBMITTERS[where](pool.options(cache=True), f"{linked}/data.txt"))

    for text in ("one", "two"):
        project.write({"data.txt": text})
        assert run().logs().strip() == text
        assert run().cached


def test_a_link_that_has_left_the_project_leads_there_no_more(pool, project, linked, tmp_path):
    project.write({"data.txt": "ours\n"})
    _last_snapshot.clear()
    until(lambda: pool.run(["true"]) and _last_snapshot, what="a snapshot that can be reused")
    (other := tmp_path / "other" / "project").mkdir(parents=True)
    (other / "data.txt").write_text("theirs\n")
    (tmp_path / "link").unlink()
    (tmp_path / "link").symlink_to(other.parent)
    assert ended(pool.run(["cat", f"{linked}/data.txt"])).logs() == "theirs\n"


@pytest.mark.parametrize("where", ["a script", "a shell line", "an unknown link"])
def test_a_job_that_reads_the_live_project_through_a_link_is_not_cached(
    pool, project, linked, tmp_path, where
):
    (tmp_path / "unknown").symlink_to(project.root)
    project.write({"show.py": f"print(open('{linked}/data.txt').read(), end='')"})
    command = {
        "a script": ["python", "show.py"],
        "a shell line": f"cat {linked}/data.txt",
        "an unknown link": ["cat", f"{tmp_path}/unknown/data.txt"],
    }[where]
    for text in ("one", "two"):
        project.write({"data.txt": text})
        job = ended(pool.options(cache=True).run(command))
        assert job.logs().startswith(text)
        assert "data.txt of the live project" in job.why()


@pytest.mark.parametrize("whose", ["the command's", "the submitter's"])
def test_a_link_to_a_virtualenv_may_be_pointed_at_another(
    pool, project, tmp_path, monkeypatch, whose
):
    project.write({"report.py": "import alpha; print(alpha.VERSION)"})
    pythons = {version: Python(tmp_path / version) for version in ("1.0", "2.0")}
    for version, python in pythons.items():
        python.install(make_wheel(tmp_path / "wheels", "alpha", version))
    link = tmp_path / "current"
    if whose == "the submitter's":
        monkeypatch.setattr("tasks_pkg.project.discovery.interpreter", lambda **_: python_of(link))
    for version in ("1.0", "2.0", "1.0"):
        link.unlink(missing_ok=True)
        link.symlink_to(pythons[version].folder)
        job = pool.options(cache=True).run([python_of(link), "report.py"])
        assert ended(job).logs() == f"{version}\n"


def test_a_job_whose_virtualenv_is_swapped_while_it_runs_is_not_cached(pool, tmp_path, gate):
    link = tmp_path / "current"
    first, second = (Python(tmp_path / name).folder for name in ("first", "second"))
    link.symlink_to(first)
    line = f"{python_of(link)} -c 'import yaml'; echo 1 > {gate.folder}/started; {gate.until_open}"
    job = pool.options(cache=True).run(line)
    gate.reached()
    link.unlink()
    link.symlink_to(second)
    gate.open()
    assert f"The link {link} was made or changed" in ended(job).why()


def python_of(virtualenv):
    return f"{virtualenv}/bin/python"
