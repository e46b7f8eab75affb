"""What a job's own loggers write becomes its metrics."""

import os
import sys

import pytest

from tasks_pkg import current_job
from tests.support.event_files import histories, scalars_in
from tests.support.inside import until

TRAIN = """
import os, sys, time
from tensorboardX import SummaryWriter
writer = SummaryWriter(sys.argv[1])
for step in range(3):
    writer.add_scalar("loss", 1 / (step + 1), step)
while len(sys.argv) > 2 and not os.path.exists(sys.argv[2]):
    time.sleep(0.02)
writer.add_scalar("val/acc", 0.9, 2)
writer.close()
"""


def write(folder, steps, value=float, tag="loss"):
    from tensorboardX import SummaryWriter

    with SummaryWriter(folder, filename_suffix=f".{current_job().attempt}") as writer:
        for step in steps:
            writer.add_scalar(tag, value(step), step)


def test_scalars_arrive_while_a_script_that_never_flushes_runs(pool, project, gate):
    project.write({"train.py": TRAIN})
    job = pool.run(["python", "train.py", "runs", gate.folder / "open"])
    until(lambda: len(job.history("loss")) == 3)
    gate.open()
    job.result(60)
    assert histories(job) == scalars_in(job.download("runs", gate.folder))
    assert (set(job.metrics), job.iterations) == ({"loss", "val/acc"}, 2)


@pytest.mark.parametrize("in_place", [False, True])
def test_only_the_jobs_own_files_count_wherever_they_are(pool, project, tmp_path, in_place):
    project.write({"train.py": TRAIN, "old/metrics.csv": "old,step\n1,0\n"})
    write("old", range(5))
    write(str(tmp_path / "scratch"), range(5))
    job = pool.options(in_place=in_place).run(["python", "train.py", tmp_path / "scratch"])
    job.result(60)
    assert {name: len(points) for name, points in histories(job).items()} == {
        "loss": 3,
        "val/acc": 1,
    }


def test_it_can_be_turned_off(pool, project):
    project.write({"train.py": TRAIN})
    job = pool.options(auto_metrics=False).run("python train.py runs")
    job.result(60)
    assert job.metrics == {}


def test_a_short_shell_jobs_csv_log_is_read(pool):
    job = pool.run(r"printf 'epoch,loss\n0,2\n1,1\n' > history.csv")
    job.result(60)
    assert histories(job) == {"loss": [(0, 2), (1, 1)]}


def test_each_keras_log_has_curves_of_its_own(pool):
    job = pool.run(r"for n in 1 2; do printf 'epoch,loss\n0,%s\n' $n > fold$n.csv; done")
    job.result(60)
    assert histories(job) == {"loss": [(0, 1)], "fold2/loss": [(0, 2)]}


def test_the_folder_that_logs_a_tag_first_gets_its_plain_name(pool):
    def train():
        write("runs/teacher", [1])
        write("runs/student", [2])

    job = pool.submit(train)
    job.result(60)
    assert histories(job) == {"loss": [(1, 1)], "student/loss": [(2, 2)]}
    assert "student/loss from runs/student" in job.logs()


def test_a_secret_in_a_tag_or_a_folder_is_not_stored_with_the_curve(pool, shared, monkeypatch):
    def train():
        write(os.environ["TOKEN"], [1], tag=os.environ["TOKEN"])

    monkeypatch.setenv("TOKEN", "hunter22")
    job = pool.options(secrets="TOKEN").submit(train)
    job.result(60)
    assert list(job.metrics) == ["***"]
    assert "hunter22" not in repr(shared.store.records.get(job.id).curves)


def test_a_library_that_we_cannot_hook_is_still_imported(pool, project):
    project.write({"transformers/__init__.py": "", "transformers/trainer.py": ""})
    job = pool.run(["python", "-c", "import transformers.trainer"])
    job.result(60)
    assert "Metrics from transformers.trainer may be late or missing" in job.logs()


