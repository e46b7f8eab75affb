"""A job that asks for no CPUs gets a share of the cores that fits the jobs beside it."""

import pytest

from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.resources import Grant, Reservation
from tasks_pkg.scheduling.cores import Crowd, threads_for


def worker(*jobs, slots=16, queues=("default",), **fields):
    return WorkerInfo("id", "name", "host", 1, queues, slots, "3.11", jobs, **fields)


def threads(local=None, remote=(), reservations=(), **tickets):
    return threads_for("ours", 16, Crowd(local or [worker("ours")], remote, reservations, tickets))


def test_a_job_alone_is_not_limited():
    assert threads(default=0) is None


@pytest.mark.parametrize(("queued", "expected"), [(1, 8), (2, 5), (3, 4), (15, 1), (1000, 1)])
def test_queued_jobs_count_before_they_have_started(queued, expected):
    assert threads(default=queued) == expected


@pytest.mark.parametrize(("slots", "expected"), [(1, None), (2, 8), (64, 1)])
def test_only_as_many_count_as_there_are_slots(slots, expected):
    assert threads([worker("ours", slots=slots)], default=1000) == expected


def test_a_slot_counts_once_however_many_queues_it_serves():
    assert threads([worker("ours", slots=2, queues=("a", "b"))], a=5, b=5) == 8


def test_idle_nodes_will_take_their_part_of_the_queue():
    assert threads(remote=[worker()] * 3, default=4) == 8


@pytest.mark.parametrize(
    "other", [worker("x", slots=1), worker(draining=True), worker(queues=("other",))]
)
def test_a_node_that_cannot_take_them_makes_no_difference(other):
    assert threads(remote=[other], default=3) == 4


def test_the_jobs_of_the_nodes_other_workers_count():
    assert threads([worker("ours"), worker("a", "b", "c", queues=("other",))]) == 4


def test_reserved_cpus_are_not_shared():
    reservations = [Reservation("large", "id", Grant(cpus=12))]
    assert threads([worker("ours", "large", "small")], reservations=reservations) == 2


def test_a_job_that_has_its_gpu_but_has_not_started_counts():
    on_gpus = [Reservation(job, "id", Grant(gpus={job: 0})) for job in ("ours", "next")]
    assert threads(reservations=on_gpus) == 8


def test_a_job_that_waits_for_others_does_not_count():
    reservations = [Reservation("parent", "id", Grant(cpus=8), lends_cpus=True)]
    assert threads([worker("ours", "parent")], reservations=reservations) is None
