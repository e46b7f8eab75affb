import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from tasks_pkg.model.pool.owners import DAY, HALF_LIFE, Amounts, Order, Quota, Standing
from tasks_pkg.model.resources import WHOLE, Grant, Node, Reservation, ResourceRequest
from tasks_pkg.scheduling import packing, turns
from tasks_pkg.scheduling.shares import amounts_needed
from tasks_pkg.scheduling.waiting import Waiting, turn_of
from tests.support.fakes.simulated_pool import (
    GPU_SIZE,
    ONE_GPU,
    OWNERS,
    SimulatedPool,
    machines,
    needs,
    quotas,
    submissions,
)

histories = st.lists(submissions | st.integers(0, 10), max_size=40)
"""Each step submits a job, or ends one of those that run."""


def play(pool, history):
    """Yield after each step, before any job has started in answer to it."""
    for step in history:
        if isinstance(step, tuple):
            pool.submit(*step)
        elif pool.running:
            pool.pass_time(100)
            pool.finish(list(pool.running)[step % len(pool.running)])
        yield


def could_start(pool, worker):
    """Return the waiting jobs that a worker has room for, and that no quota forbids."""
    node, shares = worker.view([worker]), pool.shares()
    return [
        job
        for job in pool.waiting.values()
        if worker.free_slots
        and packing.fit(job.need, packing.headroom_of(node), node.capacity) is not None
        and not turn_of(job, node).is_forbidden(shares)
    ]


@settings(max_examples=200)
@given(machines, quotas, histories)
def test_no_node_and_no_quota_is_ever_overcommitted(machines, quotas, history):
    pool = SimulatedPool(machines, quotas)
    for _ in play(pool, history):
        pool.start_all()
        for worker in pool.workers():
            grants = [reservation.grant for reservation in worker.reservations]
            assert len(grants) <= worker.slots
            assert sum(grant.cpus for grant in grants) <= worker.capacity.cpus
            for gpu in worker.capacity.gpus:
                shares = [grant.gpus[gpu.index] for grant in grants if gpu.index in grant.gpus]
                assert sum(GPU_SIZE if share == WHOLE else share for share in shares) <= GPU_SIZE
        for owner, quota in quotas.items():
            firm = [
                job.amounts
                for job in pool.running.values()
                if job.waiting.owner == owner and not job.waiting.preemptible
            ]
            assert quota.slots is None or len(firm) <= quota.slots
            assert quota.gpus is None or sum(amounts.gpus for amounts in firm) <= quota.gpus


@settings(max_examples=200)
@given(machines, quotas, histories)
def test_nothing_idles_while_a_job_could_run_unless_it_is_set_aside(machines, quotas, history):
    pool = SimulatedPool(machines, quotas)
    for _ in play(pool, history):
        pool.start_all()
        for worker in pool.workers():
            idle = could_start(pool, worker)
            assert not [job for job in idle if not job.need or not pool.has_overdue_job()]


@settings(max_examples=200)
@given(machines, histories)
def test_the_next_start_is_of_the_owner_with_the_smallest_share_who_can_use_it(machines, history):
    pool = SimulatedPool(machines)
    for _ in play(pool, history):
        while not pool.has_overdue_job():
            for worker in pool.workers():
                if choice := pool.choice(worker):
                    ranks = [pool.shares().rank(job.owner) for job in could_start(pool, worker)]
                    assert pool.shares().rank(choice.turn.owner) == min(ranks)
            if not pool.start_one():
                break


@given(machines, histories)
def test_one_owner_and_the_order_fifo_both_go_by_priority_and_age(machines, history):
    of_one_owner = [("ada", *step[1:]) if isinstance(step, tuple) else step for step in history]
    alone, fifo = SimulatedPool(machines), SimulatedPool(machines, order=Order.FIFO)
    for _ in zip(play(alone, of_one_owner), play(fifo, history), strict=True):
        while True:
            for worker in alone.workers():
                if (choice := alone.choice(worker)) and not alone.has_overdue_job():
                    first = min(could_start(alone, worker), key=lambda job: (job.rank, job.place))
                    assert choice.turn.waiting == first
            started = alone.start_one()
            assert fifo.start_one() == started
            if not started:
                break


