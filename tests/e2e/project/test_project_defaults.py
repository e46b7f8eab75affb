"""`[tool.jobyard]` in a project's pyproject.toml."""

import subprocess

import pytest

from tasks_pkg import InvalidInput
from tests.support.cluster import jobyard

DEFAULTS = """
[project]
name = "lab"

[tool.jobyard]
queue = "gpu"
flags = "hydra"
tags = ["lab"]
env = {A = "1", B = "2"}
"""


def test_the_command_and_python_both_take_the_defaults(pool, project):
    project.write({"pyproject.toml": DEFAULTS})
    typed = pool.get_job(jobyard("run", "--draft", "--", "true").stdout.strip())
    for job in typed, pool.submit(abs, 1), pool.sweep(["true"], x=[1])[0]:
        assert (job.queue, job.tags) == ("gpu", ["lab"])


def test_a_given_option_overrides_them_even_with_its_usual_default(pool, project):
    project.write({"pyproject.toml": DEFAULTS})
    pool = pool.options(queue="default", tags=None, env={"B": "3"})
    job = pool.run(["sh", "-c", 'echo $A $B "$0"'], {"lr": 1})
    assert job.wait(60)
    assert (job.logs(), job.tags) == ("1 3 lr=1\n", [])


def test_a_path_starts_from_the_file_in_any_folder_of_the_project(pool, project, monkeypatch):
    table = '[tool.jobyard]\ninputs = ["data.txt"]'
    project.write({"pyproject.toml": table, "data.txt": "x", ".gitignore": "*.txt", "src/a.py": ""})
    subprocess.run(["git", "init", "-q"], check=True)
    monkeypatch.chdir("src")
    job = pool.run("cat ../data.txt")
    assert job.wait(60)
    assert job.logs() == "x\n"


def test_a_wrong_default_is_named_and_does_not_keep_anyone_from_reading(pool, project):
    project.write({"pyproject.toml": '[tool.jobyard]\nqeue = "gpu"'})
    with pytest.raises(InvalidInput, match=r"pyproject.toml, at tool.jobyard.qeue: .*'queue'"):
        pool.run("true")
    jobyard("ls")


def test_a_broken_file_that_has_no_defaults_is_shipped_like_any_other(pool, project):
    project.write({"pyproject.toml": "[project"})
    assert pool.submit(abs, -1).result(60) == 1
