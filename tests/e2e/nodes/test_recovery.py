"""Added nodes under faults: a cut link, a killed worker, a reboot, and a pool that restarts."""

import hashlib
import os
import signal

import pytest

from tasks_pkg import Pool
from tasks_pkg.model.values.units import MB
from tests.support.cluster import jobyard
from tests.support.embedded import processes_of, server_client
from tests.support.inside import ended, until
from tests.support.nodes.added_nodes import LONG, add, await_state, files_in, nodes
from tests.support.programs import free_port

pytestmark = pytest.mark.timeout(900)

TRAIN = """
import hashlib, os, socket, sys
from tasks_pkg import current_job
from inside import Gate

gate = Gate(sys.argv[1])
if not os.path.exists("ckpt"):
    with open("ckpt", "wb") as file:
        file.write(os.urandom(20_000_000))
    current_job().save("ckpt")
gate.mark("hosts", socket.gethostname())
gate.mark("digests", "x" + hashlib.sha256(open("ckpt", "rb").read()).hexdigest())
gate.wait()
"""


@pytest.fixture
def train(project, gate):
    """Submits a job that saves a checkpoint once, says what it has, and waits at the gate."""
    from tests.support import inside

    with open(inside.__file__) as helpers:
        source = helpers.read().replace("timeout=80", "timeout=600")
    project.write({"train.py": TRAIN, "inside.py": source})
    return lambda: Pool().options(environment="node").run(f"python train.py {gate.folder}")


def started(gate, times):
    until(lambda: len(gate.marks("started")) >= times, LONG)
    return gate.marks("hosts")[times - 1]


@pytest.mark.long
def test_a_job_outlives_a_dropped_link_and_resumes_on_a_node_that_shares_the_home(
    network, gate, train
):
    first = network.machine("one")
    machines = {"one": first, "two": network.machine("two", home=first.home)}
    add("one", "two", "-c", 1)
    job = train()
    machine = machines.pop(started(gate, 1))
    [other], [worker] = machines.values(), machine.workers()

    for drop in (machine.link.cut, machine.link.go_dark):
        drop()
        assert "ssh says" in await_state(machine.name, "down")["error"]
        machine.link.restore()
        await_state(machine.name, "busy", "idle")
    assert (job.status, len(job.attempts), machine.workers()) == ("running", 1, [worker])

    machine.link.cut()  # This keeps the next worker here from taking the job again.
    machine.kill_worker()
    assert started(gate, 2) == other.name
    machine.link.restore()
    await_state(machine.name, "idle")

    carried = other.link.carried
    gate.open()
    assert ended(job).status == "completed"
    assert other.link.carried - carried < 5 * MB, "the unchanged checkpoint was sent again"
    digest = "x" + hashlib.sha256(job.download("ckpt", "copy").read_bytes()).hexdigest()
    assert gate.marks("digests") == [digest, digest]

    jobyard("remove", machine.name, "--yes", timeout=LONG)
    assert Pool().options(environment="node").run("true").result() is None
    jobyard("remove", other.name, "--yes", timeout=LONG)
    assert files_in(first.home) == []


@pytest.mark.long
def test_the_worker_comes_back_after_its_death_a_reboot_and_a_restart_of_the_pool(
    network, embedded, gate, train
):
    machine = network.machine("gpu1")
    add("gpu1")
    machine.kill_worker()
    until(lambda: "by signal 9" in (nodes()["gpu1"]["error"] or ""))
    await_state("gpu1", "idle")
    assert "gpu1, an earlier error, at" in jobyard("nodes").stdout

    machine.run("rm -r /tmp/jobyard-*")
    until(lambda: len(machine.run("ls /tmp/jobyard-*").stdout.split()) == 2)

    machine.switch_off()
    await_state("gpu1", "down")
    assert "gpu1 is down. ssh says" in jobyard("doctor", "nodes", code=1).stdout
    machine.boot()
    await_state("gpu1", "idle")

    job = train()
    started(gate, 1)
    [worker] = machine.workers()
    for process in processes_of(embedded):
        process.send_signal(signal.SIGKILL)
    assert "could not reach gpu1" in jobyard("down").stderr
    # The command that revives the pool need not know how its nodes are reached.
    jobyard("up", env={"JOBYARD_SSH": ""})
    await_state("gpu1", "busy")
    assert (len(job.attempts), machine.workers()) == (1, [worker])

    assert "could not reach" not in jobyard("down").stderr
    assert (machine.workers(), nodes()["gpu1"]["state"]) == ([], "pool down")
    jobyard("up", "--listen", f"127.0.0.1:{free_port()}")
    started(gate, 2)
    assert len(set(gate.marks("digests"))) == 1
    password = (embedded / "pool/password").read_text()
    assert password not in str(
        [(worker.cmdline(), worker.environ()) for worker in machine.workers()]
    )

    jobyard("remove", "gpu1", "--yes", "--now", timeout=LONG)
    job = Pool().get_job(job.id)
    assert [attempt.cause for attempt in job.attempts] == ["shutdown", "shutdown"]
    assert job.status == "queued"


@pytest.mark.long
def test_twenty_checkpoints_reach_the_pools_disk_over_a_link_that_keeps_breaking(network, project):
    machine = network.machine("gpu1")
    add("gpu1")
    script = """
import os
from tasks_pkg import current_job
for number in range(20):
    with open(f"ckpt-{number}", "wb") as file:
        file.write(os.urandom(1_000_000) * 50)
    current_job().save(f"ckpt-{number}")
"""
    project.write({"train.py": script})
    with server_client() as redis:
        before, carried = redis.info("memory")["used_memory_peak"], machine.link.carried
        machine.link.cut_every = 330 * MB
        job = ended(Pool().options(environment="node").run("python train.py"))
        assert redis.info("memory")["used_memory_peak"] - before < 10 * MB
    assert (job.status, len(job.attempts), machine.link.cuts) == ("completed", 1, 3)
    assert machine.link.carried - carried < 1060 * MB
    stored = [file.content for file in job._files().values()]
    assert [os.path.getsize(file.url) for file in stored] == [50 * MB] * 20
    job.delete()
    assert not any(os.path.exists(file.url) for file in stored)

    machine.switch_off()
    assert "could not reach gpu1" in jobyard("down").stderr
    said = jobyard("remove", "gpu1", "--yes", code=1).stderr
    assert "--forget" in said
    jobyard("remove", "gpu1", "--yes", "--forget")
    assert nodes() == {}