@settings(max_examples=100)
@given(
    large=st.sampled_from([ResourceRequest(gpus=2), ResourceRequest(cpus=4), ONE_GPU]),
    stream=st.lists(st.tuples(st.sampled_from(OWNERS), needs), min_size=1, max_size=5),
    quota=st.sampled_from([None, Quota(gpus=2)]),
    holds_a_slot=st.booleans(),
)
def test_a_large_job_starts_despite_an_endless_stream_of_others(large, stream, quota, holds_a_slot):
    """It may wait for those of its own size, for as long as their owners hold less than its own."""
    pool = SimulatedPool([(6, 2)], {"ada": quota})
    lasting = [pool.submit("ada")] if holds_a_slot else []
    if holds_a_slot or any(owner == "ada" for owner, _ in stream):
        stream = [(owner, need) for owner, need in stream if need != large or owner == "ada"]
    for owner, need in itertools.islice(itertools.cycle(stream), 8):
        pool.submit(owner, need)
    pool.start_all()
    job = pool.submit("ada", large)
    for _ in range(400):
        for owner, need in stream:
            if sum((job.owner, job.need) == (owner, need) for job in pool.waiting.values()) < 3:
                pool.submit(owner, need)
        if job in pool.start_all():
            return
        pool.pass_time(HALF_LIFE)
        pool.finish(next(other for other in pool.running if other not in lasting))
    pytest.fail("It starved.")


def test_a_large_job_starts_despite_a_stream_of_jobs_that_wait_for_others():
    pool = SimulatedPool([(8, 2)])
    for _ in range(2):
        pool.submit("ada", ONE_GPU)
    pool.start_all()
    large = pool.submit("ada", ResourceRequest(gpus=2))
    for _ in range(packing.MOST_PASSES + 2):
        for job in pool.running.values():
            job.reservation = structs.replace(job.reservation, lends_cpus=True)
        pool.submit("ada", ONE_GPU)
        pool.finish(next(iter(pool.running)))
        pool.start_all()
    assert large in pool.running


def test_large_jobs_of_an_owner_who_holds_most_never_crowd_out_anothers_small_ones():
    pool = SimulatedPool([(8, 4)])
    for _ in range(3):
        pool.submit("ada", ResourceRequest(gpus=2))
    small = [pool.submit("bob", ONE_GPU) for _ in range(30)]
    pool.start_all()
    for ended, expected in zip(small, small[2:], strict=False):
        pool.finish(ended)
        assert pool.start_all() == [expected]


def test_a_tie_goes_to_the_owner_who_has_used_least_lately():
    pool = SimulatedPool([(1, 0)])
    jobs = [pool.submit(owner) for owner in ("ada", "ada", "ada", "bob", "bob", "bob")]
    started = []
    for seconds in (50, 10, 10, 60, 10):
        started += pool.start_all()
        pool.pass_time(seconds)
        pool.finish(started[-1])
    assert started == [jobs[index] for index in (0, 3, 4, 5, 1)]


def test_a_high_priority_gains_nothing_over_another_owner():
    pool = SimulatedPool([(2, 0)])
    low = pool.submit("bob", rank=2)
    high, _ = pool.submit("ada", rank=0), pool.submit("ada", rank=0)
    assert pool.start_all() == [low, high]


def test_a_preemptible_job_beyond_its_quota_takes_only_what_nobody_else_wants():
    pool = SimulatedPool([(3, 0)], {"ada": Quota(slots=0)})
    beyond, _ = pool.submit("ada", preemptible=True), pool.submit("ada")
    others = [pool.submit("bob"), pool.submit("bob")]
    assert pool.start_all() == [*others, beyond]


def test_an_owners_preemptible_jobs_do_not_use_up_the_quota_for_the_others():
    pool = SimulatedPool([(4, 3)], {"ada": Quota(gpus=1)})
    jobs = [pool.submit("ada", ONE_GPU, preemptible) for preemptible in (True, False, False)]
    assert pool.start_all() == jobs[:2]


