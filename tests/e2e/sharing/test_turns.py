"""Owners take turns on real workers."""

import pytest

from tasks_pkg import Pool, current_job
from tests.e2e.workers.test_celery_delivery import inspect
from tests.support.cluster import jobyard
from tests.support.inside import echo, ended, held, leave_mark, until


@pytest.mark.parametrize("options", [{}, {"gpus": 1}], ids=["plain", "with a GPU"])
def test_a_job_behind_another_owners_10000_starts_at_the_next_free_slot(cluster, new_gate, options):
    worker = cluster.worker(slots=2, JOBYARD_GPUS="0:8GB,1:8GB")
    ada, bob = (cluster.pool_of(name).options(cache=False, **options) for name in ("ada", "bob"))
    gates = [new_gate() for _ in range(3)]
    first = [ada.submit(held, gate) for gate in gates[:2]]
    for gate in gates[:2]:
        gate.reached()
    batch = ada.options(flags=False, priority="high").sweep(
        gates[2].until_open, x=list(range(10_000))
    )
    job = bob.options(priority="low").submit(held, gates[2])
    assert "bob holds 0% of the pool, and is next." in job.why()
    assert "ada holds 100% of the pool, and comes after bob (0%)." in batch[0].why()

    gates[0].open()

    gates[2].reached()
    assert (first[0].status, job.status, batch[0].status) == ("completed", "running", "queued")
    active = {task["args"][0] for task in inspect(cluster, worker, "active")}
    assert active == {first[1].id, job.id}
    batch.delete()


def test_workers_that_start_share_their_slots_and_every_job_runs_once(cluster, gate):
    batches = [
        cluster.pool_of(owner).options(cache=False).submit_batch(held, [{"gate": gate}] * 20)
        for owner in ("ada", "bob", "cy")
    ]
    cluster.worker(slots=4, wait=False)
    cluster.worker(slots=2, wait=False)
    gate.reached(times=6)
    assert [owner.held.slots for owner in cluster.pool.sharing().owners] == [2, 2, 2]
    gate.open()
    assert [batch.results() for batch in batches] == [[1] * 20] * 3


def test_with_the_order_fifo_owners_wait_in_one_line(cluster, gate):
    assert "The order is fifo." in jobyard("sharing", "--order", "fifo").stdout
    owners = ["ada", "ada", "ada", "bob", "ada"]
    jobs = [cluster.pool_of(owner).submit(leave_mark, gate, owner) for owner in owners]
    assert "smallest share" not in jobs[3].why()
    cluster.worker()
    ended(jobs[-1])
    assert gate.marks("order") == owners


def test_a_quota_caps_gpus_and_why_names_it(cluster, gate):
    cluster.worker(slots=4, JOBYARD_GPUS="0:8GB,1:8GB")
    assert jobyard("quota", "ada", "--gpus", "1").stdout == "ada may hold at most 1 GPU.\n"
    ada = cluster.pool_of("ada")
    jobs = [ada.options(gpu_memory="4GB").submit(held, gate) for _ in range(3)]
    gate.reached(times=2)
    assert ada.submit(echo, 1).result() == 1
    assert (
        jobs[2].why().startswith("Waits under ada's quota of 1 GPU: it needs 0.5, with 1 in use.")
    )

    assert jobyard("quota", "ada", "--gpus", "none").stdout == "ada has no quota.\n"

    gate.reached(times=3)


def test_a_job_that_is_larger_than_its_owners_whole_quota_gets_a_warning(cluster):
    cluster.worker(JOBYARD_GPUS="0:8GB,1:8GB")
    cluster.pool.set_quota("ada", gpus=1.5)
    warning, ada = "more than ada's whole quota of 1.5 GPUs", {"JOBYARD_USER": "ada"}
    done = jobyard("run", "--gpus", "2", "--", "true", env=ada)
    assert warning in done.stderr
    assert warning in jobyard("why", done.stdout.strip()).stdout
    done = jobyard("run", "--gpus", "2", "--preemptible", "--wait", "--", "true", env=ada)
    assert warning not in done.stderr


def test_why_names_the_large_job_that_a_quota_is_saved_up_for(cluster, gate):
    cluster.worker(slots=4, JOBYARD_GPUS="0:8GB,1:8GB,2:8GB")
    cluster.pool.set_quota("ada", gpus=2)
    ada = cluster.pool_of("ada").options(gpus=1)
    ada.submit(held, gate)
    gate.reached()
    large = ada.options(gpus=2).submit(echo, "large")
    small = [ada.submit(echo, number) for number in range(9)]
    small[7].result(60)
    assert f"quota of 2 GPUs, which is being saved up for the larger job {large.id}." in (
        small[8].why()
    )
    gate.open()
    assert (large.result(60), small[8].result(60)) == ("large", 8)


