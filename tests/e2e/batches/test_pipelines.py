from pathlib import Path

import pytest

from tasks_pkg import JobFailed, JobNotFound, JobStopped, Point, current_job
from tests.support.inside import echo, fail, held, until


def test_jobs_and_batches_as_arguments_are_waited_for_and_replaced_by_their_results(pool, gate):
    first, numbers = pool.submit(held, gate), pool.sweep(echo, value=[{1}, {2}])
    command = pool.run("""echo '{"got": {x}}'""", {"x": first})
    last = pool.submit(echo, {"nested": [first, numbers], "command": command})
    assert f"Waits for job {first.id}" in last.why()
    assert last.attempts == []
    gate.open()
    assert last.result() == {"nested": [1, [{1}, {2}]], "command": {"got": 1}}


def test_a_step_fetches_its_dependencies_files_without_making_them_its_own(pool):
    def gather():
        [one, two] = current_job().dependencies
        two.download("part", "mine")
        return one.params, one.files(), one.download("part").read_text(), Path("mine").read_text()

    parts = pool.sweep("echo {n} > part", n=[1, 2])
    job = pool.options(after=parts).submit(gather)
    assert job.result() == ({"n": 1}, ["part"], "1\n", "2\n")
    assert job.files() == ["mine"]


def test_a_pipeline_runs_again_only_from_the_step_that_changed(pool):
    def add(value, more):
        return value + more

    def run(*steps):
        jobs = [pool.options(cache=True).submit(echo, steps[0])]
        for more in steps[1:]:
            jobs.append(pool.options(cache=True).submit(add, jobs[-1], more))
        return jobs[-1].result(), [job.cached for job in jobs]

    assert run(1, 10, 100) == (111, [False] * 3)
    assert run(1, 10, 100) == (111, [True] * 3)
    assert run(1, 20, 100) == (121, [True, False, False])
    assert run(2, 10, 100) == (112, [False] * 3)


def test_a_dependencys_files_feed_the_key_even_through_after(pool):
    def read():
        return current_job().dependencies[0].download("out").read_text()

    for text in ("a", "b"):
        source = pool.run(f"printf {text} > out")
        assert pool.options(cache=True, after=source).submit(read).result() == text
    late = pool.options(cache=True, after=pool.run("printf b > out")).submit(read)
    assert (late.result(), late.cached) == ("b", True)


@pytest.mark.parametrize("through", ["job", "batch"])
def test_descendants_stop_with_the_reason_and_resuming_brings_them_back(pool, gate, through):
    def flaky(_=None):
        assert gate.marks("open")
        return 1

    first = pool.submit(flaky) if through == "job" else pool.sweep(flaky, _=[1, 2])
    second = pool.submit(echo, first)
    third, unwanted = pool.submit(echo, second), pool.submit(echo, second)
    with pytest.raises(JobStopped, match=f"depends on job {second.id}, which was stopped"):
        third.result()
    assert f"depends on {through} {first.id}, which failed" in second.why()
    assert second.resume().status == "stopped"
    unwanted.stop()

    gate.open()
    first.resume()
    assert third.result() == (1 if through == "job" else [1, 1])
    assert unwanted.status == "stopped"


def test_always_runs_a_step_whatever_the_outcome(pool):
    def notify(results):
        return results, [dependency.status for dependency in current_job().dependencies]

    batch = pool.sweep(lambda x: 1 / x, x=[1, 0])
    assert pool.options(always=True).submit(notify, batch).result() == (
        [1, None],
        ["completed", "failed"],
    )
    with pytest.raises(JobFailed):
        batch.results()


def test_a_dependency_that_is_reset_is_waited_for_again_and_a_deleted_one_stops_the_step(pool):
    first = pool.submit(echo, 1)
    first.wait()
    step = pool.options(queue="nobody").submit(echo, first)
    assert "no worker serves" in step.why().splitlines()[0]
    first.reset()
    assert f"Waits for job {first.id}" in step.why()
    first.delete()
    assert "which was deleted" in step.why()
    with pytest.raises(JobNotFound):
        pool.submit(echo, first)


def test_a_long_chain_stops_and_comes_back_whole(cluster):
    jobs = [cluster.pool.submit(fail)]
    for _ in range(300):
        jobs.append(cluster.pool.options(after=jobs[-1]).run(["true"]))
    jobs[0].stop()
    until(lambda: jobs[-1].status == "stopped")
    jobs[0].resume()
    assert len(cluster.pool.list_jobs(status="queued")) == 301


def test_a_step_never_gets_part_of_a_batch_for_the_whole(pool):
    batch = pool.submit_batch(echo, [{"value": 1}, Point({}, queue="nobody")])
    step = pool.submit(echo, batch)
    batch[1].delete()
    with pytest.raises(JobStopped, match="which was partly deleted"):
        step.result()
    assert pool.submit(echo, batch).result() == [1]


def test_a_dependencys_name_counts_since_a_step_can_see_it(pool):
    for name in "ab":
        after = pool.options(cache=True, after=pool.options(name=name).submit(echo))
        assert after.submit(lambda: current_job().dependencies[0].name).result() == name
