"""What a job writes and reads through links to folders outside its project."""

import os
from pathlib import Path

import pytest

from tasks_pkg import JobFailed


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
    [
        ("echo > far/new", "far/new"),
        ("echo >> far/a.csv", "far/a.csv"),
        ("rm far/a.csv", "far/a.csv"),
    ],
)
def test_a_write_to_a_copied_link_is_reported(pool, link, line, changed):
    link("__init__.py a.csv")
    job = pool.run(line)
    job.result()
    for text in (job.logs(), job.why()):
        assert f"It changed {changed} in its own copy" in text
        assert "add the line /far/ to .jobyardignore" in text


def test_a_write_to_a_linked_file_is_reported(pool, project, tmp_path):
    project.write({"../all.csv": "", "own.csv": ""})
    os.symlink("../all.csv", "all.csv")
    job = pool.run("echo new | tee -a all.csv >> own.csv")
    job.result()
    [warning] = job.logs().splitlines()
    assert f"It changed all.csv in its own copy, and not {tmp_path}/all.csv" in warning


def test_the_bytecode_of_a_copied_link_is_not_reported(pool, link):
    link("__init__.py")
    job = pool.options(env={"PYTHONDONTWRITEBYTECODE": ""}).run(["python", "-c", "import far"])
    job.result()
    assert job.logs() == ""


def printed(pool, line, **options):
    """Run a command with the cache, and return its first line."""
    job = pool.options(cache=True, **options).run(line)
    job.result()
    return job.logs().splitlines()[0]


RUN_TOOL = "import subprocess; subprocess.run(['sh', 'far/tool.sh'])"


@pytest.mark.parametrize(
    ("names", "rules", "line", "edited"),
    [
        ("setup.py", {}, "cat far/configs/a.json", "configs/a.json"),
        ("__init__.py", {"../far/.gitignore": "a.yaml"}, "cat far/a.yaml", "a.yaml"),
        ("", {".gitignore": "far"}, "cat far/*", "tool.pl"),
        ("a.csv", {"run.py": RUN_TOOL}, "python run.py", "tool.sh"),
        ("a.csv", {"run.r": "cat far/tool.r"}, "sh run.r", "tool.r"),
    ],
)
def test_an_edit_behind_what_stays_a_link_is_no_hit(
    pool, project, link, names, rules, line, edited
):
    link(f"{names} {edited}")
    project.write(rules)
    for value in ("1", "22"):
        project.write({f"../far/{edited}": f"echo {value}"})
        assert printed(pool, line).removeprefix("echo ") == value


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("job.sbatch", "sh far/job.sbatch"),
        ("prepare", "sh far/prepare"),
        ("a.sh", "cd far && sh a.sh"),
        ("a.sh", 'sh "$PWD/far/a.sh"'),
        ("a.sh", 'sh "$(pwd)"/far/a.sh'),
        ("Makefile", "make -s -C far"),
    ],
)
def test_a_run_of_a_script_behind_a_link_to_data_is_not_cached(pool, project, link, script, line):
    link("a.csv")
    project.write({f"../far/{script}": "all:" if script == "Makefile" else "#!/bin/sh"})
    job = pool.options(cache=True).run(line)
    job.result()
    assert f"far/{script}, which is not shipped" in job.why()


@pytest.mark.parametrize(
    ("names", "line", "inputs"),
    [
        ("setup.py configs/a.json", "echo; cat far/setup.py", []),
        ("setup.py configs/a.json", "echo; cat far/configs/a.json", ["far/configs"]),
        ("download.py a.csv", "echo; cat far/a.csv", []),
    ],
)
def test_copied_source_inputs_and_data_sets_are_cached(pool, link, names, line, inputs):
    link(names)
    printed(pool, line, inputs=inputs)
    assert pool.options(cache=True, inputs=inputs).run(line).cached


@pytest.mark.parametrize("use", [Path.read_text, lambda path: len(os.listdir(path.parent))])
def test_a_resolved_path_into_a_copied_link_is_no_hit(pool, project, link, use):
    link("__init__.py a.yaml")
    path = Path("far/a.yaml").resolve()
    for value in ("1", "22"):
        project.write({"../far/a.yaml": value, f"../far/{value}": ""})
        assert pool.options(cache=True).submit(use, path).result() == use(path)


def test_a_path_beside_a_copied_links_original_gets_a_hint_that_works(pool, project):
    source = "import pathlib; (pathlib.Path(__file__).resolve().parents[1] / 'a.txt').read_text()"
    project.write({"../lab/far/__init__.py": source, "../lab/a.txt": ""})
    os.symlink("../lab/far", "far")
    with pytest.raises(JobFailed, match=r"lab/a\.txt is not beside it.*/far/ to \.jobyardignore"):
        pool.run(["python", "-c", "import far"]).result()
    project.write({".jobyardignore": "/far/"})
    pool.run(["python", "-c", "import far"]).result()
