import json
import sys

import pytest

from tasks_pkg import Cause, JobFailed

ARGV = [sys.executable, "-c", "import sys, json; print(json.dumps({'argv': sys.argv[1:]}))"]


def test_parameters_fill_placeholders_and_the_rest_become_flags(pool):
    params = {"lr": 0.1, "note": "a b; $x", "fast": True, "slow": False, "seed": None}
    job = pool.run([*ARGV, "lr={lr}", "{other}"], params)
    assert job.result() == {"argv": ["lr=0.1", "{other}", "--note", "a b; $x", "--fast"]}
    assert job.params == params
    assert pool.options(flags=False).run(ARGV, params).result() == {"argv": []}


def test_a_job_knows_itself_through_variables_and_current_job(pool, project):
    script = """
import json, os
from tasks_pkg import current_job
current_job().log(step=3, loss=0.25)
names = ["JOBYARD_JOB_ID", "JOBYARD_ATTEMPT", "JOBYARD_PARAMS"]
print(json.dumps({"env": [os.environ[name] for name in names], "params": current_job().params}))
"""
    project.write({"train.py": script})
    job = pool.run("python train.py", {"lr": 1})
    assert job.result() == {"env": [job.id, "1", '{"lr": 1}'], "params": {"lr": 1}}
    assert (job.name, job.history("loss")) == ("train.py", [(3, 0.25)])


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("""echo '{"acc": 0.5, "tag": "x"}'; echo warning >&2; echo""", {"acc": 0.5, "tag": "x"}),
        ("""printf '{"acc": 0.5}'""", {"acc": 0.5}),
        ("""echo '{"acc": 0.5}'; echo done""", None),
        ("""echo '{"acc": 0.5}' >&2""", None),
        ("echo '[1, 2]'", None),
        ("echo '{not json}'", None),
    ],
)
def test_the_result_is_a_json_object_on_the_last_line_of_stdout(pool, line, result):
    job = pool.run(line)
    assert job.result() == result
    assert job.metrics == ({"acc": (0.5, 0.5, 0.5)} if result else {})


def test_a_long_json_line_is_read_whole(pool):
    code = "import json; print(json.dumps({'values': list(range(200_000))}))"
    assert pool.run(["python", "-c", code]).result() == {"values": list(range(200_000))}


def test_an_exit_code_fails_the_job_with_its_last_words(pool):
    job = pool.run("""echo '{"acc": 1}'; echo 'out of cheese' >&2; exit 7""")
    with pytest.raises(JobFailed, match="exited with code 7: out of cheese"):
        job.result()
    assert job.attempts[0].cause is Cause.EXIT_CODE


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["no-such-program"], ["Cannot run 'no-such-program'", "Install it"]),
        ("no-such-program --now", ["not found", "Install that program"]),
        (["plain.py"], ["not on PATH", "Write ./plain.py"]),
        (["./plain.py"], ["Permission denied", "name its interpreter"]),
        (
            ["python", "-c", "import no_such_module"],
            ["No module named", "Install 'no_such_module'"],
        ),
        (["python", "plain.py"], ["data/ was not shipped", ".gitignore", "inputs=['data']"]),
        (["python", "-c", "import private"], ["private.py was not shipped"]),
    ],
)
def test_what_is_missing_is_named_with_its_fix_in_why_and_the_log(pool, project, command, said):
    project.write(
        {
            "plain.py": "open('data/train.csv')",
            "data/train.csv": "1",
            "private.py": "",
            ".gitignore": "data/\nprivate.py",
        }
    )
    job = pool.run(command)
    job.wait()
    assert job.status == "failed"
    for words in said:
        assert words in job.why()
        assert words in job.logs()


def test_python_means_the_submitters_interpreter(pool):
    code = "import sys, json; print(json.dumps({'prefix': sys.prefix}))"
    assert pool.run(["python", "-c", code]).result() == {"prefix": sys.prefix}


def test_a_command_starts_with_no_input_no_stray_descriptors_and_default_signals(pool):
    job = pool.run("cat; grep -E 'Sig(Ign|Blk)' /proc/self/status; ls /proc/$$/fd")
    job.result()
    _, blocked, _, ignored, *descriptors = job.logs().split()
    # From 32 on they are the C library's own, which make, for one, leaves ignored.
    assert (int(blocked, 16), int(ignored, 16) % 2**31, descriptors) == (0, 0, ["0", "1", "2"])


def test_a_plain_celery_client_reads_states_and_json_results(pool, shared):
    import numpy as np

    celery = shared.celery()
    done = pool.submit(lambda: {"acc": np.float32(0.5), "shape": (np.arange(2), "é")})
    failed = pool.run("exit 1")
    stopped = pool.options(queue="nobody").run("true")
    assert celery.AsyncResult(stopped.id).state == "PENDING"
    stopped.stop()

    assert celery.AsyncResult(done.id).get(30) == {"acc": 0.5, "shape": [[0, 1], "é"]}
    with pytest.raises(JobFailed, match="exited with code 1"):
        celery.AsyncResult(failed.id).get(30)
    states = [celery.AsyncResult(job.id).state for job in (done, failed, stopped)]
    assert states == ["SUCCESS", "FAILURE", "REVOKED"]
    assert json.loads(shared.redis.get(f"celery-task-meta-{done.id}"))["task_id"] == done.id
