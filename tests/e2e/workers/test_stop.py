import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tasks_pkg import Cause, JobFailed, JobStopped, WrongState, current_job
from tests.support.cluster import is_alive
from tests.support.inside import causes, echo, held, until

STUBBORN = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
with open(sys.argv[1], "a") as file:
    file.write(f"{os.getpid()}\\n")
time.sleep(300)
"""


def stubborn_family(gate):
    """A child that ignores SIGTERM, and an orphaned grandchild in a session of its own."""
    subprocess.Popen([sys.executable, "-c", STUBBORN, gate.folder / "family"])
    gate.reached("family", 2)
    gate.wait()


def family_of(gate):
    return [gate.reached(), gate.reached("family", 1), gate.reached("family", 2)]


def exits_with_0_on_sigterm(gate):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    return held(gate)


def ignores_sigterm(gate):
    signal.signal(signal.SIGTERM, lambda *_: gate.mark("termed"))
    return held(gate)


def test_a_job_stopped_with_no_worker_alive_never_runs(cluster, gate):
    job = cluster.pool.submit(held, gate)
    assert job.stop().stop().status == "stopped"
    cluster.worker()
    cluster.pool.submit(echo).result()
    assert (job.attempts, gate.marks("started")) == ([], [])
    with pytest.raises(JobStopped, match="before it started"):
        job.result()


def test_stop_works_in_every_state(pool):
    done, failed = pool.submit(echo, 1), pool.run("false")
    assert done.wait()
    assert failed.wait()
    draft = pool.options(draft=True).submit(echo)
    assert [job.stop().status for job in (done, failed, draft)] == [
        "completed",
        "failed",
        "stopped",
    ]
    assert draft.resume().result() is None
    with pytest.raises(WrongState, match="Reset and launch"):
        done.resume()


def test_a_stop_runs_callbacks_then_finally_blocks_and_keeps_what_they_write(pool, gate):
    def train():
        current_job().on_stop(lambda: 1 / 0)
        current_job().on_stop(lambda: print("callback"))
        try:
            gate.wait()
        except Exception:  # noqa: BLE001
            print("swallowed")
        finally:
            print("finally")
            Path("checkpoint").write_text("saved")
            current_job().log(step=9, loss=1)

    job = pool.submit(train)
    gate.reached()
    assert job.stop().wait()
    assert "ZeroDivisionError: division by zero\ncallback\nfinally\n" in job.logs()
    assert (job.status, causes(job)) == ("stopped", [Cause.STOPPED])
    assert (job.files(), job.iterations) == (["checkpoint"], 9)


def test_promise_4_a_stopped_job_stays_stopped_even_if_it_exits_with_0(pool, shared, new_gate):
    gates = [new_gate(), new_gate()]
    jobs = [
        pool.options(retries=3).submit(exits_with_0_on_sigterm, gates[0]),
        pool.run(
            f"trap 'echo {{}}; exit 0' TERM; echo 1 > {gates[1].folder}/started; sleep 99 & wait"
        ),
    ]
    for job, gate in zip(jobs, gates, strict=True):
        gate.reached()
        job.stop().wait()
    shared.await_rounds(3)
    assert [(job.status, causes(job)) for job in jobs] == [("stopped", [Cause.STOPPED])] * 2


def test_a_handler_may_go_on_saving_after_its_shell_has_died(pool, shared, project, gate):
    script = f"""
