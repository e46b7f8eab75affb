"""Preemptible jobs yield to other owners on real workers."""

import signal
from pathlib import Path

import pytest

from tasks_pkg import Cause, current_job
from tests.support.inside import echo, held, until

TWO_GPUS = "0:8GB,1:8GB"


@pytest.fixture
def ada(cluster):
    cluster.monitor()
    cluster.pool.set_sharing(min_run_time=0)
    return cluster.pool_of("ada").options(preemptible=True)


@pytest.fixture
def bob(cluster):
    return cluster.pool_of("bob")


def test_a_job_saves_spends_no_retry_and_resumes_on_another_node(cluster, ada, bob, new_gate):
    def train(gate):
        if Path("checkpoint").exists():
            return Path("checkpoint").read_text()
        told = []
        signal.signal(signal.SIGTERM, lambda *_: told.append(True))
        gate.mark("started")
        until(lambda: told)
        gate.mark("saving")
        until(lambda: gate.marks("open"))
        Path("checkpoint").write_text("saved")
        return "It exits as if it had finished."

    first, of_ada, of_bob = cluster.worker(slots=2, JOBYARD_GPUS="0:8GB"), new_gate(), new_gate()
    job = ada.options(gpus=1).submit(train, of_ada)
    of_ada.reached()
    assert "may be preempted at any time" in job.why()
    other = bob.options(gpus=1).submit(held, of_bob)
    of_ada.reached("saving")
    assert f"It was preempted for bob's job {other.id}." in job.why()
    assert "preempted for it" in other.why()
    later = bob.options(gpus=1).submit(echo)
    assert f"is kept for job {other.id}, while others stop for it." in later.why()
    later.stop()
    of_ada.open()
    of_bob.reached()
    assert job.status == "queued"
    assert "Attempt 1 ended (preempted)" in job.why()
    assert "It was preempted for another owner's job, and will resume." in job.logs()

    second = cluster.worker(JOBYARD_GPUS="0:8GB")

    assert job.result(60) == "saved"
    assert [(attempt.worker, attempt.cause) for attempt in job.attempts] == [
        (first.name, Cause.PREEMPTED),
        (second.name, Cause.COMPLETED),
    ]


def test_of_several_nodes_only_one_stops_a_job_and_never_a_firm_one(cluster, ada, bob, gate):
    for _ in range(3):
        cluster.worker()
    firm = ada.options(preemptible=False).submit(held, gate)
    gate.reached()
    jobs = [ada.submit(held, gate) for _ in range(2)]
    gate.reached(times=3)
    assert bob.submit(echo, 1).result(60) == 1
    gate.reached(times=4)
    gate.open()
    assert (firm.result(), sorted(job.result() for job in jobs)) == (1, [1, 2])


def test_the_gpus_of_two_jobs_are_kept_for_a_large_one_until_both_are_free(cluster, ada, bob, gate):
    def slow_to_save():
        current_job().on_stop(lambda: until(lambda: gate.marks("saved")))
        return held(gate)

    cluster.worker(slots=4, JOBYARD_GPUS=TWO_GPUS)
    quick, slow = ada.options(gpus=1).submit(held, gate), ada.options(gpus=1).submit(slow_to_save)
    gate.reached(times=2)
    large = bob.options(gpus=2).submit(echo, 1)
    until(lambda: quick.status == "queued")
    assert ada.options(preemptible=False).submit(echo, 2).result(60) == 2
    gate.mark("saved")
    assert large.result(60) == 1
    gate.open()
    assert (quick.result(60), slow.result(60)) == (2, 2)


def test_a_worker_of_another_queue_keeps_the_room_too(cluster, ada, bob, new_gate):
    def slow_to_save():
        current_job().on_stop(lambda: until(lambda: of_ada.marks("saved")))
        return held(of_ada)

    of_ada, of_bob = new_gate(), new_gate()
    for queue in "ab":
        cluster.worker(queue, slots=3, JOBYARD_HOME=cluster.folder / "node", JOBYARD_GPUS=TWO_GPUS)
    on_a = ada.options(queue="a", gpus=1)
    quick, slow = on_a.submit(held, of_ada), on_a.submit(slow_to_save)
    of_ada.reached(times=2)
    bob.options(queue="b", gpus=2).submit(held, of_bob)
    until(lambda: quick.status == "queued")
    assert ada.options(queue="a", cpus=0.1).submit(echo, 2).result(60) == 2
    of_ada.mark("saved")
    of_bob.reached()
    assert (len(quick.attempts), len(slow.attempts)) == (1, 1)


def test_a_job_yields_to_another_owners_stage(cluster, ada, bob, gate):
    def train():
        with current_job().stage("train", gpus=1) as device:
            return device

    cluster.worker(slots=4, JOBYARD_GPUS="0:8GB")
    job = ada.options(gpus=1).submit(held, gate)
    gate.reached()
    assert bob.submit(train).result(60) == "cuda:0"
    gate.open()
    assert job.result(60) == 2


def test_the_room_for_a_stage_is_given_up_when_its_job_ends(cluster, ada, bob, gate):
    def slow_to_save():
        current_job().on_stop(lambda: (gate.mark("saving"), gate.wait()))
        return held(gate)

    def train():
        with current_job().stage("train", cpus=3):
            pass

    cluster.worker(slots=4, JOBYARD_CPUS=4)
    ada.options(cpus=2, grace="10m").submit(slow_to_save)
    gate.reached()
    job = bob.submit(train)
    gate.reached("saving")
    job.stop()
    assert bob.options(cpus=2).submit(echo, 1).result(60) == 1
    gate.open()


def test_why_promises_a_preempted_job_no_preemption_in_return(cluster, ada, bob, gate):
    cluster.worker()
    job = ada.submit(held, gate)
    gate.reached()
    bob.options(preemptible=True).submit(held, gate)
    gate.reached(times=2)
    assert "Attempt 1 ended (preempted)" in job.why()
    assert "may be stopped for it" not in job.why()


def test_a_job_is_left_alone_for_its_minimum_run_time(cluster, ada, bob, gate):
    cluster.pool.set_sharing(min_run_time="1h")
    cluster.worker()
    job = ada.submit(held, gate)
    gate.reached()
    other = bob.submit(echo, 1)
    cluster.await_rounds(10)
    assert "may be preempted in 59m" in job.why() or "may be preempted in 1h" in job.why()
    assert "Preemptible jobs of ada (100%) may be stopped for it" in other.why()
    assert (len(job.attempts), other.status) == (1, "queued")
    cluster.pool.set_sharing(min_run_time=0)
    assert other.result(60) == 1
