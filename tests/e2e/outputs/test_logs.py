import math
import os
import signal
import sys
import time

import numpy as np
import psutil
import pytest

from tasks_pkg import NotFound, current_job
from tests.support.inside import until


def test_a_print_with_no_flush_is_seen_while_the_job_runs_and_kept_after_a_kill(pool, gate):
    def talk():
        print("one")
        print("unfinished", end="")
        gate.wait()

    job = pool.submit(talk)
    until(lambda: job.logs() == "one\nunfinished")
    os.kill(gate.reached(), signal.SIGKILL)
    job.wait()
    assert job.logs().startswith("one\nunfinished\njobyard: It was killed by SIGKILL")


def test_follow_yields_lines_as_they_come_and_ends_with_the_job(pool, gate):
    def talk():
        print("before")
        gate.wait()
        print("after", end="")

    lines = pool.submit(talk).follow()
    assert next(lines) == "before\n"
    gate.open()
    assert list(lines) == ["after\n"]


@pytest.mark.parametrize("bar", ["f'\\r{i}/100000', end=''", "f'{i}/100000', end='\\r'"])
@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_hundred_thousand_bar_updates_leave_the_last_bar_and_the_error(pool, bar, stream):
    code = f"import sys\nfor i in range(1, 100001): print({bar}, file=sys.{stream})\n1 / 0"
    job = pool.run(["python", "-c", code])
    job.wait()
    log = job.logs()
    assert log.startswith("100000/100000")
    assert "ZeroDivisionError" in log
    assert len(log) < 500


def test_500_mb_of_output_takes_bounded_memory_and_all_of_it_can_be_read(cluster, tmp_path):
    worker = psutil.Process(cluster.worker(JOBYARD_FILES=tmp_path / "store").pid)
    before = worker.memory_info().rss
    job = cluster.pool.run(
        "echo first; head -c 250000000 /dev/zero | tr '\\0' x; echo; "
        "yes 123456789012345678901234567890123456789 | head -c 250000000; "
        "printf 'bad \\377\\376 bytes\\nlast\\n'"
    )
    job.result()
    peak = next(line for line in open(f"/proc/{worker.pid}/status") if "VmHWM" in line)  # noqa: SIM115
    assert int(peak.split()[1]) * 1024 - before < 60_000_000
    assert cluster.redis.info("memory")["used_memory_peak"] < 30_000_000

    assert job.logs(tail=2) == "bad \ufffd\ufffd bytes\nlast\n"
    assert job.logs(tail=50_000).count("\n") == 50_000
    from tasks_pkg.service.reading.logs import read_all

    assert sum(map(len, read_all(job._connection, job.attempts[0]))) == 500_000_025
    job.delete()


def test_a_follower_misses_nothing_of_a_log_that_outgrows_the_live_tail(pool):
    def talk():
        for burst in range(4):
            print("".join(f"é{burst}-{line}\n" for line in range(100_000)), end="")
            time.sleep(0.15)

    job = pool.submit(talk)
    expected = [f"é{burst}-{line}\n" for burst in range(4) for line in range(100_000)]
    assert list(job.follow()) == expected
    assert job.logs() == "".join(expected)
    assert job.logs(tail=0) == ""


def test_metrics_keep_a_summary_and_a_history_of_any_kind_of_scalar(pool):
    class Tensor:
        def item(self):
            return 2.5

    def train():
        for step, loss in enumerate([np.float32(3), Tensor(), float("nan"), np.array([4]), 3.5]):
            current_job().log(step=np.int64(step * 10), loss=loss, self=1)
        current_job().log(step=40, never=float("nan"), text="high", many=np.ones(3))
        return {"loss": 0, "score": 9, "name": "x"}

    job = pool.submit(train)
    job.result()
    assert job.metric("loss") == (2.5, 4, 3.5)
    assert job.metric("loss").min == 2.5
    assert str(job.history("loss")[2]) == "Sample(step=20, value=nan)"
    assert all(map(math.isnan, job.metric("never")))
    assert (job.iterations, job.history("score"), job.history("none")) == (40, [(40, 9)], [])
    assert sorted(job.metrics) == ["loss", "never", "score", "self"]
    assert "text='high' is not a number" in job.logs()
    with pytest.raises(NotFound, match="Did you mean 'loss'"):
        job.metric("los")


def test_metrics_are_live_and_a_flood_of_them_is_all_counted(pool, gate):
    def train():
        for value in range(30_000):
            current_job().log(loss=value)
        gate.wait()
        current_job().log(loss=-1)

    job = pool.submit(train)
    until(lambda: job.iterations == 29_999)
    gate.open()
    job.result()
    assert job.history("loss") == [*((step, step) for step in range(30_000)), (30_000, -1)]


def test_patterns_read_curves_from_an_unchanged_script(pool):
    code = (
        "import sys\n"
        "for epoch, acc in [(1, '0.5.'), (2, '\\x1b[1m0.75'), (3, 'nan')]:\n"
        "    print(f'epoch {epoch} acc {acc}', file=sys.stderr)"
    )
    patterns = {"acc": r"acc ([\d.]+)", "step": r"epoch (\d+)"}
    job = pool.options(metrics=patterns).run([sys.executable, "-c", code])
    job.result()
    assert (job.history("acc"), job.iterations) == ([(1, 0.5), (2, 0.75)], 3)


def test_a_pattern_takes_an_exponent_along_and_one_that_never_ends_is_dropped(pool):
    patterns = {"loss": r"loss ([\d.]+)", "slow": r"^(?:a|a|aa)+$|x(\d)"}
    job = pool.options(metrics=patterns).run(f"echo {'a' * 80}b; echo loss 1e-05")
    job.result()
    assert job.metric("loss").last == 1e-05
    assert "The pattern for slow is dropped" in job.logs()


def test_log_takes_a_dict_and_nested_results_count(pool):
    def train():
        current_job().log({"val/acc": 0.5}, step=2)
        current_job().log(3, loss=1)
        return {"test": {"f1": 0.25}}

    job = pool.submit(train)
    job.result()
    histories = [job.history(name) for name in ("val/acc", "loss", "test.f1")]
    assert histories == [[(2, 0.5)], [(3, 1)], [(3, 0.25)]]