def test_a_name_that_the_job_logs_itself_has_only_those_values(pool, gate):
    def train():
        write("runs", range(10))
        gate.wait()
        current_job().log(step=1, loss=-1)
        write("runs/more", range(10, 20))

    job = pool.submit(train)
    until(lambda: job.history("loss"))
    gate.open()
    job.result(60)
    assert (job.history("loss"), job.metric("loss")) == ([(1, -1)], (-1, -1, -1))


def test_a_result_that_was_also_written_is_exact_and_not_doubled(pool):
    def train():
        write("runs", [5, 9], lambda step: step / 10, "acc")
        return {"acc": 0.9}

    job = pool.submit(train)
    job.result(60)
    assert job.history("acc") == [(5, 0.5), (9, 0.9)]


@pytest.mark.parametrize("folders", [["runs"] * 2, ["logs/version_0", "logs/version_1"]])
@pytest.mark.parametrize("resumes_at", [0, 3, 6])
def test_a_resumed_job_has_each_step_once_and_forgets_what_it_did_again(
    pool, gate, folders, resumes_at
):
    def train():
        if current_job().attempt == 1:
            write(folders[0], range(6), lambda step: 100 + step)
            gate.wait()
        write(folders[1], range(resumes_at, resumes_at + 2))

    job = pool.submit(train)
    gate.reached()
    assert job.stop().wait(60)
    job.resume().result(60)
    values = [100 + step for step in range(resumes_at)] + [resumes_at, resumes_at + 1]
    assert job.history("loss") == list(enumerate(values))
    assert job.metric("loss") == (min(values), max(values), values[-1])
    assert (list(job.metrics), job.iterations) == (["loss"], resumes_at + 1)


def test_following_and_syncing_do_not_count_as_the_job_reading(pool, project, gate):
    project.write({"train.py": TRAIN, "data/unused.csv": "epoch,loss\n0,1\n"})
    pool = pool.options(cache=True, sync="*.csv", sync_every=0.1)
    command = ["python", "train.py", "runs", gate.folder / "open"]
    job = pool.run(command)
    until(lambda: job.history("loss"))
    gate.open()
    job.result(60)
    project.write({"data/unused.csv": "changed", "data/new.csv": "", "new.txt": ""})
    again = pool.run(command)
    assert again.cached, again.why()
    assert histories(again) == histories(job)


def test_a_damaged_file_is_named_and_its_start_is_kept(pool):
    def train():
        write("runs", range(2))
        with open(f"runs/{os.listdir('runs')[0]}", "ab") as file:
            file.write(b"not a record of an event")

    job = pool.submit(train)
    job.result(60)
    assert len(job.history("loss")) == 2
    assert "is damaged after" in job.why()


RANK = """
import io, json, os, subprocess, sys
sys.stderr = io.TextIOWrapper(sys.stderr.buffer, "utf-8", line_buffering=True)
from tensorboardX import SummaryWriter
from tasks_pkg import current_job
rank = int(os.environ["LOCAL_RANK"])
with SummaryWriter("runs") as writer:
    writer.add_scalar("written", rank, 0)
current_job().log(logged=rank)
print("printed", rank)
print("warning", file=sys.stderr)
captured = subprocess.check_output([sys.executable, "-c", "print('plain')"], text=True)
print(json.dumps({"rank": rank, "captured": captured}))
"""


def test_the_first_rank_gives_the_curves_and_the_result(pool, project):
    project.write({"rank.py": RANK})
    line = f"for rank in 0 1; do LOCAL_RANK=$rank WORLD_SIZE=2 {sys.executable} rank.py; done"
    job = pool.options(metrics={"printed": r"^printed (\d)"}).run(line)
    assert job.result(60) == {"rank": 0, "captured": "plain\n"}
    assert histories(job) == {name: [(0, 0)] for name in ("written", "logged", "printed", "rank")}
    assert {"[rank0]: printed 0", "[rank1]: printed 1", "[rank1]: warning"} < set(
        job.logs().splitlines()
    )