@pytest.mark.parametrize(("gpus", "first"), [(1, "queued"), (2, "stage")])
def test_a_stage_waits_for_a_smaller_share_unless_it_is_larger(gpus, first):
    pool = SimulatedPool([(4, 2)])
    [worker] = pool.workers()
    stage = Reservation("stage", "0", waiting=1, wants=ResourceRequest(gpus=gpus), owner="ada")
    node = Node(worker.capacity, worker.free, (stage, Reservation("other", "0", Grant(cpus=1))))
    shares = pool.shares().with_more("ada", Amounts(slots=2), preemptible=False)
    queued = Waiting("queued", "default", 1, 1, "bob", need=ONE_GPU)
    choice = turns.decide(
        turns.Offer(worker.id, worker.node, node, free_slots=1), [queued], shares
    ).choice
    assert choice.turn.candidate.job == first


@given(st.lists(submissions, max_size=6), st.integers(0, packing.MOST_PASSES))
def test_a_stage_that_fits_goes_on_whoever_waits_for_its_slot(jobs, passes):
    pool = SimulatedPool([(1, 1)])
    for job in jobs:
        pool.submit(*job)
    [worker] = pool.workers()
    stage = Reservation("stage", "0", waiting=1, wants=ONE_GPU, owner="ada")
    shares = pool.shares().with_more("ada", Amounts(slots=1), preemptible=False)
    waiting = [job._replace(passes=passes) for job in pool.waiting.values()]
    node = Node(worker.capacity, worker.free, (stage,))
    choice = turns.decide(
        turns.Offer(worker.id, worker.node, node, free_slots=0), waiting, shares
    ).choice
    assert choice.turn.candidate.job == "stage"


def test_what_is_set_aside_for_a_job_never_holds_up_a_stage_whose_job_is_in_its_way():
    pool = SimulatedPool([(4, 1)])
    [worker] = pool.workers()
    stage = Reservation("stage", "0", Grant(memory=8), waiting=1, wants=ONE_GPU, owner="ada")
    shares = pool.shares().with_more("ada", Amounts(slots=1), preemptible=False)
    need = ResourceRequest(memory=8, gpus=1)
    overdue = Waiting("overdue", "default", 1, 1, "bob", need=need, passes=packing.MOST_PASSES)
    node = Node(worker.capacity, worker.free, (stage,))
    choice = turns.decide(
        turns.Offer(worker.id, worker.node, node, free_slots=1), [overdue], shares
    ).choice
    assert choice.turn.candidate.job == "stage"


def test_a_share_of_a_gpu_counts_as_a_fraction_of_one():
    [worker] = SimulatedPool([(1, 2)]).workers()
    assert amounts_needed(ResourceRequest(gpus=2, gpu_memory=2), worker.capacity).gpus == 0.5
    assert Amounts.of(Grant(gpus={"0": 2, "1": WHOLE}), worker.capacity).gpus == 1.25


def test_the_last_week_has_today_and_six_days_with_what_is_still_held():
    days = {93: Amounts(slots=1), 94: Amounts(slots=10), 100: Amounts(slots=100)}
    standing = Standing(held=Amounts(slots=2), since=100 * DAY + 5, days=days)
    assert standing.last_week(100 * DAY + 505).slots == 1110
    assert standing.last_week(200 * DAY).slots == 2 * 6 * DAY


def waiting(job, place, queue="a", rank=1, is_plain=False):
    return Waiting(job, queue, rank, place, is_plain=is_plain)


def order(jobs, queues="ab", *, ranked=True):
    return [job.job for job in turns.in_queue_order(jobs, queues, queues_are_ranked=ranked)]


def test_an_owners_jobs_go_by_priority_then_queue_then_age():
    jobs = [waiting("b", 1, "b"), waiting("new", 3), waiting("old", 2), waiting("high", 4, "b", 0)]
    assert order(jobs) == ["high", "old", "new", "b"]


def test_queues_that_take_turns_have_no_rank_for_jobs_with_requests():
    assert order([waiting("a", 2), waiting("b", 1, "b")], ranked=False) == ["b", "a"]


@pytest.mark.parametrize("queues", ["ab", "ba"])
def test_a_plain_job_comes_from_the_queue_whose_turn_it_is(queues):
    jobs = [waiting("a", 1, "a", is_plain=True), waiting("b", 2, "b", is_plain=True)]
    assert order(jobs, queues, ranked=False) == [queues[0]]
