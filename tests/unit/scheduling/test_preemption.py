import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasks_pkg.model.pool.owners import Quota
from tasks_pkg.model.resources import ResourceRequest
from tasks_pkg.scheduling import packing
from tests.support.fakes.simulated_pool import ONE_GPU, SimulatedPool, machines, quotas, submissions

job_lists = st.lists(submissions, max_size=10)


def busy_pool(machines, quotas, earlier, later):
    pool = SimulatedPool(machines, quotas)
    for jobs in (earlier, later):
        for job in jobs:
            pool.submit(*job)
            pool.start_all()
            pool.pass_time(1)
    return pool


def has_room(pool, job, without):
    pool = copy.deepcopy(pool)
    for victim in without:
        pool.finish(victim)
    need = pool.waiting[job].need
    return any(
        worker.free_slots
        and packing.fit(need, packing.headroom_of(worker.view([worker])), worker.capacity)
        is not None
        for worker in pool.workers()
    )


@settings(max_examples=300)
@given(machines, quotas, job_lists, job_lists, st.randoms())
def test_every_chain_of_preemptions_ends_and_each_starts_the_job_that_it_was_for(
    machines, quotas, earlier, later, random
):
    pool = busy_pool(machines, quotas, earlier, later)
    for _ in range(2 * (len(earlier) + len(later)) + 1):
        if not (plans := list(iter(pool.order_preemption, None))):
            return
        started = pool.start_all()
        victims = [victim for plan in plans for victim in plan.victims]
        for victim in random.sample(victims, len(victims)):
            pool.end_preempted(victim)
            started += pool.start_all()
        assert {plan.job for plan in plans} <= set(started)
        pool.pass_time(1)
    pytest.fail("Jobs go on preempting each other, although none has ended.")


@settings(max_examples=300)
@given(machines, quotas, job_lists, job_lists)
def test_only_preemptible_jobs_of_owners_who_have_too_much_stop_and_none_is_spare(
    machines, quotas, earlier, later
):
    pool = busy_pool(machines, quotas, earlier, later)
    if not (plan := pool.plan()):
        return
    shares, owner = pool.shares(), pool.waiting[plan.job].owner
    for victim in (pool.running[job].waiting for job in plan.victims):
        assert victim.preemptible
        assert victim.owner != owner
        assert victim.owner in quotas or shares.of(victim.owner) > shares.of(owner)
    assert has_room(pool, plan.job, plan.victims)
    if pool.has_overdue_job():  # What is set aside for that only looks like room.
        return
    for spared in plan.victims:
        assert not has_room(pool, plan.job, set(plan.victims) - {spared})


def filled(machines, needs, quotas=(), **rules):
    pool = SimulatedPool(machines, quotas, **rules)
    jobs = []
    for need in needs:
        jobs.append(pool.submit("ada", need, preemptible=True))
        assert pool.start_all() == jobs[-1:]
        pool.pass_time(1)
    return pool, jobs


def test_one_large_job_is_stopped_rather_than_two_small_ones():
    half = ResourceRequest(gpus=1, gpu_memory=4)
    pool, jobs = filled([(8, 2)], [ONE_GPU, half, half])
    pool.submit("bob", ONE_GPU)
    assert pool.plan().victims == jobs[:1]


def test_whichever_gpus_are_freed_for_a_job_are_kept_for_it():
    pool = SimulatedPool([(8, 3)])
    jobs = [pool.submit("ada", ONE_GPU, preemptible) for preemptible in (False, True, True)]
    pool.start_all()
    large = pool.submit("bob", ResourceRequest(gpus=2))
    assert set(pool.order_preemption().victims) == set(jobs[1:])
    pool.end_preempted(jobs[2])
    assert pool.start_all() == []
    pool.end_preempted(jobs[1])
    assert pool.start_all() == [large]


def test_a_job_that_has_room_made_on_one_node_takes_none_that_is_made_on_another():
    pool = SimulatedPool([(8, 3), (8, 1)])
    jobs = [pool.submit("ada", ONE_GPU, preemptible) for preemptible in (False, True, True, True)]
    pool.start_all()
    large, small = pool.submit("bob", ResourceRequest(gpus=2)), pool.submit("cy", ONE_GPU)
    assert [plan.job for plan in iter(pool.order_preemption, None)] == [large, small]
    for victim, started in zip(jobs[1:], ([], [large], [small]), strict=True):
        pool.end_preempted(victim)
        assert pool.start_all() == started


