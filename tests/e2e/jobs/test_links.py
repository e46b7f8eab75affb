"""What a job writes and reads through links to folders outside its project."""

import os
from pathlib import Path

import pytest


@pytest.fixture
def link(project):
    """Write files in a folder beside the project, and link to it as `far`."""

    def link(names):
        project.write({f"../far/{name}": "" for name in names.split()})
        os.symlink("../far", "far")

    return link


@pytest.mark.parametrize(
    ("names", "rules"),
    [
        ("plot.py all.csv", {}),
        ("r1/train.py r1/model.py r1/log.txt", {}),
        ("sometool/setup.py ckpt/a", {}),
        ("__init__.py img/a.png", {".gitignore": "far"}),
        ("__init__.py", {".jobyardignore": "/far/"}),
    ],
)
def test_a_write_reaches_the_folder_behind_a_link(pool, project, link, names, rules):
    link(names)
    project.write(rules)
    job = pool.run("echo new >> far/all.csv")
    job.result()
    assert Path("../far/all.csv").read_text() == "new\n"
    assert job.logs() == ""


@pytest.mark.parametrize(
    ("line", "changed"),
    [("echo > far/new", "far/new"), ("echo >> far/a.csv", "far/a.csv"), ("rm far/a.csv", "far/a.csv")],
)
def test_a_write_to_a_copied_link_is_reported(pool, link, line, changed):
    link("__init__.py a.csv")
    job = pool.run(line)
    job.result()
    for text in (job.logs(), job.why()):
        assert f"It changed {changed} in its own copy" in text
        assert "add the line /far/ to .jobyardignore" in text


def test_the_bytecode_of_a_copied_link_is_not_reported(pool, link):
    link("__init__.py")
    job = pool.options(env={"PYTHONDONTWRITEBYTECODE": ""}).run(["python", "-c", "import far"])
    job.result()
    assert job.logs() == ""
