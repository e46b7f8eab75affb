import contextlib
import json
import mmap
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from tasks_pkg import Cause, InvalidInput, JobFailed, current_job
from tests.support.cluster import jobyard
from tests.support.inside import causes, echo, held, leave_mark, until

MB, GB = 10**6, 10**9


def occupy(gate, _=None):
    """Holds its share until the gate opens, and tells which GPUs it saw."""
    gate.mark("load", 1)
    gate.wait()
    gate.mark("load", -1)
    return os.environ.get("CUDA_VISIBLE_DEVICES")


def most_at_once(gate, name="load"):
    return max(np.cumsum(list(map(int, gate.marks(name)))))


def test_four_jobs_that_allocate_late_run_two_at_a_time_across_a_nodes_workers(cluster, gate):
    node = {"JOBYARD_MEMORY": "1000MB", "JOBYARD_HOME": cluster.folder / "node"}
    cluster.worker(slots=2, wait=False, **node), cluster.worker(slots=2, **node)
    until(lambda: len(cluster.pool.list_workers()) == 2)
    batch = cluster.pool.options(memory="400MB").sweep(occupy, gate=gate, _=range(4))
    gate.reached(times=2)
    assert cluster.pool.submit(echo, "takes a free slot").result()
    assert "Waits for 400 MB of memory.\nFree on" in batch[2].why()
    assert "200 MB of memory" in batch[2].why()
    memory = json.loads(jobyard("workers", "--json").stdout)[0]["resources"]["memory"]
    assert (memory["capacity"], memory["reserved"], memory["used"] > 0) == (GB, 800 * MB, True)
    assert ["memory", "1", "GB", "800", "MB"] in [
        row.split()[1:6] for row in jobyard("workers").stdout.splitlines()
    ]
    gate.open()
    batch.results()
    assert most_at_once(gate) == 2


@pytest.mark.parametrize("mask", ["2,3", "GPU-22222222,GPU-33333333-abcd"])
def test_only_a_visible_gpu_that_is_really_free_is_used(cluster, nvml, new_gate, mask):
    cluster.worker(slots=4, CUDA_VISIBLE_DEVICES=mask, **nvml({}, {}, {"used": 23 * GB}, {}))
    gate, pool = new_gate(), cluster.pool
    first, second = (pool.options(gpus=1).submit(occupy, gate) for _ in range(2))
    gate.reached()
    assert pool.submit(os.getenv, "CUDA_VISIBLE_DEVICES").result() == ""
    assert second.status == "queued"
    nvml({}, {}, {}, {})
    gate.reached(times=2)
    gate.open()
    assert (first.result(), second.result()) == ("3", "2")


def test_shares_pack_onto_one_gpu_and_jobs_get_variables_to_match(cluster, gate):
    cluster.worker(slots=4, JOBYARD_GPUS="0:24GB,1:24GB", JOBYARD_CPUS=8)
    pool = cluster.pool
    jobs = [pool.options(gpu_memory="10GB").submit(occupy, gate) for _ in range(2)]
    jobs.append(pool.options(gpus=1).submit(occupy, gate))
    gate.reached(times=3)
    gate.open()
    assert [job.result() for job in jobs] == ["0", "0", "1"]
    flags = ["--device", "cuda:1", "--cpus", "2.5", "-e", "CUDA_VISIBLE_DEVICES=0", "--wait"]
    line = "echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER $OMP_NUM_THREADS"
    assert jobyard("run", *flags, "--", line).stdout.endswith("\n1 PCI_BUS_ID 3\n")


def test_a_job_that_asks_for_99_gpus_says_so_at_once_and_others_go_on(cluster, capsys):
    cluster.worker(JOBYARD_GPUS="0")
    greedy = cluster.pool.options(gpus=99).sweep(echo, value=range(300))
    assert "It needs 99 GPUs, which no live worker" in capsys.readouterr().err
    assert cluster.pool.options(gpus=1).submit(echo, 1).result() == 1
    assert greedy[0].why().startswith("Waits for a larger worker")