@pytest.mark.parametrize(
    ("owner", "preemptible", "gpus"),
    [
        ("ada", ResourceRequest(cpus=4), 2),
        ("cy", ResourceRequest(cpus=4), 2),
        ("cy", ResourceRequest(gpus=3), 5),
    ],
)
def test_a_large_job_does_not_starve_beside_a_preemptible_one(owner, preemptible, gpus):
    pool, _ = filled([(8, gpus)], [preemptible])
    small = [pool.submit("bob", ONE_GPU) for _ in range(2)]
    pool.start_all()
    large = pool.submit(owner, ResourceRequest(gpus=gpus))
    for _ in range(20):
        small.append(pool.submit("bob", ONE_GPU))
        pool.finish(next(job for job in small if job in pool.running))
        pool.start_all()
        while plan := pool.order_preemption():
            for victim in plan.victims:
                pool.end_preempted(victim)
            pool.start_all()
        if large in pool.running:
            return
    pytest.fail("It starved.")


def test_the_newest_job_is_stopped_since_it_has_least_to_lose():
    pool, jobs = filled([(8, 2)], [ONE_GPU, ONE_GPU])
    pool.submit("bob", ONE_GPU)
    assert pool.plan().victims == jobs[1:]


def test_nothing_is_stopped_if_that_would_not_make_room():
    pool, _ = filled([(8, 2)], [ONE_GPU])
    pool.submit("ada", ONE_GPU)
    pool.start_all()
    pool.submit("bob", ResourceRequest(gpus=2))
    assert pool.plan() is None


def test_nothing_is_stopped_for_a_job_that_another_worker_is_about_to_take():
    pool, _ = filled([(1, 0), (1, 0)], [ResourceRequest()])
    pool.submit("bob")
    assert pool.plan() is None


def test_a_smaller_share_gets_what_is_set_aside_behind_a_preemptible_job():
    pool, _ = filled([(4, 0)], [ResourceRequest(cpus=3)])
    large = pool.submit("ada", ResourceRequest(cpus=4))
    pool.make_overdue(large)
    job = pool.submit("bob", ResourceRequest(cpus=1))
    assert pool.start_all() == []
    plan = pool.order_preemption()
    assert (plan.job, plan.victims) == (job, [])
    assert pool.start_all() == [job]


def test_jobs_are_stopped_for_a_large_backlog_only_until_the_shares_are_even():
    pool, _ = filled([(8, 4)], [ONE_GPU] * 4)
    for _ in range(10):
        pool.submit("bob", ONE_GPU)
    assert len(list(iter(pool.order_preemption, None))) == 2


def test_a_third_owners_job_costs_two_preemptible_sweeps_one_preemption():
    pool = SimulatedPool([(8, 4)])
    for owner in ["ada", "bob"] * 5:
        pool.submit(owner, ONE_GPU, preemptible=True)
    pool.start_all()
    job = pool.submit("cy", ONE_GPU)
    [victim] = pool.order_preemption().victims
    assert pool.plan() is None
    pool.end_preempted(victim)
    assert (pool.start_all(), pool.plan()) == ([job], None)


def test_two_preemptible_sweeps_swap_one_gpu_only_once():
    pool, [victim] = filled([(8, 1)], [ONE_GPU])
    for owner in ["ada", "bob"] * 3:
        pool.submit(owner, ONE_GPU, preemptible=True)
    assert pool.order_preemption().victims == [victim]
    pool.end_preempted(victim)
    assert (len(pool.start_all()), pool.plan()) == (1, None)


def test_nothing_is_stopped_for_a_job_whose_owner_saves_up_their_quota_for_a_larger_one():
    pool, _ = filled([(8, 4)], [ONE_GPU] * 3, {"bob": Quota(gpus=2)})
    pool.submit("bob", ONE_GPU)
    pool.start_all()
    large, _ = pool.submit("bob", ResourceRequest(gpus=2)), pool.submit("bob", ONE_GPU)
    assert pool.plan()
    pool.make_overdue(large)
    assert pool.plan() is None


