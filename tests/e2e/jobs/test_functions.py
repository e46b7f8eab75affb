import asyncio
import ctypes
import functools
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from tasks_pkg import (
    Cause,
    InvalidInput,
    JobFailed,
    JobNotFound,
    JobyardError,
    Pool,
    WrongState,
    current_job,
)
from tests.support.inside import echo, fail, held
from tests.support.scripts import run_script


def test_every_kind_of_callable_runs(pool):
    async def later(x):
        await asyncio.sleep(0)
        return x + 1

    class Scaler:
        def __call__(self, x):
            return x * 3

    jobs = [
        pool.submit(lambda x: x * 2, 4),
        pool.submit(later, 4),
        pool.submit(Scaler(), 4),
        pool.submit(functools.partial(pow, 2), 4),
        pool.submit(max, 3, 9),
        pool.submit(echo, value={"fn": 1}),
    ]
    assert [job.result() for job in jobs] == [8, 5, 12, 16, 9, {"fn": 1}]
    assert [job.name for job in jobs] == ["<lambda>", "later", "Scaler", "pow", "max", "echo"]


@pytest.fixture
def draft(pool):
    def train(lr, depth=3):
        current_job().log(step=7, acc=0.5)
        return current_job().id, current_job().attempt, current_job().params

    return pool.options(draft=True).submit(train, (0.1, 2))


def test_a_handle_tells_nothing_until_it_is_known(draft):
    assert draft.status == "created"
    assert draft.elapsed is None
    assert draft.iterations is None
    assert draft.worker is None
    assert draft.attempts == []
    assert draft.logs() == ""
    assert draft.files() == []
    assert draft.metrics == {}
    assert not draft.wait(0.01)


def test_a_job_knows_its_own_id_attempt_and_parameters(draft):
    assert draft.launch().result() == (draft.id, 1, {"lr": (0.1, 2)})


def test_any_client_gets_the_same_job_from_the_start_of_its_id(draft, shared):
    draft.launch()
    job = Pool(shared.url).get_job(draft.id[:6].upper())
    assert job == draft
    assert job.result() == draft.result()
    assert job.params == {"lr": [0.1, 2]}
    assert job.iterations == 7
    assert job.worker == shared.first_worker.name
    assert job.elapsed > 0
    assert repr(job) == f"<Job {draft.id} train(lr=[0.1, 2]) completed>"


def test_a_completed_job_cannot_be_launched_again(draft):
    draft.launch().result()
    with pytest.raises(WrongState, match="Reset it first"):
        draft.launch()


def test_waiting_is_by_notification(cluster, gate):
    job = cluster.pool.submit(echo)
    cluster.redis.config_resetstat()
    assert not job.wait(1)
    assert cluster.redis.info("commandstats")["cmdstat_hget"]["calls"] <= 3
    with pytest.raises(TimeoutError, match="no worker serves this queue"):
        job.result(timeout="10ms")


def test_a_failure_carries_the_remote_traceback_and_the_original(pool):
    job = pool.submit(fail)
    with pytest.raises(JobFailed, match='raise ValueError\\("bad value"\\)') as caught:
        job.result()
    assert repr(caught.value.__cause__) == "ValueError('bad value')"
    assert job.why() == "Failed: ValueError: bad value"
    assert "fork_server/function.py" not in job.logs()


class Awkward(Exception):
    def __init__(self, one, two):
        super().__init__(f"{one} and {two}")


def raise_awkward():
    raise Awkward(1, 2)


@pytest.mark.parametrize(
    ("function", "cause", "said"),
    [
        (lambda: sys.exit(3), Cause.EXCEPTION, "SystemExit: 3"),
        (lambda: os._exit(4), Cause.EXIT_CODE, "exited with code 4"),
        (lambda: os._exit(0), Cause.EXIT_CODE, "exited with code 0"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), Cause.SIGNAL, "SIGKILL"),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), Cause.EXIT_CODE, "code 143"),
        (lambda: signal.raise_signal(signal.SIGINT), Cause.EXCEPTION, "KeyboardInterrupt"),
        (lambda: ctypes.string_at(0), Cause.SIGNAL, "SIGSEGV"),
        (lambda: threading.Lock(), Cause.BAD_RESULT, "cannot be pickled"),
        (lambda: open("\udcff"), Cause.EXCEPTION, "FileNotFoundError"),  # noqa: SIM115
        (raise_awkward, Cause.EXCEPTION, "Awkward: 1 and 2"),
    ],
)
def test_every_bad_end_is_a_failure_with_its_cause(pool, function, cause, said):
    job = pool.submit(function)
    with pytest.raises(JobFailed, match=said):
        job.result()
    assert [attempt.cause for attempt in job.attempts] == [cause]
    assert said in job.why()
    assert said in job.logs()