def test_small_jobs_pass_a_2_gpu_job_but_cannot_starve_it(cluster, gate):
    def relay(number):
        """Ends only once the next has started, or is held back, so both GPUs are never free."""
        gate.mark("order", number)
        until(lambda: len(gate.marks("order")) > number + 1 or gate.marks("open"))

    small = cluster.pool.options(gpus=1)
    jobs = [small.submit(relay, 0), cluster.pool.options(gpus=2).submit(leave_mark, gate, "large")]
    jobs += [small.submit(relay, number) for number in range(1, 14)]
    cluster.worker(slots=3, JOBYARD_GPUS="0,1")
    until(lambda: jobs[8].status == "completed" and len(gate.marks("order")) == 9)
    assert cluster.pool.submit(echo, "asks for nothing").result()
    gate.open()
    assert all(job.wait() for job in jobs)
    assert gate.marks("order").index("large") == 9


def test_jobs_with_and_without_needs_keep_one_order(cluster, gate):
    plan = [
        {},
        {"cpus": 1},
        {},
        {"memory": "100MB"},
        {"cpus": 1, "priority": "low"},
        {},
        {"cpus": 1},
    ]
    jobs = [
        cluster.pool.options(**options).submit(leave_mark, gate, index)
        for index, options in enumerate(plan)
    ]
    cluster.worker()
    assert all(job.wait() for job in jobs)
    assert "".join(gate.marks("order")) == "0123564"


def test_a_dead_workers_promises_return_and_a_pause_holds_a_job_that_waits_for_room(cluster, gate):
    cluster.lease, node = 2, {"JOBYARD_GPUS": "0", "JOBYARD_HOME": cluster.folder / "node"}
    cluster.monitor(wait=False)
    worker = cluster.worker(**node)
    first, second = (cluster.pool.options(gpus=1).submit(held, gate) for _ in range(2))
    gate.reached()
    cluster.pool.pause("default")
    assert "paused" in second.why()
    worker.kill()
    cluster.pool.unpause("default")
    gate.open()
    cluster.worker(**node)
    assert (first.result(), second.result()) == (2, 1)


def staged(gate, _=None):
    with current_job().stage("load") as before:
        gate.mark("loaded", 1)
        seen = os.environ["CUDA_VISIBLE_DEVICES"]
    with current_job().stage("train", gpu_memory="16GB") as device:
        gate.mark("loaded", -1)
        gpu = occupy(gate)
    with current_job().stage("test", gpus=1):
        return before, seen, device, gpu, os.environ["CUDA_VISIBLE_DEVICES"] == gpu


@pytest.mark.parametrize("cap", [1, 2])
def test_stages_load_first_then_share_a_gpu_under_a_cap_and_can_be_stopped(cluster, gate, cap):
    cluster.worker(slots=5, JOBYARD_GPUS="1:24GB", JOBYARD_MAX_WAITING=cap)
    batch = cluster.pool.options(cache=False).sweep(staged, gate=gate, _=range(5))
    until(lambda: sum("At the start of a stage" in job.why() for job in batch) == 4)
    until(lambda: sum("waits for 16 GB of 1 GPU" in job.why() for job in batch) == cap)
    assert gate.marks("loaded").count("1") == 1 + cap
    waiter = next(job for job in batch if "16 GB of 1 GPU" in job.why())
    assert waiter.stop().wait()
    gate.open()
    batch.wait()
    assert [job.result() for job in batch if job != waiter] == [
        ("cpu", "", "cuda:0", "1", True)
    ] * 4
    assert most_at_once(gate) == 1


def test_stages_that_wait_for_each_others_memory_both_finish_and_the_impossible_fails(
    cluster, gate
):
    def grow(size):
        gate.mark("started")
        gate.reached(times=2)
        with current_job().stage("more", memory=size):
            return current_job().attempt

    cluster.worker(slots=2, JOBYARD_MEMORY="1500MB")
    pool = cluster.pool.options(memory="700MB")
    assert sorted(job.result() for job in [pool.submit(grow, "200MB") for _ in range(2)]) == [1, 2]
    with pytest.raises(JobFailed, match="can never give it"):
        pool.submit(grow, "9GB").result()


def allocate(size, gate=None):
    block = bytearray(b"x") * size
    if gate:
        gate.wait()
    return len(block)


