"""What is a hit and what is a miss, for functions and for commands alike."""

import functools
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from tasks_pkg import InvalidInput, current_job
from tests.support.inside import echo, ended, held

WORK = """
import glob, json, os
import helper

SCALE = 2

def work(x=1):
    try:
        import optional
    except ImportError:
        optional = None
    value = helper.twist(x) * SCALE + json.load(open("config.json"))["bias"]
    value += sum(int(open(path).read()) for path in glob.glob("data/*.txt"))
    value += 1000 * os.path.exists("flag") + (optional.BONUS if optional else 0)
    open("model.txt", "w").write(str(value))
    return {"value": value}

if __name__ == "__main__":
    print(json.dumps(work()))
"""
FILES = {
    "work.py": WORK,
    "helper.py": "def twist(x):\n    return x + 1\n",
    "config.json": '{"bias": 3}',
    "data/a.txt": "10",
    "README.md": "Hello",
    "unused.py": "",
    "model.txt": "of an earlier run",
}


@pytest.fixture(params=["function", "command"])
def submit(request, pool, project, monkeypatch):
    project.write(FILES)
    monkeypatch.setattr(sys, "path", [*sys.path, str(project.root)])

    def work():
        return __import__("work").work()

    def submit(**options):
        cached = pool.options(**{"cache": True} | options)
        job = (
            cached.submit(work)
            if request.param == "function"
            else cached.run(["python", "work.py"])
        )
        assert job.wait()
        assert job.status == "completed", job.logs()
        return job

    return submit


def test_promise_7_an_edit_to_what_the_job_read_is_a_miss_that_names_the_file(submit, project):
    first = submit()
    assert (first.result(), first.cached) == ({"value": 17}, False)
    for name, text, value, said in [
        ("helper.py", "def twist(x):\n    return x + 2\n", 19, "helper.py changed"),
        ("work.py", WORK.replace("SCALE = 2", "SCALE = 3"), 19, "work.py changed"),
        ("config.json", '{"bias": 4}', 18, "config.json changed"),
        ("data/b.txt", "5", 22, "data/b.txt was added"),
        ("flag", "", 1017, "flag was added"),
        ("optional.py", "BONUS = 100", 117, "optional.py was added"),
    ]:
        project.write({name: text})
        job = submit()
        assert (job.result(), job.cached) == ({"value": value}, False)
        assert said in job.why()
        project.write({name: FILES[name]}) if name in FILES else os.remove(name)
        if name == "config.json":
            assert submit().source == first.id


def test_comments_layout_and_unrelated_files_are_a_hit_with_all_that_the_source_had(
    submit, project
):
    first = submit()
    project.write(
        {
            "helper.py": "# Twists.\ndef twist( x ):\n\n  return (x+1)  # by one\n",
            "README.md": "Other",
            "unused.py": "edited = 1",
            "report.html": "",
            "second_driver.py": "",
            "plots/loss.png": "",
            "model.txt": "downloaded from the first",
        }
    )
    hit = submit(queue="nobody", name="other", tags="x", retries=2, timeout=99)
    assert (hit.cached, hit.source, hit.attempts) == (True, first.id, [])
    assert (hit.result(), hit.logs(), hit.metrics) == (first.result(), first.logs(), first.metrics)
    assert hit.download("model.txt").read_text() == "17"
    assert f"from the cache, with the result of job {first.id}" in hit.why()
    assert "redis" in hit.packages()


def test_a_drivers_points_comments_and_place_on_disk_do_not_count_but_its_code_does(pool, project):
    driver = """
from pathlib import Path
from tasks_pkg import Pool
{comment}
OFFSET = {offset}

def train(lr, depth=3):
    return lr + OFFSET + len(Path(__file__).with_name("data").read_text())

runs = Pool().sweep(train, lr={points})
print(runs.results(), [job.cached for job in runs])
"""

    def run(folder, comment="", offset=0, points=(1, 2)):
        project.write({f"{folder}/driver.py": driver.format(**locals()), f"{folder}/data": ""})
        return subprocess.check_output([sys.executable, "driver.py"], cwd=folder, text=True).strip()

    assert run("a") == "[1, 2] [False, False]"
    assert run("b", comment="# More.\n\n", points=[2, 3, 1]) == "[2, 3, 1] [True, False, True]"
    assert run("b", offset=1) == "[2, 3] [False, False]"


