"""A job that waits for other jobs lends its slot."""

import psutil
import pytest

from tasks_pkg import Pool
from tests.support.cluster import jobyard
from tests.support.inside import echo, held, leave_mark, until


@pytest.fixture
def one_slot(cluster):
    cluster.worker(JOBYARD_CPUS=1, JOBYARD_MEMORY="2GB")
    return cluster.pool


def by_result(**options):
    return Pool().options(**options).submit(echo, 1).result()


def by_batch():
    return sum(Pool().sweep(echo, value=[0, 1]).results())


def by_map():
    return sum(Pool().map(echo, [0, 1]))


def by_executor():
    return Pool().executor().submit(echo, 1).result()


def count_down(depth):
    return depth and 1 + Pool().submit(count_down, depth - 1).result()


def parent(gate, number):
    gate.mark("order", f"parent{number}")
    Pool().submit(leave_mark, gate, f"child{number}").wait()


def wait_and_go_on(gate, child_gate):
    Pool().submit(held, child_gate).wait()
    gate.wait()


def test_a_job_can_wait_for_others_in_any_way_on_one_slot(one_slot):
    for wait in by_result, by_batch, by_map, by_executor:
        assert one_slot.submit(wait).result(40) == 1
    one_slot.run("jobyard run --wait -- true").result(40)


def test_waits_can_be_nested(one_slot):
    assert one_slot.submit(count_down, 3).result(60) == 3


def test_a_job_that_waits_lends_its_cpus(one_slot):
    assert one_slot.options(cpus=1).submit(by_result, cpus=1).result(40) == 1


def test_a_lent_slot_goes_to_the_awaited_job_before_the_rest_of_the_queue(one_slot, gate):
    batch = one_slot.sweep(parent, gate=[gate], number=range(3))
    batch.results(60)
    order = gate.marks("order")
    assert all(order[order.index(f"parent{n}") + 1] == f"child{n}" for n in range(3))


def test_a_slot_returns_when_the_wait_ends(cluster, one_slot, new_gate):
    gate, child_gate = new_gate(), new_gate()
    job = one_slot.submit(wait_and_go_on, gate, child_gate)
    child_gate.reached()
    until(lambda: "lends its slot" in job.why())
    assert "1/1 +1 waiting" in jobyard("workers").stdout
    child_gate.open()
    gate.reached()
    until(lambda: not one_slot.list_workers()[0].lent_slots)

    later = one_slot.submit(echo)

    cluster.await_heartbeats(cluster._processes[-1], 2)
    assert later.status == "queued"
    gate.open()
    later.result(30)


def test_a_slot_returns_when_the_waiting_process_is_killed(one_slot, gate):
    awaited = one_slot.options(draft=True).submit(echo)
    one_slot.run(f"jobyard wait {awaited.id} & echo $! > {gate.folder}/started; sleep 600")
    until(lambda: one_slot.list_workers()[0].lent_slots)
    psutil.Process(gate.reached()).kill()
    until(lambda: not one_slot.list_workers()[0].lent_slots)


def test_why_and_doctor_name_a_deadlock_over_memory(one_slot):
    job = one_slot.options(memory="1.5GB").submit(by_result, memory="1GB")
    until(lambda: "Deadlock" in job.why())
    [child] = one_slot.list_jobs(status="queued")
    need = f"job {child.id} needs 1 GB of memory, which {job.id} would have to free"
    assert need in job.why()
    assert need in child.why()
    assert need in jobyard("doctor", "jobs", code=1).stdout


def test_a_wait_for_a_running_job_is_no_deadlock(one_slot, new_gate):
    gate, child_gate = new_gate(), new_gate()
    job = one_slot.submit(wait_and_go_on, gate, child_gate)
    child_gate.reached()
    until(lambda: "lends its slot" in job.why())
    assert "Deadlock" not in job.why()