def test_the_peak_covers_a_short_spike_and_a_whole_tree(cluster, project, gate):
    cluster.worker(slots=2)
    spike = cluster.pool.submit(allocate, 200 * MB)
    wait = f"while not os.path.exists('{gate.folder}/open'): time.sleep(0.05)"
    project.write({"child.py": f"import os, time\nblock = b'x' * {100 * MB}\n{wait}"})
    tree = cluster.pool.run("python child.py & python child.py & wait")
    until(
        lambda: (
            sum(w.usage[tree.id].memory for w in cluster.pool.list_workers() if tree.id in w.usage)
            > 200 * MB
        )
    )
    gate.open()
    for job in (spike, tree):
        job.result()
        assert 200 * MB < job.attempts[0].peak < 300 * MB


def test_when_the_node_is_short_the_job_over_its_request_goes_and_returns_with_more(
    cluster, new_gate
):
    cluster.worker(slots=2, JOBYARD_MEMORY="600MB")
    honest_gate, gate = new_gate(), new_gate()
    honest = cluster.pool.options(memory="400MB").submit(allocate, 330 * MB, honest_gate)
    honest_gate.reached()
    liar = cluster.pool.options(memory="50MB").submit(allocate, 280 * MB, gate)
    until(lambda: causes(liar) == [Cause.OUT_OF_MEMORY])
    assert "It had 50 MB, and was seen to use" in liar.why()
    honest_gate.open(), gate.open()
    assert (honest.result(), liar.result(), len(honest.attempts)) == (330 * MB, 280 * MB, 1)


@pytest.mark.parametrize("kind", ["function", "command"])
def test_a_memory_error_gets_three_attempts_with_growing_requests_and_the_figures(pool, kind):
    asking = pool.options(memory="150MB", retries=5)
    code = "bytearray(10**15)"
    job = (
        asking.submit(eval, code)
        if kind == "function"
        else asking.run([sys.executable, "-c", code])
    )
    with pytest.raises(
        JobFailed, match=r"3 attempts ran out of memory.*It had 600 MB.*MemoryError"
    ):
        job.result()
    assert causes(job) == [Cause.OUT_OF_MEMORY] * 3
    assert job.reset()._state().need.memory == 150 * 10**6


def test_a_kill_is_the_kernels_only_if_the_kernel_has_killed(cluster, tmp_path):
    from workers.resources.host import Host

    assert "oom_kill" in Path("/proc/vmstat").read_text()
    patch = tmp_path / "patch/sitecustomize.py"
    patch.parent.mkdir()
    counter = tmp_path / "kills"
    counter.write_text("")
    lines = [
        "import os, sys",
        "if 'celery' in ' '.join(sys.orig_argv):",
        f"    from {Host.__module__} import Host",
    ]
    patch.write_text(
        "\n".join([*lines, f"    Host.kernel_kills = lambda _: os.path.getsize({str(counter)!r})"])
    )
    cluster.worker(PYTHONPATH=patch.parent)

    def die(counted):
        if current_job().attempt == 1:
            counter.write_text(counter.read_text() + "x" * counted)
            os.kill(os.getpid(), signal.SIGKILL)
        return Path("/proc/self/oom_score_adj").read_text()

    by_kernel, by_someone = cluster.pool.submit(die, True), cluster.pool.submit(die, False)
    assert by_kernel.result() == "500\n"
    by_someone.wait()
    assert (causes(by_kernel)[0], causes(by_someone)) == (Cause.OUT_OF_MEMORY, [Cause.SIGNAL])


@pytest.mark.parametrize("where", ["job", "stage"])
def test_a_cuda_error_doubles_the_share_until_the_gpu_is_whole(cluster, where):
    class OutOfMemoryError(RuntimeError):
        pass

    def train():
        with current_job().stage("train", **({"gpu_memory": "6GB"} if where == "stage" else {})):
            raise type("Subclass", (OutOfMemoryError,), {})("CUDA out of memory")

    cluster.worker(JOBYARD_GPUS="0:24GB")
    job = cluster.pool.options(gpu_memory="6GB" if where == "job" else None).submit(train)
    job.wait()
    for attempt, had in zip(job.attempts, ["6 GB", "12 GB", "a whole GPU"], strict=True):
        assert f"In the stage 'train': It ran out of GPU memory. It had {had}," in attempt.detail


