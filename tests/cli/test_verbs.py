import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.cluster import BIN, jobyard
from tests.support.inside import fail, held, until


def test_a_job_is_run_looked_at_fetched_and_removed(shared, project):
    script = """echo "acc 0.25 $COLOUR $*"; echo model > model.bin; echo '{"score": NaN}'"""
    project.write({"train.sh": script, ".env": ""})
    flags = ["-n", "first", "-t", "a", "-e", "COLOUR=red", "-m", r"acc=acc ([\d.]+)", "--wait"]
    ran = jobyard("run", *flags, "lr=1e-3", "mode=no", "--", "sh", "train.sh", "--", "-x")
    job, line, _ = ran.stdout.splitlines()
    assert line == "acc 0.25 red -- -x --lr 0.001 --mode no"

    row = jobyard("ls", "--tag", "a", "--status", "completed").stdout.splitlines()[1].split()
    assert row[:3] + row[4:] == [
        job,
        "first",
        "completed",
        "lr=0.001",
        "mode=no",
        "acc=0.25",
        "score=NaN",
    ]
    assert jobyard("ls", "--queue", "other", "--json").stdout == "[]\n"
    shown = json.loads(jobyard("show", job[:5], "--json").stdout, parse_constant=pytest.fail)
    assert (shown["result"], shown["files"]["model.bin"]["size"]) == ({"score": None}, 6)
    assert "left out  .env may be a secret" in jobyard("show", job).stdout
    assert (
        jobyard("logs", job, "-n", "1").stdout
        == jobyard("logs", "-fn1", job).stdout
        == '{"score": NaN}\n'
    )
    assert jobyard("why", job).stdout.startswith("Completed on")
    jobyard("cp", f"{job}:model.bin", ".")
    assert Path("model.bin").read_text() == "model\n"
    assert json.loads(jobyard("workers", "--json").stdout)[0]["slots"] == 2
    assert jobyard("rm", job).stdout == f"{job} deleted\n"


def test_waiting_exits_with_1_and_names_the_job_that_did_not_complete(pool):
    draft = jobyard("run", "--draft", "-q", "nobody", "--", "echo oh >&2; exit 3").stdout.strip()
    assert "has not ended yet: A draft" in jobyard("wait", draft, "--timeout", "0", code=1).stderr
    launched = jobyard("launch", draft, "-q", "default", "--wait", code=1)
    assert "oh\n" in launched.stdout
    good = pool.run("true")
    assert jobyard("wait", "--all", code=1).stderr == (
        f"jobyard: Job {draft}: Failed: It exited with code 3: oh\n"
    )
    jobyard("wait", good.id)


def test_ctrl_c_detaches_and_the_job_runs_on(pool, shared, gate):
    job = pool.submit(held, gate)
    waiter = subprocess.Popen(
        [BIN / "jobyard", "logs", "-f", job.id], stderr=subprocess.PIPE, text=True
    )
    gate.reached()
    until(lambda: shared.redis.pubsub_numsub(f"jobyard:job:{job.id}")[0][1])
    waiter.send_signal(signal.SIGINT)
    assert "Detached" in waiter.communicate()[1]
    gate.open()
    assert (waiter.returncode, job.result()) == (130, 1)


def test_steering_takes_ids_or_a_filter_and_reset_asks_first(pool):
    waiting = pool.options(queue="nobody")
    jobs = [waiting.options(tags=tag).run("true") for tag in "aab"]
    done = pool.run("echo 1 > out")
    done.wait()
    assert jobyard("stop", "--tag", "a").stdout == f"{jobs[1].id} stopped\n{jobs[0].id} stopped\n"
    jobyard("stop", jobs[2].id, "ffffffffffff", code=2)
    assert jobs[2].status == "queued"
    assert "Reset and launch" in jobyard("resume", done.id, jobs[0].id, code=2).stderr
    assert jobyard("resume", "--all").stdout == f"{jobs[1].id} queued\n"

    asked = jobyard("reset", done.id, stdin="n\n", code=1).stderr
    assert "(completed) loses its result, 0 metrics, 1 file" in asked
    assert "--yes" in jobyard("reset", done.id, code=2).stderr
    assert done.status == "completed"
    jobyard("reset", done.id, stdin="y\n")
    jobyard("reset", "--yes", "--queue", "nobody")
    assert {job.status for job in [*jobs, done]} == {"created"}


def test_users_text_stays_text(pool):
    nasty = "[bold red]x[/] \x1b]0;title\x07\x1b[2J\x9b\x08"
    job = pool.options(name=nasty, tags=nasty).run(
        "printf %s {v} >&2; touch {v} x; exit 1", {"v": nasty}
    )
    job.wait()
    for verb in (["ls"], ["show", job.id], ["logs", job.id], ["why", job.id]):
        printed = jobyard(*verb).stdout
        assert "[bold red]x[/]" in printed
        assert not set(printed) & set("\x1b\x07\x9b\x08")


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ("show nope", "There is no job 'nope'"),
        ("run python train.py", "Put the command after --"),
        ("run lr -- true", "Write it as NAME=VALUE"),
        ("run --timeout soon -- true", "not a duration"),
        ("run x=[1 -- true", "Close its brackets"),
        ("stop", "Give either ids, or filters"),
        ("cp model.bin", "Write ID:PATH"),
        ("drain nobody", "no live worker 'nobody'"),
        ("ls --bogus", "No such option"),
    ],
)
def test_a_wrong_call_exits_with_2_and_the_mend(shared, args, said):
    done = jobyard(*args.split(), code=2)
    assert said in done.stderr
    assert done.stdout == ""


def test_a_pool_that_fails_exits_with_1(tmp_path):
    done = jobyard("ls", env={"JOBYARD_URL": f"redis+socket://{tmp_path}/none"}, code=1)
    assert done.stderr.startswith("jobyard: Cannot reach the pool")


def test_a_crash_does_not_pass_for_a_failure_that_a_test_expects(project):
    project.write({"typer.py": "raise RuntimeError('a broken installation')"})
    with pytest.raises(AssertionError, match="jobyard crashed"):
        jobyard("ls", env={"PYTHONPATH": str(project.root)}, code=1)


def test_launch_with_wait_prints_the_traceback_of_a_job_that_raises(pool):
    job = pool.options(draft=True).submit(fail)
    launched = jobyard("launch", job.id, "--wait", code=1)
    assert "Traceback" in launched.stdout
    assert "ValueError: bad value" in launched.stdout
    assert launched.stderr.endswith(f"jobyard: Job {job.id} failed.\n")


def test_jobyard_worker_runs_beside_a_projects_own_workers_module(cluster, project):
    project.write({"workers.py": "raise SystemExit('the wrong one')"})
    command = [BIN / "jobyard", "worker", cluster.url, "-Q", "a", "-c", "1", "-n", "mine"]
    cluster.spawn(command, "worker", project.root, JOBYARD_URL="", PYTHONPATH=project.root)
    job = cluster.pool.options(queue="a").run("true")
    job.result()
    assert job.worker == f"mine@{os.uname().nodename}"
    assert "No monitor is alive" in jobyard("workers").stderr
