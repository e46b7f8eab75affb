"""Owners show wherever jobs do, and bulk commands say whose jobs they touch."""

import json
import os
import pty
import subprocess

import pytest

from tasks_pkg import WrongState
from tests.support.cluster import BIN, jobyard
from tests.support.inside import echo, held

ADA = {"JOBYARD_USER": "ada"}
WARNING = "This includes other people's jobs: 2 jobs of bob."


def in_terminal(*words, answer):
    """Run a command as ada with a terminal for its input, and return its status and messages."""
    ours, theirs = pty.openpty()
    with open(ours, "wb", buffering=0) as keys, open(theirs, "rb") as stdin:
        keys.write(answer)
        done = subprocess.run(
            [BIN / "jobyard", *words],
            stdin=stdin,
            env=os.environ | ADA,
            capture_output=True,
            text=True,
        )
    return done.returncode, done.stderr


@pytest.fixture
def jobs(cluster):
    """One queued job of ada's, and two of bob's."""
    return [cluster.pool_of(owner).submit(echo) for owner in ("ada", "bob", "bob")]


def test_lists_name_the_owners_and_mine_leaves_the_others_out(cluster, gate):
    busy, _ = cluster.worker(), cluster.worker("other")
    job = cluster.pool_of("ada").submit(held, gate)
    batch = cluster.pool_of("bob").sweep(echo, value=list(range(30)))
    gate.reached()

    rows = {line.split()[0]: line.split() for line in jobyard("ls").stdout.splitlines()}
    assert (rows["ID"][3], rows[job.id][3], rows[batch.id][3]) == ("OWNER", "ada", "bob")
    assert batch.id not in jobyard("ls", "--mine", env=ADA).stdout
    assert "bob" in jobyard("batches").stdout
    assert batch.id not in jobyard("batches", "--mine", env=ADA).stdout
    assert "ada (1)" in jobyard("workers").stdout
    [mine] = json.loads(jobyard("workers", "--mine", "--json", env=ADA).stdout)
    assert (mine["name"], mine["owners"]) == (busy.name, {"ada": 1})
    listed = [line.split()[:3] for line in jobyard("owners").stdout.splitlines()[1:]]
    assert listed == [["ada", "50%", "1"], ["bob", "0%", "0"]]


@pytest.mark.parametrize(
    "words",
    [
        ["stop", "--all"],
        ["set", "--all", "--priority", "low"],
        ["pause", "default"],
        ["reset", "--all"],
        ["rm", "--all"],
    ],
    ids=lambda words: words[0],
)
def test_in_a_terminal_a_bulk_command_says_whose_jobs_and_takes_no_for_an_answer(jobs, words):
    before = [job._state() for job in jobs]
    code, said = in_terminal(*words, answer=b"n\n")
    assert (code, WARNING in said) == (1, True)
    assert [job._state() for job in jobs] == before
    assert in_terminal(*words, answer=b"y\n")[0] == 0


def test_in_a_script_it_says_whose_and_goes_on(jobs):
    assert WARNING in jobyard("stop", "--all", env=ADA).stderr
    assert {job.status for job in jobs} == {"stopped"}


def test_nothing_is_asked_for_ones_own_jobs_or_one_named_job_or_with_yes(jobs):
    assert in_terminal("stop", "--mine", answer=b"n\n") == (0, "")
    assert in_terminal("stop", jobs[1].id, answer=b"n\n") == (
        0,
        "jobyard: This includes other people's jobs: 1 job of bob.\n",
    )
    assert in_terminal("stop", "--all", "--yes", answer=b"n\n")[0] == 0
    assert {job.status for job in jobs} == {"stopped"}


def test_a_batch_moves_to_another_queue_without_its_running_job(cluster, gate):
    cluster.worker()
    batch = cluster.pool.options(cache=False).submit_batch(held, [{"gate": gate}] * 3)
    gate.reached()
    with pytest.raises(WrongState, match="Stop it first"):
        batch[0].update(name="renamed", queue="gpu")
    assert batch[0].name != "renamed"

    batch.update(priority="low")
    moved = jobyard("set", batch.id, "--queue", "gpu", "--tag", "moved")

    assert "No worker serves the queue 'gpu'" in moved.stderr
    assert [(job._state().queue, job._state().priority, job._state().tags) for job in batch] == [
        ("default", "normal", ("moved",)),
        *[("gpu", "low", ("moved",))] * 2,
    ]
    assert batch[1].clone()._state().priority == "low"
    batch[2].update(priority="high")
    cluster.worker("gpu")
    gate.reached(times=2)
    assert [job.status for job in batch] == ["running", "queued", "running"]
