"""A job runs the submitted code through editable installs and links, or says that it did not."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.editables import Installer
from tests.support.virtualenv import Virtualenv

INSTALLS = {
    "plain": ("path_file", "a/plain"),
    "legacy": ("egg_link", "b/legacy"),
    "mapped": ("mapping", "c/src"),
    "org.nested": ("mapping", "d/src"),
    "strict": ("link_tree", "e/src"),
    "exact": ("exact", "f/exact"),
    "built": ("scikit_build", "g/built"),
}
SHOW = """
import importlib.metadata, importlib.util, json, sys

def show(names):
    shown = {name: importlib.import_module(f"{name}.values").VALUE for name in names}
    added = [name for name in names if importlib.util.find_spec(f"{name}.added")]
    return shown | {"added": added, "single": __import__("single").VALUE}

if __name__ == "__main__":
    print(json.dumps(show(sys.argv[1:])))
"""
DRIVER = """
import sys, show, tasks_pkg
drafts, names = tasks_pkg.Pool().options(draft=True, cache=True), sys.argv[1:]
print(drafts.submit(show.show, names).id, drafts.run(["python", "show.py", *names]).id)
"""
AS_SUBMITTED = dict.fromkeys([*INSTALLS, "single"], 1) | {"added": []}


@pytest.fixture
def virtualenv(tmp_path):
    return Virtualenv(tmp_path / "venv")


@pytest.fixture
def installed(project, virtualenv):
    """Install a package of each kind, and return a function that edits them all."""
    install = Installer(virtualenv)
    project.write({"show.py": SHOW, "driver.py": DRIVER, ".gitignore": "build/\n*.egg-info/"})
    for name, (method, folder) in INSTALLS.items():
        project.write({f"{folder}/__init__.py": "", f"{folder}/values.py": "VALUE = 1"})
        getattr(install, method)(name, project.root / folder)
    project.write({"h/module.py": "VALUE = 1"})
    install.mapping("single", project.root / "h/module")

    def edit():
        project.write({"h/module.py": "VALUE = 22"})
        for _, folder in INSTALLS.values():
            project.write({f"{folder}/values.py": "VALUE = 22", f"{folder}/added.py": ""})

    return edit


def drafts(pool, virtualenv, *args):
    ids = subprocess.check_output([virtualenv.python, *args], text=True).split()
    return [pool.get_job(job) for job in ids]


def draft_of(pool, virtualenv, line, **options):
    """Submit a command as a draft from the virtualenv."""
    source = f"print(tasks_pkg.Pool().options(draft=True, **{options}).run({line!r}).id)"
    return drafts(pool, virtualenv, "-c", f"import tasks_pkg; {source}")[0]


@pytest.mark.parametrize("node", ["shares the project", "has neither project nor installs"])
def test_every_kind_of_install_gives_the_submitted_code(pool, project, virtualenv, installed, node):
    jobs = drafts(pool, virtualenv, "driver.py", *INSTALLS)
    installed()
    if node != "shares the project":
        virtualenv.delete()
        for path in project.root.glob("?"):
            shutil.rmtree(path)
    for job in jobs:
        assert job.launch().result() == AS_SUBMITTED
        assert "Not entered" not in job.why()


def test_a_command_with_another_python_gets_the_submitted_code(pool, virtualenv, installed):
    job = pool.options(draft=True).run([virtualenv.python, "show.py", *INSTALLS])
    installed()
    assert job.launch().result() == AS_SUBMITTED


def test_a_jobs_child_processes_get_the_submitted_code(pool, project, virtualenv, installed):
    driver = """
import json, multiprocessing, subprocess, sys, show, tasks_pkg

def in_children(names):
    with multiprocessing.get_context("spawn").Pool(1) as spawned:
        text = subprocess.check_output(f"cd a && python ../show.py {' '.join(names)}", shell=True)
        return [spawned.apply(show.show, [names]), json.loads(text)]

if __name__ == "__main__":
    print(tasks_pkg.Pool().options(draft=True).submit(in_children, sys.argv[1:]).id)
