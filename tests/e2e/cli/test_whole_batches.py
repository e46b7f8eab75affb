"""`cp`, `logs`, `show`, `why` and `resume`, for batches and for jobs that have not ended."""

import json
import subprocess
from pathlib import Path

import pytest

from tasks_pkg import NotFound, WrongState
from tests.support.cluster import BIN, jobyard
from tests.support.inside import echo, until


def listing(folder):
    return sorted(
        str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()
    )


def test_each_point_gets_a_folder_that_is_named_by_what_differs(pool):
    line = "[ {lr} = 3 ] || (mkdir logs; echo {lr} {data} > logs/a)"
    batch = pool.options(name="grid").sweep(line, lr=[1e-5, 0.123456789, 3], data="x")
    batch.wait(progress=False)
    for _ in range(2):
        done = jobyard("cp", "grid:logs", "runs")
    assert listing("runs") == ["lr=0.123456789/logs/a", "lr=1e-05/logs/a"]
    assert Path("runs/lr=1e-05/logs/a").read_text() == "1e-05 x\n"
    assert "Nothing was copied for 1 job, such as lr=3" in done.stderr
    with pytest.raises(NotFound, match="No job of batch"):
        batch.download("missing")


def test_awkward_values_give_distinct_folders_inside_the_target(pool):
    values = ["../../up", "a/b", "a b", "A", "a", "x" * 300 + "1", "x" * 300 + "2"]
    batch = pool.sweep(["sh", "-c", "touch file"], **{"../path": values})
    batch.wait(progress=False)
    files = listing(batch.download("file", "runs"))
    assert [file.count("/") for file in files] == [1] * len(values)
    assert len({file.lower() for file in files}) == len(values)


def test_cp_says_what_is_true_of_a_job_that_has_not_ended(pool, gate):
    line = f"touch a b; echo 1 >> {gate.folder}/started; sleep 600"
    draft = pool.options(draft=True).run(line)
    assert "has not run" in jobyard("cp", f"{draft.id}:a", code=2).stderr
    plain, syncing = draft.launch(), pool.options(sync="a", sync_every=0.1).run(line)
    gate.reached(times=2)
    said = jobyard("cp", f"{plain.id}:a", code=2).stderr
    assert "is running, and has not uploaded any file yet" in said
    assert "--sync" in said
    until(syncing.files)
    assert "as they were last uploaded" in jobyard("cp", f"{syncing.id}:a").stderr
    assert "not uploaded 'b' yet. It syncs a" in jobyard("cp", f"{syncing.id}:b", code=2).stderr


def test_a_batchs_logs_are_followed_until_its_last_job_ends(pool, gate):
    line = f"echo start {{n}}; {gate.until_open}; printf end"
    batch = pool.sweep(line, n=[1, 2, 3])
    command = [BIN / "jobyard", "logs", "-f", batch.id]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as following:
        first = {following.stdout.readline() for _ in range(2)}
        gate.open()
        rest = following.stdout.read().splitlines()
    assert first == {"n=1 | start 1\n", "n=2 | start 2\n"}
    assert sorted(rest) == ["n=1 | end", "n=2 | end", "n=3 | end", "n=3 | start 3"]
    assert jobyard("logs", "-n", 1, batch.id).stdout == "n=1 | end\nn=2 | end\nn=3 | end\n"


def test_show_and_why_describe_a_batch(pool):
    batch = pool.options(name="grid").sweep("echo bad {n} >&2; [ {n} != 7 ]", n=range(8))
    batch.wait(progress=False)
    shown = json.loads(jobyard("show", "grid", "--json").stdout)
    assert [job["params"]["n"] for job in shown["jobs"]] == list(range(8))
    assert "1 failed" in jobyard("show", "grid").stdout
    why = jobyard("why", "grid").stdout
    assert f"{batch[7].id} n=7: " in why
    assert "bad 7" in why
    assert "And 2 more that are completed" in why


def test_resume_moves_jobs_to_another_queue(pool):
    nowhere = pool.options(queue="nowhere")
    first, second, third = (nowhere.submit(echo, number) for number in range(3))
    batch = nowhere.sweep(echo, value=[3]).stop()
    with pytest.raises(WrongState, match="use `jobyard set`"):
        first.resume("default")
    assert first.stop().resume(queue="default").result(60) == 0
    jobyard("resume", second.stop().id, "--queue", "default")
    assert batch.resume("default").results(60) == [3]
    third.stop()
    jobyard("resume", "--queue", "nowhere", "--to-queue", "default")
    assert (second.result(60), third.result(60)) == (1, 2)
    assert pool.list_jobs(queue="nowhere") == []