def test_a_module_global_is_fresh_in_each_job(pool):
    def count():
        sys.runs = getattr(sys, "runs", 0) + 1
        os.environ["LEAK"] = os.environ.get("LEAK", "") + "x"
        return sys.runs, os.environ["LEAK"], "celery" in sys.modules or "redis" in sys.modules

    assert [pool.submit(count).result() for _ in range(4)] == [(1, "x", False)] * 4


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_job_opens_a_process_pool_over_its_scripts_own_function(pool, project, method):
    script = f"""
import multiprocessing
from tasks_pkg import Pool, current_job

def square(x):
    current_job().log(x=x)
    return x * x

def total():
    with multiprocessing.get_context({method!r}).Pool(2) as workers:
        return sum(workers.map(square, range(5)))

if __name__ == "__main__":
    job = Pool().submit(total)
    print(job.result(), job.metric("x").max, repr(job.logs()))
"""
    assert run_script(script).stdout.strip() == "30 4.0 ''"


def test_a_script_gets_its_own_classes_back_and_sees_its_source_in_tracebacks(pool, project):
    script = """
import dataclasses
from tasks_pkg import JobFailed, Pool

@dataclasses.dataclass
class Point:
    x: int

class Diverged(Exception):
    pass

def step(point):
    if point.x:
        raise Diverged("at " + str(point.x))
    return Point(1)

pool = Pool()
assert pool.submit(step, Point(0)).result() == Point(1)
try:
    pool.submit(step, Point(2)).result()
except JobFailed as error:
    print(isinstance(error.__cause__, Diverged), 'raise Diverged("at " +' in str(error))
"""
    assert run_script(script).stdout.strip() == "True True"


def test_a_module_that_submits_as_it_is_imported_does_not_multiply(pool, project):
    module = (
        "from tasks_pkg import Pool\ndef f(): pass\nif not __import__('os').path.exists('x'):\n"
    )
    project.write({"eager.py": module + "    Pool().run(['true'])\n"})
    driver = "import eager, tasks_pkg\njob = tasks_pkg.Pool().submit(eager.f)\njob.wait()\n"
    assert 'under `if __name__ == "__main__"' in run_script(driver + "print(job.why())").stdout
    assert len(pool.list_jobs()) == 2


def test_a_projects_own_workers_and_scheduler_modules_win(pool, project):
    project.write(
        {"workers.py": "N = 1\n", "scheduler.py": "import workers\ndef n(): return workers.N"}
    )
    driver = "import scheduler, tasks_pkg\nprint(tasks_pkg.Pool().submit(scheduler.n).result())"
    assert run_script(driver).stdout.strip() == "1"


def test_arguments_that_share_an_object_still_share_it(pool):
    weights = [1.0]
    assert pool.submit(lambda a, b: a is b["of"], weights, {"of": weights}).result()


def test_large_arguments_and_results_come_back_whole(pool):
    array = np.random.default_rng(0).random(2_500_000)
    job = pool.submit(np.negative, array)
    assert np.array_equal(job.result(), -array)
    assert "2500000" in str(job.params)


def test_env_reaches_the_job_even_what_python_reads_at_its_start(pool):
    def look():
        return os.environ["COLOUR"], hash("a")

    seeded = pool.options(env={"COLOUR": "red", "PYTHONHASHSEED": 1})
    code = "print(hash('a'))"
    expected = subprocess.check_output([sys.executable, "-c", code], env={"PYTHONHASHSEED": "1"})
    assert seeded.submit(look).result() == ("red", int(expected))