def test_a_stage_cannot_get_around_a_quota(cluster, gate):
    def train():
        with current_job().stage("train", gpus=1):
            gate.wait()

    cluster.worker(slots=3, JOBYARD_GPUS="0:8GB,1:8GB")
    cluster.pool.set_quota("ada", gpus=1)
    first = cluster.pool_of("ada").submit(train)
    gate.reached()
    second = cluster.pool_of("ada").submit(train)
    until(lambda: "ada's quota of 1 GPU" in second.why())
    assert cluster.pool.options(gpus=1).submit(echo, 1).result() == 1
    assert len(gate.marks("started")) == 1
    gate.open()
    assert (first.result(), second.result()) == (None, None)


def test_a_job_that_waits_for_another_lends_its_place_in_the_quota(cluster):
    def parent():
        return Pool().submit(abs, -3).result()

    cluster.worker()
    cluster.pool.set_quota("ada", slots=1)
    assert cluster.pool_of("ada").submit(parent).result(60) == 3


def test_why_names_the_deadlock_of_a_job_whose_child_needs_its_gpu_quota(cluster):
    def parent():
        return Pool().options(gpus=1).submit(abs, -3).result()

    cluster.worker(slots=2, JOBYARD_GPUS="0:8GB,1:8GB")
    cluster.pool.set_quota("ada", gpus=1)
    job = cluster.pool_of("ada").options(gpus=1).submit(parent)
    until(lambda: f"more of its owner's quota, which {job.id} would have to free" in job.why())
    cluster.pool.set_quota("ada", gpus=2)
    assert job.result(60) == 3


def parent_of_twelve(gate):
    gate.wait()
    return [Pool().options(gpus=1).submit(abs, -number).result() for number in range(12)]


def test_no_quota_is_saved_up_while_a_job_that_holds_some_waits_for_children(cluster, gate):
    cluster.worker(slots=4, JOBYARD_GPUS="0:8GB,1:8GB,2:8GB")
    cluster.pool.set_quota("ada", gpus=2)
    ada = cluster.pool_of("ada")
    parent = ada.options(gpus=1).submit(parent_of_twelve, gate)
    gate.reached()
    large = ada.options(gpus=2).submit(echo, 1)
    gate.open()
    assert (parent.result(60), large.result(60)) == (list(range(12)), 1)


def test_why_names_the_deadlock_of_a_child_that_needs_what_is_set_aside(cluster, gate):
    cluster.worker(slots=4, JOBYARD_GPUS="0:8GB,1:8GB")
    parent = cluster.pool_of("ada").options(gpus=1).submit(parent_of_twelve, gate)
    gate.reached()
    large = cluster.pool_of("bob").options(gpus=2).submit(echo, 1)
    gate.open()
    until(lambda: f"needs 1 GPU, which {large.id} would have to free" in parent.why())
    large.stop()
    assert parent.result(60) == list(range(12))


def test_why_names_no_deadlock_while_a_child_waits_only_for_a_slot(cluster, gate, new_gate):
    def parent():
        gate.wait()
        return Pool().options(gpus=1, priority="high").submit(abs, -1).result()

    cluster.worker(slots=2, JOBYARD_GPUS="0:8GB,1:8GB")
    ada, busy = cluster.pool_of("ada"), new_gate()
    job = ada.options(gpus=1).submit(parent)
    gate.reached()
    large = ada.options(gpus=2).submit(echo, 2)
    for number in range(8):
        ada.options(gpus=1).submit(echo, number).result(60)
    ada.set_quota("ada", gpus=1)
    for _ in range(2):
        ada.options(priority="high").submit(held, busy)
    gate.open()
    busy.reached(times=2)
    until(lambda: "lends its slot" in job.why())
    ada.set_quota("ada")

    assert "Deadlock" not in job.why()

    busy.open()
    assert (job.result(60), large.result(60)) == (1, 2)


def test_why_does_not_put_a_job_after_an_owner_whose_jobs_cannot_run(cluster, gate):
    cluster.worker()
    cluster.pool.set_quota("bob", slots=0)
    running, job = (cluster.pool_of("ada").submit(held, gate) for _ in range(2))
    until(lambda: running.status == "running")
    cluster.pool_of("bob").submit(echo)
    cluster.pool_of("cy").options(gpus=1).submit(echo)
    assert "comes after" not in job.why()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["quota", "ada", "--gpus", "-1"], "Give a number of GPUs"),
        (["quota", "ada", "--gpus", "nan"], "Give a number of GPUs"),
        (["quota", "ada", "--slots", "1.5"], "Give a whole number"),
        (["quota", "ada", "--slots", "many"], "Give a number, or none"),
        (["quota", " ", "--slots", "1"], "is not a name"),
        (["sharing", "--order", "fare"], "fair"),
        (["sharing", "--order", "fifo", "--min-run-time", "soon"], "min_run_time"),
    ],
)
def test_a_wrong_value_is_refused_and_changes_nothing(shared, words, said):
    before = shared.pool.sharing()
    assert said in jobyard(*words, code=2).stderr
    after = shared.pool.sharing()
    assert (after.order, len(after.owners)) == (before.order, len(before.owners))
