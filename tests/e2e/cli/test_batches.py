import json
import subprocess
from pathlib import Path

import pytest

from tests.support.cluster import BIN, jobyard
from tests.support.inside import until

SCRIPT = """
import json, os
params = json.loads(os.environ["JOBYARD_PARAMS"])
print(json.dumps({"acc": 1 / params["x"]}))
"""


def sweep_digits(values, code=0):
    command = ["python", "train.py"]
    return jobyard("sweep", "-n", "digits", "--wait", values, "m=no", "--", *command, code=code)


@pytest.fixture
def digits(pool, project):
    """A finished batch, whose second job failed."""
    project.write({"train.py": SCRIPT})
    batch = pool.options(name="digits").sweep(["python", "train.py"], x=[4, 0, 2], m=["no"])
    batch.wait()
    return batch


def test_sweep_prints_the_id_of_its_batch_and_names_the_point_that_failed(pool, project):
    project.write({"train.py": SCRIPT})
    swept = sweep_digits("x=4,0,2", code=1)
    batch = pool.get_batch("digits")
    assert swept.stdout == f"{batch.id}\n"
    assert f"Job {batch[1].id} (x=0 m=no): Failed" in swept.stderr


def test_table_sorts_by_a_metric_and_puts_jobs_without_it_last(digits):
    printed = jobyard("table", "digits", "--sort", "acc").stdout
    header, *rows = (line.split() for line in printed.splitlines())
    assert header == ["id", "x", "m", "status", "acc", "time", "worker"]
    assert [row[1] for row in rows] == ["4", "2", "0"]


def test_table_picks_the_best_point(digits):
    [best] = json.loads(jobyard("table", "digits", "--max", "acc", "--json").stdout)
    assert best.items() >= {"x": 2, "m": "no", "acc": 0.5}.items()


def test_table_filters_by_status(digits):
    assert jobyard("table", "digits", "--csv", "--status", "failed").stdout.count("\n") == 2


def test_report_prints_the_path_that_it_wrote(digits):
    assert jobyard("report", "digits").stdout == "report.html\n"
    assert Path("report.html").exists()


def test_batches_counts_jobs_by_status(digits):
    assert "2 completed, 1 failed" in jobyard("batches").stdout


def test_a_second_sweep_runs_only_the_new_point(digits):
    assert "3 jobs: 2 cached, 1 new" in sweep_digits("x=4,2,1").stderr


def test_rm_by_name_deletes_only_the_newest_batch_of_that_name(pool, digits):
    pool.options(name="digits").sweep(["python", "train.py"], x=[4], m=["no"]).wait()
    jobyard("rm", "digits", "--yes")
    assert pool.get_batch("digits") == digits


def test_a_wrong_batch_file_submits_nothing(pool, project):
    project.write({"p.csv": "name;x\nfirst;0,5\n", "bad.csv": "x,y\n1\n"})
    assert "bad.csv, line 2" in jobyard("batch", "bad.csv", "--", "true", code=2).stderr
    assert "has no command" in jobyard("batch", "p.csv", code=2).stderr
    assert pool.list_jobs() == []


def test_a_batch_file_is_run_steered_by_name_and_waited_for(pool, project):
    project.write({"p.csv": "name;x\nfirst;0,5\n", "train.py": SCRIPT})
    jobyard("pause", "default")
    try:
        jobyard("batch", "p.csv", "--", "python", "train.py")
        note = jobyard("run", "--after", "p", "--", "true").stdout.strip()
        assert jobyard("stop", "p").stdout.endswith(" stopped\n")
        jobyard("pause", "p"), jobyard("resume", "p")
    finally:
        jobyard("unpause", "default")
    assert "paused" in jobyard("wait", "p", "--timeout", "0", code=1).stderr
    jobyard("unpause", "p"), jobyard("wait", "p", note)
    assert pool.get_batch("p")["first"].result() == {"acc": 2}


def test_a_batch_is_paused_for_as_long_as_its_signal_file_exists(pool, tmp_path):
    (signal := Path(tmp_path / "pause")).touch()
    command = [BIN / "jobyard", "sweep", "--wait", "--pause-file", signal, "x=1,2", "--", "true"]
    waiter = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    batch = pool.get_batch(waiter.stdout.readline().strip())
    pool.run("true").result()
    until(lambda: "Its batch is paused" in batch[0].why())
    assert batch.counts()["queued"] == 2
    signal.unlink()
    assert waiter.wait() == 0
    assert batch.counts()["completed"] == 2
