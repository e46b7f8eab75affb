import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tasks_pkg import InvalidInput, WrongState, current_job
from tests.support.cluster import BIN, jobyard
from tests.support.inside import echo, until


def test_a_clone_runs_the_frozen_code_from_a_machine_without_the_project(pool, project, tmp_path):
    library = (
        "class Model: size = 7\ndef train(model, lr, /, depth=3): return model.size, lr, depth"
    )
    driver = "import lib, tasks_pkg\npool = tasks_pkg.Pool().options(cache=True, tags='old')\n"
    driver += "jobs = [pool.submit(lib.train, lib.Model(), lr) for lr in (0.1, 0.2)]\n"
    project.write(
        {"lib.py": library, "driver.py": driver + "print(*(j.wait() and j.id for j in jobs))"}
    )
    ids = subprocess.check_output([sys.executable, "driver.py"], text=True).split()
    parent, sibling = map(pool.get_job, ids)
    os.chdir(tmp_path)
    shutil.rmtree(project.root)

    clone = parent.clone({"lr": 0.3, "depth": 5}, tags=["new"], project="other", retries=1)
    assert (clone.status, clone.parent, clone.tags, clone.project) == (
        "created",
        parent.id,
        ["new"],
        "other",
    )
    assert clone.launch().result() == (7, 0.3, 5)
    assert clone.clone({"depth": 6}).launch().result() == (7, 0.3, 6)
    assert parent.clone({"lr": 0.2}).launch().source == sibling.id
    assert not parent.clone(cache=False).launch().cached
    with pytest.raises(InvalidInput, match="takes no argument 'dept'. Did you mean 'depth'"):  # noqa: RUF043
        parent.clone({"dept": 1})


def test_clones_of_a_job_that_was_not_cached_hit_only_each_other(pool):
    parents = [pool.submit(lambda a, b: (a, b), a, 0) for a in (1, 2)]
    clones = [parent.clone({"b": 5}, cache=True).launch() for parent in parents]
    assert [clone.result() for clone in clones] == [(1, 5), (2, 5)]
    assert parents[0].clone({"b": 5}, cache=True).launch().source == clones[0].id


def test_configs_reach_the_job_as_values_and_files_and_a_clone_replaces_them_by_name(pool, project):
    def look():
        named = Path(os.environ["JOBYARD_CONFIGS"], "model").read_text()
        return current_job().configs, json.loads(named), Path("train.yaml").read_text()

    project.write({"train.yaml": "shipped"})
    configs = {"model": {"depth": 1}, "train.yaml": {"lr": 1e-5, "flag": "no"}, "notes": "text"}
    job = pool.options(configs=configs).submit(look)
    values, model, text = job.result()
    assert (values, model, job.files()) == (configs, {"depth": 1}, [])
    assert "lr: 1.0e-05" in text
    assert "flag: 'no'" in text

    clone = job.clone(configs={"model": {"depth": 2}, "notes": None}).launch()
    assert clone.result()[0] == {"model": {"depth": 2}, "train.yaml": configs["train.yaml"]}
    with pytest.raises(InvalidInput, match="relative path"):
        job.clone(configs={"../x": ""})


def test_the_command_overrides_parameters_and_can_swap_in_the_current_code(shared, project):
    project.write({"run.sh": 'echo old "$@"'})
    parent = jobyard("run", "lr=0.1", "n=1", "--", "sh", project.root / "run.sh").stdout.strip()
    project.write({"run.sh": 'echo new "$@"'})
    draft = jobyard("clone", parent, "lr=0.3").stdout.strip()
    assert jobyard("launch", "--wait", draft).stdout.endswith("old --lr 0.3 --n 1\n")
    assert jobyard("clone", parent, "--current-code", "--wait").stdout.endswith(
        "new --lr 0.1 --n 1\n"
    )


def start_in_a_terminal(*args):
    terminal, its_end = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    process = subprocess.Popen(args, start_new_session=True, **streams)
    os.close(its_end)

    def read_until(text):
        seen = b""
        while text not in seen:
            seen += os.read(terminal, 4096)

    return process, terminal, read_until


def test_a_debugger_works_in_a_job_that_runs_here_and_it_is_recorded(cluster, project):
    driver = """
from tasks_pkg import Pool
def train(x):
    breakpoint()
    open("out", "w").close()
    return x
Pool().options(draft=True, cache=True).submit(train, 41).run_here()
"""
    project.write({"driver.py": driver})
    process, terminal, read_until = start_in_a_terminal(sys.executable, "driver.py")
    read_until(b"(Pdb) ")
    os.killpg(process.pid, signal.SIGTSTP)
    os.write(terminal, b"p x + 1\n")
    read_until(b"42")
    os.write(terminal, b"continue\n")
    assert process.wait() == 0
    [job] = cluster.pool.list_jobs()
    assert (job.result(), job.files(), job.worker.split("@")[0]) == (41, ["out"], "here")
    assert "(Pdb) 42" in job.logs()
    assert "Not entered in the cache" in job.why()
    assert cluster.pool.list_workers() == []
    with pytest.raises(WrongState, match="Only a draft"):
        cluster.pool.submit(echo).run_here()


@pytest.mark.parametrize("how", ["from elsewhere", "with ctrl-c"])
def test_a_job_that_runs_here_can_be_stopped(cluster, how):
    process, _, read_until = start_in_a_terminal(
        BIN / "jobyard", "run", "--here", "--", "echo up; cat"
    )
    read_until(b"up")
    [job] = cluster.pool.list_jobs()
    job.stop() if how == "from elsewhere" else os.killpg(process.pid, signal.SIGINT)
    assert process.wait() == 1
    until(lambda: job.status == "stopped")


def test_a_job_whose_terminal_is_lost_does_not_go_on_elsewhere(cluster):
    job = cluster.pool.options(draft=True).submit(echo)
    cluster.store.attempt(job.id).claim(None, "id", "here", 0)
    cluster.redis.hset("jobyard:round", "at", 2**40)
    assert cluster.store.maintenance.reap_leases() == {job.id: "stopped"}