def test_arguments_count_by_value_and_by_the_signature(pool):
    def train(lr, layers=None, **more):
        return repr((lr, layers, more))

    cached = pool.options(cache=True)
    first = cached.submit(train, 1e-3, a={"x": 1, "y": {2, 3}}, b=1)
    first.wait()
    assert cached.submit(train, b=1, a={"y": {3, 2}, "x": 1}, layers=None, lr=0.001).cached
    others = [cached.submit(train, 1e-3, a={"x": 1, "y": {2, 3}}, b=b) for b in ("1", True)]
    assert [job.wait() and job.cached for job in others] == [False, False]
    assert f"Against job {first.id}, b was 1." in others[0].why()

    commands = [cached.run(["echo"], {"x": x}) for x in (1, "1", True)]
    assert [job.wait() and job.cached for job in commands] == [False] * 3
    assert cached.run(["echo"], {"x": 1}).cached
    assert not pool.run(["echo"], {"x": 1}).cached


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"env": {"A": "2"}}, "the variable A changed"),
        ({"configs": {"model": {"depth": 2}}}, "the config model changed"),
        ({"metrics": None}, "the metric patterns changed"),
    ],
)
def test_env_configs_and_patterns_count(pool, change, said):
    cached = pool.options(cache=True, env={"A": "1"}, configs={"model": {"depth": 1}})
    cached = cached.options(metrics={"a": "(.)"})
    cached.run("true").wait()
    assert said in cached.options(**change).run("true").why()


def test_an_argument_that_cannot_be_hashed_is_an_error_that_names_it(pool):
    with pytest.raises(InvalidInput, match="argument 'value'"):
        pool.options(cache=True).submit(echo, value=[threading.Lock()])
    deep = []
    for _ in range(400):
        deep = [deep]
    with pytest.raises(InvalidInput, match="argument 'value' cannot be part of a cache key"):
        pool.options(cache=True).submit(echo, value=deep)
    assert pool.list_jobs() == []


@pytest.mark.parametrize("place", ["outside", "inside", "linked"])
def test_an_inputs_bytes_count_and_its_times_do_not(pool, tmp_path, place):
    folder = Path("data") if place == "inside" else tmp_path / "data"
    folder.mkdir()
    data = folder / "train.bin"
    data.write_bytes(bytes(2_000_000))
    if place == "linked":
        os.symlink(folder, folder := "link")
    run = lambda: pool.options(cache=True, inputs=folder).run("true")  # noqa: E731
    run().wait()
    data.touch()
    assert run().cached
    times = data.stat()
    data.write_bytes(b"\1" + bytes(1_999_999))
    os.utime(data, ns=(times.st_atime_ns, times.st_mtime_ns))
    job = run()
    assert (job.wait(), job.cached) == (True, False)
    assert "the input " in job.why()


def test_an_outside_input_that_changes_under_the_job_keeps_its_result_out(pool, tmp_path, gate):
    (data := tmp_path / "data").write_text("one")
    cached = pool.options(cache=True, inputs=data)
    job = cached.submit(held, gate)
    gate.reached()
    data.write_text("two")
    data.write_text("one")
    gate.open()
    job.wait()
    assert f"Not entered in the cache: {data} changed" in job.why()
    assert not cached.submit(held, gate).cached


def test_code_on_the_import_path_outside_the_project_counts(pool, tmp_path, monkeypatch):
    (tmp_path / "common").mkdir()
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "common")])
    for value in (1, 22):
        (tmp_path / "common/shared_code.py").write_text(f"VALUE = {value}")
        assert (
            pool.options(cache=True).submit(lambda: __import__("shared_code").VALUE).result()
            == value
        )


def test_a_submitter_that_imported_an_older_signature_enters_nothing(pool, project):
    driver = """
import pathlib, tasks_pkg, lib
pathlib.Path("lib.py").write_text("def f(depth=5): return depth")
pool = tasks_pkg.Pool().options(cache=True)
print(pool.submit(lib.f).result(), pool.submit(lib.f, 3).result())
"""
    project.write({"driver.py": driver, "lib.py": "def f(depth=3): return depth"})
    assert subprocess.check_output([sys.executable, "driver.py"], text=True) == "5 3\n"