def test_auto_starts_carefully_and_then_packs_by_the_batchs_peaks(cluster, nvml, new_gate):
    cluster.worker(slots=6, JOBYARD_MEMORY="2GB", **nvml({}))
    first, rest = new_gate(), new_gate()
    auto = cluster.pool.options(memory="auto", gpu_memory="auto", cache=False)
    batch = auto.sweep(occupy, gate=[first, *[rest] * 5])
    nvml({"processes": {str(first.reached()): 4 * GB}})
    until(
        lambda: (
            cluster.pool.list_workers()[0].usage.get(batch[0].id, None)
            and cluster.pool.list_workers()[0].usage[batch[0].id].gpus
        )
    )
    assert batch.counts()["running"] == 1
    nvml({})
    first.open()
    rest.reached(times=4)
    assert (batch[0].attempts[0].gpu_peak, batch[5].status) == (4 * GB, "queued")
    rest.open()
    batch.results()


def test_a_stream_of_stages_cannot_starve_a_held_job(cluster, gate):
    def relay(number):
        with current_job().stage("train", gpus=1):
            gate.mark("order", number)
            # Ends once the next has a GPU, or else when no other job is left to take one.
            with contextlib.suppress(AssertionError):
                until(lambda: gate.marks("order")[-1] != str(number), timeout=1)

    cluster.lease = 2
    cluster.worker(slots=4, JOBYARD_GPUS="0,1")
    stream = cluster.pool.options(cache=False).sweep(relay, number=range(150))
    until(lambda: gate.marks("order"))
    cluster.pool.options(gpus=2, priority="high").submit(leave_mark, gate, "large").result()
    assert stream.counts()["queued"] > 0


def test_later_stages_keep_to_the_first_gpus_and_to_the_jobs_own_variables(cluster):
    def train():
        with current_job().stage("both", gpus=2, cpus=2):
            during = os.environ["OMP_NUM_THREADS"], os.environ["MKL_NUM_THREADS"]
        with current_job().stage("one", gpus=1):
            pass
        with (
            pytest.raises(InvalidInput, match="only GPU 0, 1"),
            current_job().stage("other", device=1),
        ):
            pass
        return during, os.getenv("MKL_NUM_THREADS"), os.environ["CUDA_VISIBLE_DEVICES"]

    cluster.worker(JOBYARD_GPUS="0,1", JOBYARD_CPUS=2)
    job = cluster.pool.options(env={"OMP_NUM_THREADS": 7}).submit(train)
    assert job.result() == (("7", "2"), os.getenv("MKL_NUM_THREADS"), "0,1")


def test_a_mapped_file_is_not_the_jobs_memory_and_declaring_no_gpus_hides_them(
    cluster, tmp_path, gate
):
    def read():
        with (
            open(tmp_path / "data", "rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
        ):
            data.find(b"absent")
            gate.wait()
        return os.environ["CUDA_VISIBLE_DEVICES"]

    (tmp_path / "data").write_bytes(bytes(300 * MB))
    worker = cluster.worker(JOBYARD_MEMORY="200MB", JOBYARD_GPUS="none")
    job = cluster.pool.options(memory="100MB").submit(read)
    gate.reached()

    def has_been_measured():
        usage = cluster.pool.list_workers()[0].usage
        return job.id in usage and usage[job.id].memory

    until(has_been_measured)
    cluster.await_heartbeats(worker, 2)
    gate.open()
    assert job.result() == ""
    [attempt] = job.attempts
    assert attempt.peak < 100 * MB


def test_a_stage_gets_its_resources_although_redis_is_full(cluster, gate):
    def staged():
        held(gate)
        with current_job().stage("fit", cpus=1):
            gate.mark("inside", 1)

    cluster.worker()
    job = cluster.pool.submit(staged)
    gate.reached()
    cluster.redis.config_set("maxmemory", 1)
    gate.open()
    gate.reached("inside")
    cluster.redis.config_set("maxmemory", 0)
    job.result()