@pytest.mark.parametrize(
    ("submit", "said"),
    [
        (lambda pool: pool.submit("train.py"), r"Use run\(\)"),
        (lambda pool: pool.submit(echo, vaule=1), "Did you mean 'value'"),
        (lambda pool: pool.submit(held), "missing a required argument: 'gate'"),
        (lambda pool: pool.submit(echo, threading.Lock()), "argument 'value' cannot be pickled"),
        (lambda pool: pool.options(inputs=["nope"]).submit(echo), "'nope' does not exist"),
        (lambda pool: pool.options(inputs=[".."]).submit(echo), "Use its absolute path"),
        (lambda pool: pool.run([]), "not a command"),
        (lambda pool: pool.run(echo), r"Use submit\(\)"),
        (lambda pool: pool.run(["echo", None]), "None cannot be a word"),
        (lambda pool: pool.run(["echo", "a\0"]), "NUL"),
        (lambda pool: pool.run(["echo"], {"x": object()}), "x=.* has no form as text"),
        (lambda pool: pool.run(["echo"], {"x": "y" * 200_000}), "Pass it in a file"),
        (lambda pool: pool.run(["echo"], [1]), "Give a dict"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(pool, shared, project, submit, said):
    project.write({"unique.txt": os.urandom(8).hex()})
    before = set(shared.redis.keys("jobyard:blob:*"))
    with pytest.raises(InvalidInput, match=said):
        submit(pool)
    assert pool.list_jobs() == []
    assert set(shared.redis.keys("jobyard:blob:*")) == before


def test_a_mistyped_id_is_not_found_and_an_ambiguous_one_is_refused(pool):
    for wrong in ("zzz", "", "*"):
        with pytest.raises(JobNotFound):
            pool.get_job(wrong)
    ids = sorted(pool.options(draft=True).submit(echo).id for _ in range(17))
    shared_digit = next(a[0] for a, b in zip(ids, ids[1:], strict=False) if a[0] == b[0])  # noqa: RUF007
    with pytest.raises(InvalidInput, match="Type more"):
        pool.get_job(shared_digit)


def test_jobs_are_listed_newest_first_and_by_filter(pool):
    drafts = pool.options(draft=True)
    first = drafts.options(queue="a", tags=["x", "y"], project="p").submit(echo)
    second = drafts.options(queue="b", tags="x").submit(echo).stop()
    third = drafts.submit(echo).launch("a")
    assert pool.list_jobs() == [third, second, first]
    assert pool.list_jobs(limit=2) == [third, second]
    assert pool.list_jobs(queue="a") == [third, first]
    assert pool.list_jobs(status=["queued", "STOPPED"]) == [third, second]
    assert pool.list_jobs(tag=["x", "y"]) == pool.list_jobs(project="p") == [first]
    assert pool.list_jobs(tag="x", queue="b", status="stopped", project="project") == [second]
    with pytest.raises(InvalidInput, match="Did you mean 'running'"):
        pool.list_jobs(status="runing")


def test_delete_frees_everything_and_spares_a_running_job_unless_forced(pool, shared, gate):
    def busy():
        print("line\n" * 100_000)
        current_job().log(loss=1)
        with open("out.bin", "wb") as file:
            file.write(bytes(10))
        return bytes(100_000)

    job = pool.submit(busy)
    job.wait()
    assert len(shared.redis.keys(f"jobyard:file:{job.id}*")) == 3
    job.delete()
    assert shared.redis.keys(f"*{job.id}*") == []
    with pytest.raises(JobNotFound):
        job.wait()

    running = pool.submit(held, gate)
    gate.reached()
    with pytest.raises(WrongState, match="Stop it first"):
        running.delete()
    running.delete(force=True)
    assert pool.list_jobs() == []


def test_importing_the_package_loads_nothing_and_the_stand_in_is_harmless():
    code = """
import sys, tasks_pkg
assert [name for name in sys.modules if name.startswith("tasks_pkg.")] == []
job = tasks_pkg.current_job()
job.log(step=1, acc=2), job.save("nothing"), job.on_stop(print)
print(job.id, job.params, {"redis", "celery", "msgspec"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b"None {} set()\n"


def test_every_exported_error_is_a_jobyard_error():
    import tasks_pkg

    values = [getattr(tasks_pkg, name) for name in tasks_pkg.__all__]
    errors = [value for value in values if isinstance(value, type) and issubclass(value, Exception)]
    assert len(errors) > 5
    assert all(issubclass(error, JobyardError) for error in errors)


def test_a_scripts_logging_level_and_memoized_functions_reach_the_job(pool, project):
    script = """
import functools, logging
from tasks_pkg import Pool
logging.basicConfig(level=logging.INFO)

@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

job = Pool().options(cache=True).submit(lambda: logging.info(fibonacci(50)))
job.result()
print(job.logs())
"""
    assert run_script(script).stdout.strip() == "INFO:root:12586269025"
