import os
import traceback

import pytest

from tasks_pkg import InvalidInput, JobFailed, current_job
from tests.support.cluster import jobyard

TOKEN = "s3cr3t-t0ken"


@pytest.fixture(autouse=True)
def _own_variables(monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    monkeypatch.setenv("COLOR", "green")


def everything_shown(job):
    commands = (["show"], ["show", "--json"], ["logs"], ["why"])
    shown = [jobyard(*command, job.id).stdout for command in commands]
    return "".join([*shown, jobyard("ls", "--json").stdout, repr(job), repr(job.attempts)])


def test_a_name_alone_passes_on_the_submitters_value(pool):
    done = jobyard("run", "--wait", "-e", "COLOR", "-e", "SIZE=3", "--", "echo $COLOR $SIZE")
    assert "green 3\n" in done.stdout


@pytest.mark.parametrize("env", ["COLOR", ["COLOR"], {"COLOR": None}])
def test_python_passes_on_a_variable_too(pool, env):
    assert pool.options(env=env).submit(os.getenv, "COLOR").result() == "green"


def test_a_variable_that_was_passed_on_is_in_the_cache_key(pool, monkeypatch):
    pool.options(env=["COLOR"], cache=True).run("echo $COLOR").result()
    monkeypatch.setenv("COLOR", "red")
    assert not pool.options(env=["COLOR"], cache=True).run("echo $COLOR").cached


@pytest.mark.parametrize("flag", ["-e", "--secret"])
def test_a_variable_that_is_not_set_is_refused(pool, flag):
    assert (
        "'NO_SUCH' is not set here" in jobyard("run", flag, "NO_SUCH", "--", "true", code=2).stderr
    )


def test_a_command_gets_a_secret_that_nothing_shows(pool):
    line = "echo $TOKEN | wc -c; echo $TOKEN; echo bad key $TOKEN >&2; exit 3"
    job = pool.options(secrets="TOKEN").run(line)
    job.wait()
    assert job.logs().splitlines().count("***") == 1
    assert "13" in job.logs().splitlines()
    assert "It exited with code 3: bad key ***" in job.why()
    assert TOKEN not in everything_shown(job)
    assert "TOKEN=***" in jobyard("show", job.id).stdout


def test_a_secret_is_masked_in_an_exception_a_stage_and_a_metrics_name(pool):
    def leak():
        token = os.environ["TOKEN"]
        current_job().log(**{token: 1})
        with current_job().stage(token):
            raise ValueError(f"{token} was refused")

    job = pool.options(secrets=["TOKEN"]).submit(leak)
    with pytest.raises(JobFailed, match=r"ValueError: \*\*\* was refused") as raised:
        job.result()
    assert TOKEN not in "".join(traceback.format_exception(raised.value)) + everything_shown(job)


def test_a_function_may_return_a_secret_to_its_caller_alone(pool):
    job = pool.options(secrets=["TOKEN"]).submit(os.getenv, "TOKEN")
    assert job.result() == TOKEN
    assert TOKEN not in everything_shown(job)


def test_a_secret_is_not_in_the_cache_key(pool, monkeypatch):
    pool.options(secrets="TOKEN", cache=True).run("true").result()
    monkeypatch.setenv("TOKEN", "another-token")
    assert pool.options(secrets="TOKEN", cache=True).run("true").cached


def test_a_clone_takes_the_cloners_secret_or_else_its_parents(pool, monkeypatch):
    parent = pool.options(secrets="TOKEN").submit(os.getenv, "TOKEN")
    monkeypatch.setenv("TOKEN", "another-token")
    assert parent.clone().launch().result() == "another-token"
    monkeypatch.delenv("TOKEN")
    assert parent.clone().launch().result() == TOKEN


def test_a_secret_that_the_shell_has_put_into_the_command_is_refused(pool):
    done = jobyard("run", "--secret", "TOKEN", "--", "echo", TOKEN, code=2)
    assert "The value of the secret TOKEN is in the job's command" in done.stderr
    assert TOKEN not in done.stderr


@pytest.mark.parametrize("secrets", [f"TOKEN={TOKEN}", {"TOKEN": TOKEN}])
def test_a_secret_with_a_value_is_refused_without_quoting_it(pool, secrets):
    with pytest.raises(InvalidInput, match="without values") as raised:
        pool.options(secrets=secrets)
    assert TOKEN not in str(raised.value)


def test_a_secret_that_is_too_short_to_mask_is_refused(pool, monkeypatch):
    monkeypatch.setenv("TOKEN", "1")
    with pytest.raises(InvalidInput, match="fewer than 4 characters"):
        pool.options(secrets="TOKEN").run("true")


def test_a_secret_is_masked_in_a_shards_failure(pool):
    def consume(shards):
        for shard in shards:
            shard.fail(f"401 for {os.environ['TOKEN']}")

    shards = pool.shards({"data": 1}, size=1, retries=0)
    pool.options(secrets="TOKEN").submit(consume, shards).result()
    assert [failure.message for failure in shards.failures()] == ["401 for ***"]