import os, pathlib, signal, sys, time
gate = pathlib.Path({str(gate.folder)!r})
def save(*_):
    (gate / "saving").write_text("1")
    while not (gate / "open").exists():
        time.sleep(0.02)
    open("checkpoint", "w").write("saved")
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
(gate / "started").write_text(str(os.getppid()))
time.sleep(99)
"""
    project.write({"train.py": script})
    job = pool.run("python train.py; echo unreached")
    shell = gate.reached()
    assert job.stop(grace="1h").status == "stopping"
    gate.reached("saving")
    until(lambda: not is_alive(shell))
    shared.await_heartbeats(shared.first_worker, 2)
    assert "of its grace left" in job.why()
    gate.open()
    job.wait()
    assert job.download("checkpoint").read_text() == "saved"


def test_after_the_grace_the_whole_tree_is_gone_and_the_next_slot_is_untouched(pool, new_gate):
    gate, other = new_gate(), new_gate()
    job, neighbour = pool.submit(stubborn_family, gate), pool.submit(stubborn_family, other)
    family, others = family_of(gate), family_of(other)
    job.stop(grace=0.3).wait()
    assert not any(map(is_alive, family))
    assert all(map(is_alive, others))
    other.open()
    neighbour.result()
    assert not any(map(is_alive, others))


def test_a_second_stop_may_shorten_the_grace_and_never_lengthens_it(pool, gate):
    job = pool.submit(ignores_sigterm, gate)
    gate.reached()
    job.stop(grace="1h")
    gate.reached("termed")
    assert job.stop().status == "stopping"
    assert job.stop(grace=0.2).stop(grace="1h").wait()
    assert len(gate.marks("termed")) == 1


def test_a_stop_is_pushed_so_it_needs_no_timer(cluster, gate):
    cluster.worker()
    job = cluster.pool.submit(held, gate)
    gate.reached()
    [worker] = cluster.pool.list_workers()
    with cluster.store.workers.listen(worker.id) as subscription:
        subscription.wait(0)
        job.stop()
        assert [notice.data for notice in subscription.wait(30)] == [job.id.encode()]
    assert cluster.redis.pubsub_numsub(f"jobyard:worker:{worker.id}")[0][1] >= 1


def test_a_stop_works_when_the_push_is_lost_and_no_monitor_runs(cluster, gate):
    cluster.worker()
    job = cluster.pool.submit(held, gate)
    pid = gate.reached()
    # The push goes to the channel that the attempt names, and nobody listens on this one.
    key, [worker] = f"jobyard:job:{job.id}", cluster.pool.list_workers()
    state = cluster.redis.hget(key, "head")
    cluster.redis.hset(key, "head", state.replace(worker.id.encode(), b"deaf"))
    cluster.redis.rename(f"jobyard:slots:{worker.id}", "jobyard:slots:deaf")
    assert job.stop().wait()
    assert not is_alive(pid)


def test_stop_reset_and_launch_in_one_breath_leave_only_the_new_attempt(pool, gate):
    def train():
        current_job().log(attempt=current_job().attempt)
        print("attempt", current_job().attempt, flush=True)
        Path(f"from{current_job().attempt}").touch()
        current_job().save(".")
        return ignores_sigterm(gate)

    job = pool.submit(train)
    old = gate.reached()
    until(job.logs)
    job.stop().reset().launch()
    gate.reached(times=2)
    until(lambda: not is_alive(old))
    gate.open()
    assert job.result() == 2
    assert causes(job) == [Cause.RESET, Cause.COMPLETED]
    assert (job.files(), job.history("attempt")) == (["from2"], [(0, 2)])
    assert job.logs(attempt=1) == "attempt 1\n"


def test_reset_clears_all_but_the_spec_and_the_logs(pool, shared):
    job = pool.run("""echo hi > out; echo '{"acc": {x}}'""", {"x": 1})
    job.result()
    job.reset()
    assert job.status == "created"
    assert job.elapsed is None
    assert job.worker is None
    assert job.iterations is None
    assert job.files() == []
    assert job.metrics == {}
    assert job.params == {"x": 1}
    assert job.logs() == '{"acc": 1}\n'
    assert shared.redis.keys(f"jobyard:file:{job.id}*") == []
    assert job.launch().result() == {"acc": 1}


def resumable(gate):
    path = Path("state/epoch")
    start = int(path.read_text()) if path.exists() else 0
    path.parent.mkdir(exist_ok=True)
    for epoch in range(start, start + 2):
        current_job().log(loss=epoch)
        path.write_text(str(epoch + 1))
    Path(f"only{start}").touch()
    Path(f"only{start - 2}").unlink(missing_ok=True)
    gate.wait()
    return start


def test_resume_goes_on_with_the_files_and_curves_on_another_node(cluster, gate):
    first = cluster.worker()
    job = cluster.pool.submit(resumable, gate)
    gate.reached()
    job.stop().wait()
    first.kill()
    second = cluster.worker()
    gate.open()
    assert job.resume().resume().result() == 2
    assert job.history("loss") == [(step, step) for step in range(4)]
    assert (job.files(), job.worker) == (["only2", "state/epoch"], second.name)


def test_retries_back_off_start_clean_and_run_out(pool):
    def flaky(good):
        assert not os.path.exists("leftover")
        Path("leftover").touch()
        current_job().log(attempt=current_job().attempt)
        return 1 / (current_job().attempt >= good)

    lucky, unlucky = (pool.options(retries=1).submit(flaky, good) for good in (2, 3))
    until(lambda: "Retry 1 of 1 is due in" in unlucky.why() or len(unlucky.attempts) > 1)
    assert lucky.result() == 1
    assert lucky.history("attempt") == [(0, 2)]
    assert lucky.attempts[1].started - lucky.attempts[0].ended >= 0.999
    with pytest.raises(JobFailed, match="after 2 tries"):
        unlucky.result()
    assert unlucky.resume().result() == 1


# A shell, since on a busy machine a function may spend the whole timeout on importing this module.
SAVES_ON_SIGTERM = """
test -e checkpoint && exec cat checkpoint
trap 'echo saved > checkpoint; exit' TERM
sleep 300 & wait
"""


def test_a_timeout_takes_the_graceful_path_and_is_not_retried(pool):
    job = pool.options(timeout=5, retries=2).run(["sh", "-c", SAVES_ON_SIGTERM])
    with pytest.raises(JobFailed, match="past its timeout of 5s"):
        job.result()
    assert causes(job) == [Cause.TIMEOUT]
    job.resume().result()
    assert job.logs().splitlines()[-1] == "saved"


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT])
def test_a_worker_that_shuts_down_hands_its_job_back_to_the_front(cluster, gate, signum):
    worker = cluster.worker()
    job = cluster.pool.submit(exits_with_0_on_sigterm, gate)
    gate.reached()
    later = cluster.pool.submit(echo)
    os.killpg(worker.pid, signum)
    worker.wait()
    assert (job.status, causes(job), job._state().lost_count) == ("queued", [Cause.SHUTDOWN], 0)
    cluster.check()

    cluster.worker()
    gate.reached(times=2)
    assert later.status == "queued"
    gate.open()
    assert job.result() == 2


def test_a_second_signal_to_the_worker_ends_the_grace(cluster, gate):
    worker = cluster.worker()
    job = cluster.pool.options(grace="1h").submit(ignores_sigterm, gate)
    gate.reached()
    worker.send_signal(signal.SIGINT)
    gate.reached("termed")
    worker.send_signal(signal.SIGINT)
    worker.wait()
    assert job.status == "queued"


@pytest.mark.parametrize("victim", ["worker", "fork server"])
def test_promise_5_no_process_of_a_job_outlives_its_worker_or_fork_server(
    cluster, new_gate, victim
):
    worker = cluster.worker(slots=2)
    gate, other = new_gate(), new_gate()
    job, _ = cluster.pool.submit(stubborn_family, gate), cluster.pool.submit(held, other)
    family, neighbour = family_of(gate), other.reached()
    os.kill(worker.pid if victim == "worker" else psutil.Process(family[0]).ppid(), signal.SIGKILL)
    until(lambda: not any(map(is_alive, family)))
    if victim == "fork server":
        until(lambda: job.attempts[0].ended)
        assert "fork server process was killed" in job.attempts[0].detail
        job.stop(0)
        assert cluster.pool.submit(time.time).result()
        assert is_alive(neighbour)
    else:
        until(lambda: not is_alive(neighbour))
        cluster.worker(JOBYARD_HOME=worker.home)
        assert list(worker.home.glob("work/job_folders/*")) == []


@pytest.mark.parametrize("kind", ["function", "command"])
def test_promise_5_a_job_dies_if_its_worker_and_fork_server_are_killed_at_once(cluster, gate, kind):
    worker = cluster.worker()
    if kind == "function":
        cluster.pool.submit(held, gate)
        pids = [gate.reached()]
    else:
        cluster.pool.run(f"sleep 99 & echo $$ $! > {gate.folder}/started; wait")
        pids = [gate.reached(), gate.reached(times=2)]
    victims = worker.pid, psutil.Process(pids[0]).ppid()
    # They are frozen first, so that neither can clean up after the other.
    for signum in (signal.SIGSTOP, signal.SIGKILL):
        for victim in victims:
            os.kill(victim, signum)
    until(lambda: not any(map(is_alive, pids)))


def test_a_job_that_hears_a_sigterm_to_the_whole_tree_first_is_still_handed_back(cluster, gate):
    worker = cluster.worker()
    job = cluster.pool.submit(held, gate)
    os.kill(pid := gate.reached(), signal.SIGTERM)
    until(lambda: not is_alive(pid))
    worker.terminate()
    worker.wait()
    assert causes(job) == [Cause.SHUTDOWN]
