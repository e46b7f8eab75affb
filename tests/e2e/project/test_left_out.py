"""A job that looks for something which was not shipped says so, however it ends."""

import os
import py_compile
import subprocess
import sys

import pytest

from tasks_pkg import JobFailed


@pytest.fixture(autouse=True)
def _ignored_files(project):
    names = "local.yaml conf/mine.toml data/a.csv out/old.txt wandb/run.log model.pt lab/fast.py"
    project.write(dict.fromkeys(names.split(), ""))
    project.write({".gitignore": "local.yaml\nmine.*\ndata/\nout/\nwandb/\n*.pt\nfast.*\n.venv"})
    project.write(dict.fromkeys(["lab/__init__.py", "conf/base.toml", ".venv/pyvenv.cfg"], ""))


def sought(job):
    """Return what the job's log says that it looked for, which `why` must say too."""
    job.result()
    in_log = [line for line in job.logs().splitlines() if line.startswith("jobyard: ")]
    in_why = [f"jobyard: {line}" for line in job.why().splitlines() if "looked for" in line]
    assert in_log == in_why
    return {line.split()[4].removesuffix(",") for line in in_log}


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("kind", ["function", "command"])
def test_a_completed_job_reports_what_it_missed(pool, project, monkeypatch, kind, cache):
    source = """
import contextlib, glob, os, pathlib
os.path.exists("local.yaml")
list(pathlib.Path("conf").glob("*.toml"))
glob.glob("data/*.csv")
with contextlib.suppress(OSError):
    open("out/old.txt")
with contextlib.suppress(ImportError):
    import lab.fast
"""
    monkeypatch.setattr(sys, "path", [*sys.path, str(project.root)])
    pool = pool.options(cache=cache)
    job = (
        pool.submit(exec, source, {}) if kind == "function" else pool.run(["python", "-c", source])
    )
    missed = {"local.yaml", "conf/mine.toml", "data/a.csv", "out/old.txt", "lab/fast.py"}
    assert sought(job) == missed
    assert "because it is in .gitignore. Add it with inputs=['local.yaml']" in job.why()


def test_a_shells_test_is_reported_until_the_file_is_an_input(pool):
    line = "if [ -f local.yaml ]; then cat local.yaml; fi; rm -f model.pt"
    assert sought(pool.run(line)) == {"local.yaml"}
    assert sought(pool.options(inputs="local.yaml").run(line)) == set()


@pytest.mark.parametrize(
    ("line", "missed"),
    [
        ("cat conf/base.toml local.yaml 2>/dev/null || true", {"local.yaml"}),
        ("(. ./local.yaml) || true", {"local.yaml"}),
        ("wc -l < data/a.csv || true", {"data/a.csv"}),
        ("cd conf && test -e mine.toml; true", {"conf/mine.toml"}),
        ("(. .venv/bin/activate); true", {".venv/bin/activate"}),
        ("ls; for name in data/*.csv; do :; done", {"data/"}),
        ("du -s .; find . -name '*.py'", set()),
        ("for name in data/*.csv; do :; done", {"data/"}),
        ("echo > model.pt; cat model.pt; rm model.pt", set()),
        ("# [ -f local.yaml ]\necho cat local.yaml; cat conf/base.toml > model.pt", set()),
    ],
)
def test_what_a_shell_script_reads_is_reported(pool, project, line, missed):
    project.write({"run.sh": line})
    assert sought(pool.run(["sh", "run.sh"])) == missed


def test_a_recursive_glob_reports_a_match_in_a_folder_that_was_left_out(pool):
    job = pool.run(["python", "-c", "import pathlib; list(pathlib.Path().rglob('*.csv'))"])
    assert sought(job) == {"data/a.csv"}


@pytest.mark.parametrize(
    ("source", "missed"),
    [
        ("glob.glob('data/*.csv'); open('data/stats.json', 'w')", "data/a.csv"),
        ("glob.glob('*.txt'); glob.glob('data/*.csv')", "data/a.csv"),
        ("os.listdir('.'); os.listdir('conf'); os.listdir('data')", "data/"),
    ],
)
def test_other_listings_and_writes_do_not_hide_a_missed_folder(pool, source, missed):
    assert sought(pool.run(["python", "-c", f"import glob, os; {source}"])) == {missed}


def test_secrets_and_large_files_are_reported(pool, project):
    project.write({".env": ""})
    project.sparse("weights.bin", 30_000_000)
    job = pool.submit(lambda: [os.path.isfile(name) for name in (".env", "weights.bin")])
    assert sought(job) == {".env", "weights.bin"}


@pytest.mark.parametrize("cache", [False, True])
def test_outputs_walks_and_the_probes_of_tools_are_not_reported(pool, cache):
    source = """
import importlib.util, os, pathlib, lab
for name in ".git", "__pycache__", ".venv/bin/python", "out/last.ckpt", "model.pt", "absent":
    os.path.exists(name)
open("model.pt", "w")
open("out/new.txt", "w")
os.listdir("out")
list(os.walk("."))
list(pathlib.Path().rglob("*"))
list(pathlib.Path().rglob("*.json"))
os.path.exists("local.yaml")
open("local.yaml", "a")
os.remove("local.yaml")
importlib.util.find_spec("wandb")
"""
    assert sought(pool.options(cache=cache).run(["python", "-c", source])) == set()


def test_the_bytecode_of_a_module_in_an_ignored_folder_is_not_reported(pool, project):
    project.write({"out/tool.py": ""})
    py_compile.compile("out/tool.py")
    job = pool.options(inputs="out/tool.py").run(["python", "-B", "-c", "import out.tool"])
    assert sought(job) == set()


def test_a_hit_reports_what_its_source_missed(pool, project):
    cached = pool.options(cache=True)
    cached.submit(os.path.exists, "local.yaml").result()
    project.write({"notes.txt": ""})
    hit = cached.submit(os.path.exists, "local.yaml")
    assert hit.cached
    assert sought(hit) == {"local.yaml"}


def test_a_hit_reports_a_file_that_was_added_and_left_out_since_its_source(pool, project):
    os.remove("local.yaml")
    cached = pool.options(cache=True)
    assert sought(cached.submit(os.path.exists, "local.yaml")) == set()
    project.write({"local.yaml": ""})
    hit = cached.submit(os.path.exists, "local.yaml")
    assert hit.cached
    assert "It looked for local.yaml" in hit.why()


def test_a_compiled_module_that_git_ignores_is_named_once_and_blamed_on_no_node(cluster, project):
    cluster.worker(), cluster.worker()
    os.rename("lab/fast.py", "lab/fast.so")
    job = cluster.pool.run(["python", "-c", "import lab.fast"])
    with pytest.raises(JobFailed, match=r"lab/fast\.so was not shipped.*\n.*\.jobyardignore"):
        job.result()
    assert job.logs().count("was not shipped") == job.why().count("was not shipped") == 1
    assert len(job.attempts) == 1


def test_git_in_a_job_finds_no_repository_above_the_workspace(cluster):
    subprocess.run(["git", "init", "-q", cluster.folder], check=True)
    cluster.worker()
    job = cluster.pool.run("pwd; git rev-parse --git-dir")
    with pytest.raises(JobFailed, match=r"no \.git folder.*JOBYARD_COMMIT"):
        job.result()
    assert job.logs().startswith(str(cluster.folder))


def test_a_missing_absolute_path_is_not_taken_for_one_that_was_left_out(pool, tmp_path):
    with pytest.raises(JobFailed, match=f"has no {tmp_path}/mount, and paths outside"):
        pool.submit(open, f"{tmp_path}/mount/data/a.csv").result()
