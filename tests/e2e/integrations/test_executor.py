import asyncio
from concurrent import futures

import pytest

from tasks_pkg import JobFailed, JobNotFound, JobStopped
from tests.support.inside import echo, fail, held, until


@pytest.fixture
def executor(pool):
    with pool.executor() as made:
        yield made


def test_futures_work_with_wait_and_as_completed(executor, gate):
    slow, quick = executor.submit(held, gate), executor.submit(echo, value=2)
    assert futures.wait([slow, quick], return_when=futures.FIRST_COMPLETED).done == {quick}
    with pytest.raises(TimeoutError):
        slow.result(0.01)
    gate.open()
    assert set(futures.as_completed([slow, quick])) == {slow, quick}


def test_a_future_has_the_exception_that_its_job_raised(executor):
    error = executor.submit(fail).exception()
    assert type(error) is ValueError
    assert isinstance(error.__cause__, JobFailed)


def test_an_executor_maps_like_a_standard_one(executor):
    assert isinstance(executor, futures.Executor)
    assert list(executor.map(pow, [2, 3], [3, 2])) == [8, 9]


def test_an_executor_gives_its_options_to_its_jobs(pool):
    with pool.options(tags="from executor").executor() as executor:
        future = executor.submit(echo)
    assert future.job.tags == ["from executor"]


def test_leaving_an_executor_waits_for_its_jobs_and_refuses_more(pool):
    with pool.executor() as executor:
        last = executor.submit(echo, 4)
    assert last.result(0) == 4
    with pytest.raises(RuntimeError):
        executor.submit(echo)


def test_only_what_has_not_started_can_be_cancelled_and_then_never_runs(pool, gate):
    executor = pool.executor()
    running, waiting = ([executor.submit(held, gate) for _ in range(2)] for _ in range(2))
    until(lambda: all(future.running() for future in running))
    assert not running[0].cancel()
    assert waiting[0].cancel()
    assert futures.wait(waiting[:1], 0).done == {waiting[0]}
    executor.shutdown(wait=False, cancel_futures=True)
    assert [(future.cancelled(), future.job.status) for future in waiting] == [
        (True, "stopped")
    ] * 2

    running[0].job.stop()
    running[1].job.delete(force=True)
    executor.shutdown()
    assert isinstance(running[0].exception(0), JobStopped)
    assert isinstance(running[1].exception(0), JobNotFound)


def test_asyncio_awaits_jobs_hits_included(pool):
    async def main():
        loop, executor = asyncio.get_running_loop(), pool.options(cache=True).executor()
        first = await asyncio.gather(*(loop.run_in_executor(executor, abs, -x) for x in range(3)))
        return first, await loop.run_in_executor(executor, abs, -2)

    assert asyncio.run(main()) == ([0, 1, 2], 2)


def test_a_future_rides_out_a_restart_of_redis(cluster, gate):
    cluster.worker()
    future = cluster.pool.executor().submit(held, gate)
    gate.reached()
    cluster.kill_server()
    gate.open()
    gate.reached("finished")
    cluster.start_server()
    assert future.result() == 1