def test_a_shell_that_lists_a_folder_or_asks_for_a_file_depends_on_that(pool, project):
    project.write({"a.csv": "a", "sub/x": ""})
    for line, added in [
        ("python -c 'import json'; cat *.csv", "b.csv"),
        ("[ -f extra ] || true", "extra"),
        ("cd sub && [ -f flag ] || true", "sub/flag"),
        ("python -c 'import sys; sys.path.append(\"local\"); import over' || true", "local"),
    ]:
        pool.options(cache=True).run(line).wait()
        project.write({added: ""})
        assert f"{added} was added" in pool.options(cache=True).run(line).why()


def test_where_access_times_are_not_kept_the_whole_snapshot_counts(tmp_path, monkeypatch):
    from tasks_pkg.cache.reads import Tree, differences
    from tasks_pkg.model.reads import Reads
    from tasks_pkg.model.spec import Entry, Manifest
    from workers.attempt.tracing.read_tracker import ReadTracker
    from workers.workspace.project_copy import TreeDiff

    monkeypatch.setattr(os, "listdir", lambda _: [])  # As under nodiratime.
    copy = SimpleNamespace(manifest=Manifest({}), folders={"."}, links=set())
    workspace = SimpleNamespace(root=Path.cwd(), folder=tmp_path / "room", configs={})
    trace = SimpleNamespace(workspace=workspace, copy=copy)
    reads = ReadTracker(trace, None).collect(TreeDiff(), None)
    assert reads == Reads(everything=True)
    old, new = (Tree(Manifest({"a": Entry(d, 1), d: Entry("", 1)}), bytes) for d in "xy")
    found = set(differences(Reads(everything=True), old, new))
    assert found == {"a changed", "x was removed", "y was added"}


def test_what_an_attempt_before_a_resume_read_counts(pool, project, gate):
    def train():
        if not Path("checkpoint").exists():
            shutil.copy("seed", "checkpoint")
            gate.wait()
        return Path("checkpoint").read_text()

    project.write({"seed": "1", "README.md": ""})
    cached = pool.options(cache=True)
    job = cached.submit(train)
    gate.reached()
    job.stop().wait()
    assert job.resume().result() == "1"
    gate.open()
    project.write({"README.md": "edited"})
    assert cached.submit(train).cached
    project.write({"seed": "2"})
    assert cached.submit(train).result() == "2"


def test_a_version_stands_for_the_code_but_not_for_the_data_that_a_function_holds(
    submit, pool, project
):
    first = submit(version="3")
    project.write({"helper.py": "def twist(x):\n    return 0\n"})
    assert submit(version="3").source == first.id
    assert submit(version="4").result() == {"value": 13}

    def maker(value):
        def train():
            return value

        return train

    versioned = pool.options(cache=True, version="1")
    functions = [maker(1), maker(2), lambda: 3, lambda: 4]
    assert [versioned.submit(function).result() for function in functions] == [1, 2, 3, 4]


def test_cache_key_gets_a_copy_and_decides_what_is_hashed(pool):
    def quiet(facts):
        facts["params"]["value"].pop("verbose")
        return facts

    cached = pool.options(cache=True, cache_key=quiet)
    assert cached.submit(echo, {"x": 1, "verbose": 1}).result() == {"x": 1, "verbose": 1}
    assert cached.submit(echo, {"x": 1, "verbose": 2}).cached
    assert not cached.submit(echo, {"x": 2, "verbose": 2}).cached
    with pytest.raises(InvalidInput, match="Return the dict"):
        cached.options(cache_key=lambda _: None).submit(echo)


def test_a_job_in_place_is_not_cached_and_says_so(pool, capsys):
    jobs = [
        pool.options(cache=True, in_place=True).submit(lambda: current_job().id) for _ in range(2)
    ]
    assert [job.result() for job in jobs] == [job.id for job in jobs]
    assert "runs in place" in jobs[1].why()
    assert "not cached" in capsys.readouterr().err


def test_a_job_that_reads_the_live_project_is_not_entered(pool, project):
    project.write({"c.txt": "1", "lib.py": ""})
    cached, live = pool.options(cache=True), project.root
    jobs = [
        cached.run(f"cat {live}/c.txt"),
        cached.submit(lambda pieces: open("".join(pieces)).read(), [*f"{live}/c.txt"]),  # noqa: SIM115
        cached.options(env={"PYTHONPATH": live}).run(["python", "-Pc", "import lib"]),
    ]
    for job, name in zip(jobs, ["c.txt", "c.txt", "lib.py"], strict=True):
        job.result()
        assert f"Not entered in the cache: It used {name} of the live project" in job.why()


