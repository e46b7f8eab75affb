"""A job runs the submitted code through editable installs and links, or says that it did not."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.environments.editables import Installer
from tests.support.environments.virtualenv import Virtualenv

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


START = "import os, subprocess, sys; {}; subprocess.run([sys.executable, '-V'], env=env)"


@pytest.mark.parametrize(
    ("line", "script", "place"),
    [
        ("sh job.slurm", "export PYTHONPATH=.\npython -V", "'PYTHONPATH=' in job.slurm"),
        ("cat job.mk", "export PYTHONPATH := .\nall:\n\tpython -V", "'PYTHONPATH :=' in job.mk"),
        ("sh job", "unset A PYTHONPATH; python -V", "'unset A PYTHONPATH' in job"),
        ("sh job", "env -u PYTHONPATH python -V", "'-u PYTHONPATH' in job"),
        ("sh job", "PYTHONPATH=. python -V; echo :$PYTHONPATH", "'PYTHONPATH=' in job"),
        ("sh job", "python -u -I -V", "'python -u -I' in job"),
        ("python job.py", START.format("env = {**os.environ, 'PYTHONPATH': '.'}"), "the env"),
        ("python job.py", START.format("env = {}"), "the env that it gave to python"),
        ("python job.py", START.format("env = None; os.environ['PYTHONPATH'] = '.'"), "its change"),
        ("python job.py", "import os; os.system('PYTHONPATH=. python -V')", "'PYTHONPATH=' in a"),
    ],
)
def test_a_run_that_may_start_an_untraced_python_is_not_cached(pool, project, line, script, place):
    project.write({line.split()[1]: script})
    job = pool.options(cache=True).run(line)
    job.result()
    assert "Not entered in the cache: It may have run a Python without" in job.why()
    assert f"See {place}" in job.why()


@pytest.mark.parametrize(
    ("line", "script"),
    [
        ("sh job", "# PYTHONPATH=.\nPYTHONPATH=.:$PYTHONPATH; export PYTHONPATH\npython -V"),
        ("sh job", 'export PYTHONPATH="$(dirname "$0"):${PYTHONPATH}"; python -V'),
        ("sh job", 'echo "PYTHONPATH: $PYTHONPATH" PYTHONPATH=$PYTHONPATH'),
        ("sh job", 'export PYTHONPATH="$(cd "$(dirname "$0")" && pwd):$PYTHONPATH"'),
        ("sh job", "export PYTHONPATH=src${PYTHONPATH:+:$PYTHONPATH}  # src is on PYTHONPATH"),
        ("bash job", 'export PYTHONPATH+=":src"'),
        ("cat Dockerfile", "ENV PYTHONPATH=/app"),
        ("cat job.mk", "export PYTHONPATH := .:$(PYTHONPATH)"),
        ("python job.py", START.format("env = {**os.environ, 'A': '1'}")),
        ("python job.py", "import ctypes.util; ctypes.CDLL(ctypes.util.find_library('m'))"),
    ],
)
def test_a_run_that_keeps_the_jobs_path_is_cached(pool, project, line, script):
    project.write({line.split()[1]: script})
    pool.options(cache=True).run(line).result()
    assert pool.options(cache=True).run(line).cached


@pytest.mark.parametrize(("edited", "is_reported"), [("lab/a.yaml", True), ("other.py", False)])
def test_an_untraced_python_is_warned_of_after_an_undone_edit_to_an_installed_package(
    pool, project, virtualenv, edited, is_reported
):
    project.write({"lab/__init__.py": "", edited: ""})
    (virtualenv.packages / "plain.pth").write_text(str(project.root))
    job = draft_of(pool, virtualenv, "PYTHONPATH=. python -c 'import lab'")
    project.write({edited: "edited = 1"})
    project.write({edited: ""})
    job.launch().result()
    assert (f"It may have imported {edited}" in job.logs()) == is_reported


@pytest.mark.parametrize("method", ["path_file", "mapping"])
def test_an_outside_install_of_the_jobs_own_python_is_cached_only_through_a_link(
    pool, project, tmp_path, virtualenv, method
):
    project.write({"../other/lab/__init__.py": "print(1)"})
    getattr(Installer(virtualenv), method)("lab", tmp_path / "other/lab")
    line = [virtualenv.python, "-c", "import lab"]
    job = pool.options(cache=True).run(line)
    job.result()
    assert "other/lab/__init__.py, which is not shipped" in job.why()

    os.symlink("../other", "other")
    job = pool.options(cache=True, draft=True).run(line)
    project.write({"../other/lab/__init__.py": "print(22)"})
    job.launch().result()
    assert job.logs() == "1\n"
    assert "Not entered" not in job.why()


@pytest.mark.parametrize("folder", ["../lib", "../my-packages/lib", "ignored"])
def test_a_module_from_a_path_that_the_job_adds_is_no_hit(pool, project, folder):
    path = (project.root / folder).resolve()
    source = f"import sys; sys.path.insert(0, '{path}'); import added"
    project.write({"run.py": source, ".gitignore": "ignored/"})
    for value in (1, 22):
        project.write({f"{folder}/added.py": f"print({value})"})
        job = pool.options(cache=True).run(["python", "run.py"])
        job.result()
        assert job.logs() == f"{value}\n"


def test_a_module_that_the_job_writes_for_itself_is_not_outside_code(pool, project, tmp_path):
    source = f"import sys; sys.path.insert(0, '{tmp_path}'); open(sys.path[0] + '/own.py', 'w')"
    project.write({"run.py": f"{source}; import own"})
    pool.options(cache=True).run(["python", "run.py"]).result()
    assert pool.options(cache=True).run(["python", "run.py"]).cached


@pytest.mark.parametrize(("folder", "is_cached"), [("modules", True), ("mine", False)])
def test_code_in_a_librarys_moved_cache_is_not_the_jobs(pool, project, tmp_path, folder, is_cached):
    project.write({f"../hub/{folder}/model.py": ""})
    line = ["python", "-c", f"import sys; sys.path.append('{tmp_path}/hub/{folder}'); import model"]
    pool = pool.options(cache=True, env={"HF_HOME": f"{tmp_path}/hub/", "XDG_CACHE_HOME": tmp_path})
    pool.run(line).result()
    assert pool.run(line).cached == is_cached


def test_the_import_hook_that_the_real_setuptools_writes_is_redirected(pool, project, virtualenv):
    pytest.importorskip("setuptools", reason="only a virtualenv of Python 3.11 comes with it")
    # A whole install would need the package `wheel`, so this takes only the hook's source.
    source = """
import sys
from setuptools.command.editable_wheel import _finder_template
print(_finder_template("hook", {"lab": sys.argv[1]}, {}))
"""
    project.write({"src/__init__.py": "print(1)"})
    hook = subprocess.check_output([sys.executable, "-c", source, project.root / "src"])
    name = "__editable___lab_1_finder"
    (virtualenv.packages / f"{name}.py").write_bytes(hook)
    (virtualenv.packages / "lab.pth").write_text(f"import {name}; {name}.install()")
    job = draft_of(pool, virtualenv, ["python", "-c", "import lab"])
    project.write({"src/__init__.py": "print(22)"})
    job.launch().result()
    assert job.logs() == "1\n"


def test_a_checkout_runs_the_submitted_code_of_each_install(pool, virtualenv, installed, tmp_path):
    _, command = drafts(pool, virtualenv, "driver.py", *INSTALLS)
    installed()
    [script] = command.checkout(tmp_path / "out").glob("jobyard-*/rerun.sh")
    env = {"PATH": f"{os.path.dirname(virtualenv.python)}:{os.defpath}"}
    assert json.loads(subprocess.check_output([script], env=env)) == AS_SUBMITTED