def test_a_job_of_high_priority_is_not_held_back_by_its_owners_overdue_one():
    pool, _ = filled([(8, 4)], [ONE_GPU] * 3, {"bob": Quota(gpus=2)})
    pool.submit("bob", ONE_GPU)
    pool.start_all()
    pool.make_overdue(pool.submit("bob", ResourceRequest(gpus=2)))
    urgent = pool.submit("bob", ONE_GPU, rank=0)
    assert pool.plan().job == urgent


def test_a_job_of_high_priority_may_have_what_is_set_aside_for_its_owners_other_one():
    pool, _ = filled([(8, 2)], [ONE_GPU])
    pool.submit("cy", ONE_GPU)
    pool.start_all()
    pool.make_overdue(pool.submit("bob", ResourceRequest(gpus=2)))
    urgent = pool.submit("bob", ONE_GPU, rank=0)
    assert pool.plan().job == urgent


@pytest.mark.parametrize(
    "need", [ResourceRequest(cpus=2), ResourceRequest(cpus=2, gpus=1), ResourceRequest(cpus=1)]
)
def test_an_overdue_job_that_waits_for_a_firm_one_neither_blocks_nor_adds_a_preemption(need):
    pool, jobs = filled([(8, 2)], [need] * (4 // need.cpus - 1))
    pool.submit("ada", need)
    pool.start_all()
    pool.make_overdue(pool.submit("ada", need))
    pool.submit("bob", need)
    assert pool.plan().victims == jobs[-1:]


def test_nothing_stays_set_aside_for_a_job_whose_slot_preemptible_jobs_hold():
    pool, jobs = filled([(2, 2)], [ResourceRequest()] * 2)
    pool.make_overdue(pool.submit("ada", ResourceRequest(gpus=2)))
    pool.submit("bob", ONE_GPU)
    assert pool.plan().victims == jobs[1:]


def test_a_preemptible_job_stops_none_that_could_take_the_room_back():
    large, small = (ResourceRequest(gpus=1, gpu_memory=size) for size in (5, 2))
    pool, jobs = filled([(8, 2)], [large, small], {"ada": Quota(gpus=0.5)})
    pool.submit("bob", ONE_GPU)
    pool.start_all()
    pool.submit("bob", ONE_GPU, preemptible=True)
    assert pool.plan() is None
    pool.submit("bob", ONE_GPU)
    assert set(pool.plan().victims) == set(jobs)


def test_the_quota_is_kept_for_the_job_that_room_is_made_for():
    pool, victims = filled([(8, 3)], [ONE_GPU] * 2, {"bob": Quota(gpus=2)})
    firm = pool.submit("ada", ONE_GPU)
    pool.start_all()
    large, _ = pool.submit("bob", ResourceRequest(gpus=2)), pool.submit("bob", ONE_GPU)
    assert pool.order_preemption().job == large
    pool.finish(firm)
    assert pool.start_all() == []
    pool.end_preempted(victims[0])
    assert pool.start_all() == [large]


def test_of_two_overdue_jobs_one_gets_room():
    pool, _ = filled([(8, 2)], [ResourceRequest(gpus=2)])
    for owner in ("bob", "cy"):
        pool.make_overdue(pool.submit(owner, ResourceRequest(gpus=2)))
    assert pool.plan()


def test_a_job_beyond_its_quota_yields_even_to_a_larger_share():
    pool, jobs = filled([(4, 0)], [ResourceRequest()], {"ada": Quota(slots=0)})
    for _ in range(4):
        pool.submit("bob")
    pool.start_all()
    assert pool.plan().victims == jobs


@pytest.mark.parametrize("preemptible", [False, True])
def test_nothing_is_stopped_for_a_job_beyond_its_own_quota(preemptible):
    pool, _ = filled([(2, 0)], [ResourceRequest()] * 2, {"bob": Quota(slots=0)})
    pool.submit("bob", preemptible=preemptible)
    assert pool.plan() is None


def test_the_minimum_run_time_doubles_with_each_preemption():
    pool, [job] = filled([(1, 0)], [ResourceRequest()], min_run_time=60)
    for protected in (59, 120, 240):
        other = pool.submit("bob")
        pool.pass_time(protected - 1)
        assert pool.plan() is None
        pool.pass_time(1)
        assert pool.order_preemption().victims == [job]
        pool.end_preempted(job)
        assert pool.start_all() == [other]
        pool.finish(other)
        assert pool.start_all() == [job]