def test_a_project_imported_from_its_parent_or_named_in_a_flag_is_the_copy(
    pool, project, monkeypatch
):
    project.write({"__init__.py": "", "helper.py": "X = 1"})
    monkeypatch.setattr(sys, "path", [*sys.path, str(project.root.parent)])
    drafts = pool.options(cache=True, draft=True)
    imported = drafts.submit(lambda: __import__("project.helper").helper.X)
    flagged = drafts.run(["grep", "-x", f"--file={project.root}/helper.py", "helper.py"])
    project.write({"helper.py": "X = 22"})
    assert (imported.launch().result(), flagged.launch().result()) == (1, None)
    assert (
        pool.options(cache=True).submit(lambda: __import__("project.helper").helper.X).result()
        == 22
    )


def test_a_checkpoint_made_from_an_older_dependency_is_not_entered(pool, gate):
    def down(value):
        if not Path("checkpoint").exists():
            Path("checkpoint").write_text(value)
            gate.wait()
        return Path("checkpoint").read_text()

    up = pool.submit(lambda: current_job().id + str(current_job().attempt))
    step = pool.options(cache=True).submit(down, up)
    gate.reached()
    step.stop().wait()
    gate.open()
    new = up.reset().launch().result()
    assert step.resume().result() != new
    assert pool.options(cache=True).submit(down, up).result() == new


def test_a_decorators_own_values_are_not_taken_for_defaults(pool):
    def train(lr=0.1):
        return lr

    configured = functools.wraps(train)(lambda **given: train(**{"lr": 0.5} | given))
    cached = pool.options(cache=True)
    assert (cached.submit(configured).result(), cached.submit(configured, lr=0.1).result()) == (
        0.5,
        0.1,
    )


def test_under_a_version_a_scripts_data_still_counts_and_its_code_does_not(pool, project):
    def run(code, argument):
        lines = [
            "import sys, tasks_pkg",
            "ARGUMENT = sys.argv[1]",
            code,
            "def train(): return helper()",
        ]
        lines.append(
            "print(tasks_pkg.Pool().options(cache=True, version=1).submit(train).result())"
        )
        project.write({"driver.py": "\n".join(lines)})
        return subprocess.check_output([sys.executable, "driver.py", argument], text=True).strip()

    assert [run("def helper(): return ARGUMENT", letter) for letter in "ab"] == ["a", "b"]
    assert run("def helper(): return sys and ARGUMENT * 2", "a") == "a"


def test_a_draft_is_no_hit_once_its_outside_input_has_changed(pool, tmp_path):
    (data := tmp_path / "data").write_text("old")
    cached = pool.options(cache=True, inputs=data)
    draft = cached.options(draft=True).submit(data.read_text)
    assert cached.submit(data.read_text).result() == "old"
    data.write_text("new")
    assert draft.launch().result() == "new"


def test_configs_warnings_and_downloaded_outputs_cause_no_miss(pool, project):
    driver = """
import os, warnings, tasks_pkg
def train():
    warnings.warn("quoted with its line")
    os.makedirs("out", exist_ok=True)
    os.path.isdir("out"), open("out/result", "w").write(open("train.yaml").read())
pool = tasks_pkg.Pool().options(cache=True, configs={"train.yaml": "a: 1"})
jobs = [pool.submit(train), pool.run("mkdir -p made; echo 1 > made/result")]
print([job.wait() and job.download(".") and job.cached for job in jobs], "warn(" in jobs[0].logs())
"""
    for expected in ("[False, False] True\n", "[True, True] True\n"):
        project.write({"driver.py": (driver := driver + "edited = 1\n")})
        assert subprocess.check_output([sys.executable, "driver.py"], text=True) == expected
        project.write({"train.yaml": "shipped, and written over"})


@pytest.mark.parametrize("linked", ["work", "work/job_folders"])
def test_a_file_that_was_sought_counts_if_the_workers_folders_are_behind_a_link(
    cluster, project, tmp_path, linked
):
    link, scratch = tmp_path / "home" / linked, tmp_path / "scratch"
    link.parent.mkdir(parents=True)
    scratch.mkdir()
    link.symlink_to(scratch)
    cluster.worker(JOBYARD_HOME=tmp_path / "home")
    project.write({"look.py": "import os; open('out', 'w'); print(os.path.exists('extra'))"})

    def look():
        return ended(cluster.pool.options(cache=True).run(["python", "look.py"]))

    assert look().logs() == "False\n"
    assert look().cached
    project.write({"extra": ""})
    assert look().logs() == "True\n"
