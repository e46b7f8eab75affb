import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.cluster import BIN, jobyard
from tests.support.inside import fail, held, until

TRAIN = """echo "acc 0.25 $COLOUR $*"; echo model > model.bin; echo '{"score": NaN}'"""


@pytest.fixture
def trained(pool, project):
    """A completed job with a log, a file, and a result that JSON cannot hold."""
    project.write({"train.sh": TRAIN, ".env": ""})
    job = pool.run("sh train.sh")
    job.result()
    return job


def test_run_passes_arguments_parameters_and_variables_to_the_command(shared, project):
    project.write({"train.sh": TRAIN})
    flags = ["-e", "COLOUR=red", "--wait"]
    ran = jobyard("run", *flags, "lr=1e-3", "mode=no", "--", "sh", "train.sh", "--", "-x")
    job_id, line, _ = ran.stdout.splitlines()
    assert line == "acc 0.25 red -- -x --lr 0.001 --mode no"
    assert shared.pool.get_job(job_id).status == "completed"


def test_ls_shows_the_name_parameters_and_metrics_of_a_job(shared, project):
    project.write({"train.sh": TRAIN})
    flags = ["-n", "first", "-t", "a", "-m", r"acc=acc ([\d.]+)", "--wait"]
    job_id = jobyard("run", *flags, "lr=1e-3", "mode=no", "--", "sh", "train.sh").stdout.split()[0]
    row = jobyard("ls", "--tag", "a", "--status", "completed").stdout.splitlines()[1].split()
    assert row[:3] == [job_id, "first", "completed"]
    assert row[5:] == ["lr=0.001", "mode=no", "acc=0.25", "score=NaN", "a"]


def test_ls_prints_an_empty_json_list_when_no_job_matches(trained):
    assert jobyard("ls", "--queue", "other", "--json").stdout == "[]\n"


def test_show_prints_strict_json_for_the_start_of_an_id(trained):
    shown = json.loads(jobyard("show", trained.id[:5], "--json").stdout, parse_constant=pytest.fail)
    assert shown["result"] == {"score": None}
    assert shown["files"]["model.bin"]["size"] == 6


def test_show_names_the_files_that_were_not_shipped(trained):
    assert "left out  .env may be a secret" in jobyard("show", trained.id).stdout


@pytest.mark.parametrize("flags", [["-n", "1"], ["-fn1"]])
def test_logs_prints_only_the_last_lines_if_asked(trained, flags):
    assert jobyard("logs", trained.id, *flags).stdout == '{"score": NaN}\n'


def test_why_says_where_a_job_completed(trained):
    assert jobyard("why", trained.id).stdout.startswith("Completed on")


def test_cp_downloads_a_file(trained):
    jobyard("cp", f"{trained.id}:model.bin", ".")
    assert Path("model.bin").read_text() == "model\n"


def test_rm_deletes_a_job(pool, trained):
    assert jobyard("rm", trained.id).stdout == f"{trained.id} deleted\n"
    assert pool.list_jobs() == []


def test_workers_lists_the_slots_of_a_worker(shared):
    assert json.loads(jobyard("workers", "--json").stdout)[0]["slots"] == 2


def test_wait_exits_with_1_and_says_why_when_its_time_is_up(shared):
    draft = jobyard("run", "--draft", "--", "true").stdout.strip()
    assert "has not ended yet: A draft" in jobyard("wait", draft, "--timeout", "0", code=1).stderr


def test_launch_with_wait_shows_the_log_of_a_failure_on_the_queue_that_it_was_given(pool):
    draft = pool.options(draft=True, queue="nobody").run("echo oh >&2; exit 3")
    launched = jobyard("launch", draft.id, "-q", "default", "--wait", code=1)
    assert "oh\n" in launched.stdout
    assert launched.stderr.endswith(f"jobyard: Job {draft.id} failed.\n")


def test_wait_names_only_the_job_that_did_not_complete(pool):
    bad, good = pool.run("echo oh >&2; exit 3"), pool.run("true")
    waited = jobyard("wait", "--all", code=1)
    assert waited.stderr == f"jobyard: Job {bad.id}: Failed: It exited with code 3: oh\n"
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
    assert waiter.returncode == 130
    assert job.result() == 1


@pytest.fixture
def queued(pool):
    """Three jobs that no worker will take, with the tags a, a and b."""
    return [pool.options(queue="nobody", tags=tag).run("true") for tag in "aab"]


@pytest.fixture
def completed(pool):
    job = pool.run("echo 1 > out")
    job.result()
    return job


def test_stop_takes_a_filter_and_stops_the_newest_first(queued):
    stopped = jobyard("stop", "--tag", "a")
    assert stopped.stdout == f"{queued[1].id} stopped\n{queued[0].id} stopped\n"
    assert queued[2].status == "queued"


def test_stop_changes_nothing_if_one_id_is_unknown(queued):
    assert "ffffffffffff" in jobyard("stop", queued[0].id, "ffffffffffff", code=2).stderr
    assert queued[0].status == "queued"


def test_resume_refuses_a_completed_job_and_still_resumes_the_others(queued, completed):
    stopped = queued[0].stop()
    assert "Reset and launch" in jobyard("resume", completed.id, stopped.id, code=2).stderr
    assert stopped.status == "queued"


def test_resume_all_takes_only_the_jobs_that_can_be_resumed(queued, completed):
    stopped = queued[1].stop()
    assert jobyard("resume", "--all").stdout == f"{stopped.id} queued\n"


def test_reset_says_what_would_be_lost_and_obeys_a_no(completed):
    asked = jobyard("reset", completed.id, stdin="n\n", code=1).stderr
    assert "(completed) loses its result, 0 metrics, 1 file" in asked
    assert completed.status == "completed"


def test_reset_changes_nothing_without_an_answer(completed):
    assert "--yes" in jobyard("reset", completed.id, code=2).stderr
    assert completed.status == "completed"


def test_reset_obeys_a_yes(completed):
    jobyard("reset", completed.id, stdin="y\n")
    assert completed.status == "created"


def test_reset_takes_a_filter_and_does_not_ask_if_told_not_to(queued):
    jobyard("reset", "--yes", "--queue", "nobody")
    assert {job.status for job in queued} == {"created"}


def test_users_text_stays_text(pool):
    nasty = "[bold red]x[/] \x1b]0;title\x07\x1b[2J\x9b\x08"
    job = pool.options(name=nasty, tags=nasty).run(
        "printf %s {v} >&2; touch {v} x; exit 1", {"v": nasty}
    )
    job.wait()
    for command in (["ls"], ["show", job.id], ["logs", job.id], ["why", job.id]):
        printed = jobyard(*command).stdout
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
def test_a_wrong_call_exits_with_2_and_says_how_to_fix_it(shared, args, said):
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