"""
    project.write({"driver.py": driver})
    (job,) = drafts(pool, virtualenv, "driver.py", *INSTALLS)
    installed()
    assert job.launch().result() == [AS_SUBMITTED, AS_SUBMITTED]


@pytest.mark.parametrize("name", ["mapped", "org.nested"])
def test_an_editable_package_is_not_preloaded(pool, project, virtualenv, installed, name):
    project.write({"driver.py": DRIVER.replace("cache=True", f"preload=['{name}.values']")})
    job, _ = drafts(pool, virtualenv, "driver.py", *INSTALLS)
    installed()
    assert job.launch().result() == AS_SUBMITTED
    assert "not an installed package" in job.logs()


def test_an_install_keeps_its_version_although_git_ignores_its_metadata(
    pool, virtualenv, installed
):
    line = ["python", "-c", "import importlib.metadata as m; print(m.version('legacy'))"]
    job = draft_of(pool, virtualenv, line).launch()
    assert job.wait()
    assert job.logs() == "7\n"


def test_a_python_without_the_jobs_path_is_reported_and_not_cached(pool, virtualenv, installed):
    job = draft_of(pool, virtualenv, "PYTHONPATH=. python show.py mapped", cache=True)
    installed()
    assert job.launch().result()["mapped"] == 22
    assert "It may have imported" in job.logs()
    assert "Not entered in the cache" in job.why()


@pytest.mark.parametrize(
    ("method", "folder", "said"),
    [
        ("unknown_hook", "lab", "It used lab/__init__.py of the live project, which changed"),
        ("unknown_hook", "../other/lab", "other/lab/__init__.py, which is not shipped and changed"),
        ("path_file", "../other/lab", "other/lab/__init__.py, which is not shipped and changed"),
        ("exact", "../other/lab", "other/lab/__init__.py, which is not shipped and changed"),
    ],
)
def test_an_edit_that_reaches_a_job_is_reported_and_not_cached(
    pool, project, virtualenv, method, folder, said
):
    project.write({f"{folder}/__init__.py": ""})
    getattr(Installer(virtualenv), method)("lab", (project.root / folder).resolve())
    line = ["python", "-c", "import lab"]
    jobs = [draft_of(pool, virtualenv, line, cache=cache) for cache in (False, True)]
    project.write({f"{folder}/__init__.py": "edited = 1"})
    for job in jobs:
        job.launch().result()
        assert said in job.logs()
        assert said in job.why()
    assert "Not entered in the cache" in jobs[1].why()


def test_an_outside_packages_own_file_must_be_an_input_to_be_cached(
    pool, project, tmp_path, monkeypatch
):
    project.write({"../other/lab/__init__.py": "", "../other/lab/defaults.json": "1"})
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "other")])
    defaults = tmp_path / "other/lab/defaults.json"

    def why(**options):
        job = pool.options(cache=True, **options).submit(lambda: json.loads(defaults.read_text()))
        assert job.result() == 1
        return job.why()

    assert f"Not entered in the cache: It used {defaults}, which is not shipped" in why()
    assert "Not entered" not in why(inputs=defaults)


def test_source_behind_a_link_is_as_submitted_and_its_data_is_live(pool, project, monkeypatch):
    project.write({"../shared/values.py": "VALUE = 1", "../shared/data/a.txt": "old"})
    project.write({"../shared/pyproject.toml": ""})
    os.symlink("../shared", "shared")
    monkeypatch.setattr(sys, "path", [*sys.path, str(project.root / "shared")])
    source = "import values, shared.values as v; print(values.VALUE, v.VALUE)"
    job = pool.options(draft=True).run(f"python -c '{source}'; cat shared/data/a.txt")
    project.write({"../shared/values.py": "VALUE = 22", "../shared/data/a.txt": "new"})
    job.launch().result()
    assert job.logs() == "1 1\nnew\n"


@pytest.mark.parametrize("line", ["python -c 'import data.tool'", "sh data/tool.sh"])
def test_code_behind_a_link_to_data_is_not_cached(pool, project, line):
    project.write({f"../data/{name}": "" for name in ("tool.py", "tool.sh", "a", "b", "c")})
    os.symlink("../data", "data")
    job = pool.options(cache=True).run(line)
    job.result()
    assert "Not entered in the cache: It used" in job.why()
