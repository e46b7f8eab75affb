"""What a job ran can be told from its commit, compared with another job, and run again."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tasks_pkg import InvalidInput, NotFound
from tests.support.cluster import BIN, jobyard

TRAIN = """import json, os, sys
from helper import SCALE
from tasks_pkg import current_job

job = current_job()
lr = float(sys.argv[sys.argv.index("--lr") + 1])
seen = [open("train.yaml").read(), job.configs, job.params, os.environ["MODE"], sys.argv[1:]]
print(json.dumps({"acc": SCALE * lr, "seen": seen}))
"""
NASTY = "a 'b' $(touch x) \"c\"\n"


def git(*words):
    identity = "-c", "user.name=A", "-c", "user.email=a@example.org"
    subprocess.run(["git", *identity, *words], check=True, capture_output=True)


@pytest.fixture
def submit(pool, project):
    project.write({"train.py": TRAIN, "helper.py": "SCALE = 2\n", "train.yaml": "depth: 1\n"})

    def run(lr=1, **options):
        options = {"configs": {"train.yaml": "depth: 2\n"}, "env": {"MODE": NASTY}} | options
        job = pool.options(**options).run(["python", "train.py"], {"lr": lr, "text": NASTY})
        job.wait()
        return job

    return run


def rerun(folder, **env):
    """Run a checkout's script from elsewhere, with no way to reach the pool."""
    [script] = folder.glob("jobyard-*/rerun.sh")
    env = {"PATH": f"{BIN}:{os.defpath}", "JOBYARD_URL": "redis+socket:///nowhere"} | env
    return subprocess.run([script], cwd="/", env=env, capture_output=True, text=True)


def shown(job):
    return json.loads(jobyard("show", job.id, "--json").stdout)


def test_show_says_when_the_code_differed_from_its_commit(submit, project):
    project.write({"old.py": "", ".gitignore": "ignored.py\n"})
    git("init")
    git("add", ".")
    git("commit", "-m", "First")
    project.write({"ignored.py": ""})
    clean = submit()
    project.write({"helper.py": "SCALE = 3\n", "new/more.py": ""})
    os.remove("old.py")
    dirty = submit()
    git("add", ".")
    git("commit", "-m", "Second")
    assert shown(clean)["uncommitted"] == shown(submit())["uncommitted"] == []
    assert shown(dirty)["uncommitted"] == ["helper.py", "old.py", "new/"]
    assert "uncommitted" not in jobyard("show", clean.id).stdout
    assert "differed from it in helper.py, old.py, new/" in jobyard("show", dirty.id).stdout


def test_diff_gives_each_kind_of_difference(submit, project):
    a = submit()
    project.write({"helper.py": "SCALE = 3\n", "weights.bin": b"\0\1"})
    b = submit(lr=2, configs={"train.yaml": "depth: 3\n", "net": {"width": 4}}, retries=1)
    found = a.diff(b)
    assert (found.params["lr"].a, found.params["lr"].b, list(found.params)) == (1, 2, ["lr"])
    assert (found.metrics["acc"].a, found.metrics["acc"].b) == (2, 6)
    assert (list(found.options), found.packages, found.run) == (["retries"], {}, {})
    assert list(found.configs) == ["train.yaml", "net.width"]
    assert found.code["helper.py"].patch.endswith("-SCALE = 2\n+SCALE = 3\n")
    printed = jobyard("diff", a.id[:6], b.id[:6]).stdout
    assert printed == f"{found}\n"
    for line in ("lr: 1 -> 2", "+depth: 3", "weights.bin: added", "net.width: (none) -> 4"):
        assert f" {line}\n" in printed
    assert "SCALE" not in jobyard("diff", a.id, b.id, "--brief").stdout
    assert json.loads(jobyard("diff", a.id, b.id, "--json").stdout)["params"] == {
        "lr": {"a": 1, "b": 2}
    }
    assert not a.diff(a.id)


def test_a_secret_is_in_neither_a_diff_nor_a_checkout(submit, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    job = submit(secrets="TOKEN")
    assert "hunter2" not in jobyard("diff", job.id, submit().id, "--json").stdout
    folder = job.checkout(tmp_path / "out")
    assert not any(b"hunter2" in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert "Set TOKEN first" in rerun(folder).stderr
    assert rerun(folder, TOKEN="other").returncode == 0


def test_a_checkout_gives_the_same_result_after_the_project_is_gone(submit, project, tmp_path):
    job = submit(lr=0.25)
    for path in project.root.iterdir():
        path.unlink()
    assert "Run it again with" in jobyard("checkout", job.id, tmp_path / "out").stderr
    folder = shutil.move(tmp_path / "out", tmp_path / "a reviewer's copy")
    assert (folder / "train.py").read_text() == TRAIN
    assert (folder / f"jobyard-{job.id}/requirements.txt").read_text() == job.lock_file()
    assert json.loads(rerun(folder).stdout) == job.result()


def test_a_function_of_a_script_runs_again_with_its_arguments(pool, project, tmp_path):
    script = """
from pathlib import Path
from helper import SCALE
from tasks_pkg import Pool, current_job

def train(first, data, path):
    return SCALE * first + len(data), Path(path).read_text(), current_job().configs

pool = Pool().options(configs={"net": {"width": 4}})
job = pool.submit(train, pool.submit(int, "5"), bytes(10_000), str(Path("a.txt").resolve()))
job.result()
print(job.id)
"""
    project.write({"submit.py": script, "helper.py": "SCALE = 2\n", "a.txt": "old"})
    job = pool.get_job(subprocess.check_output([sys.executable, "submit.py"], text=True).strip())
    project.write({"helper.py": "SCALE = 3\n", "a.txt": "new"})
    done = rerun(job.checkout(tmp_path / "out"))
    assert done.stdout == "(10010, 'old', {'net': {'width': 4}})\n", done.stderr


def test_a_cache_hit_gives_the_code_that_made_its_result(submit, project, tmp_path):
    source = submit(cache=True, version="1")
    project.write({"helper.py": "SCALE = 3\n"})
    hit = submit(cache=True, version="1")
    assert hit.source == source.id
    assert source.id in jobyard("checkout", hit.id, tmp_path / "out").stderr
    assert json.loads(rerun(tmp_path / "out").stdout) == hit.result()
    assert hit.diff(source).code == {}


def test_a_checkout_overwrites_nothing(submit, project):
    job = submit()
    project.write({"helper.py": "Edited"})
    for place in (".", "helper.py"):
        with pytest.raises(InvalidInput, match="not an empty folder"):
            job.checkout(place)
    assert (project.root / "helper.py").read_text() == "Edited"


def test_a_job_that_ran_in_place_has_no_code_to_give(pool, submit, tmp_path):
    job = pool.options(in_place=True, draft=True).run("true")
    with pytest.raises(NotFound, match="ran in place"):
        job.checkout(tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert "ran in place" in job.diff(submit()).caveats[-1]
