from hypothesis import given, settings
from hypothesis import strategies as st

from tasks_pkg.model.resources import (
    WHOLE,
    Capacity,
    FreeSample,
    Gpu,
    Grant,
    Node,
    Reservation,
    ResourceRequest,
    Usage,
)
from tasks_pkg.scheduling.packing import (
    MOST_PASSES,
    Candidate,
    choose,
    could_ever_fit,
    deadlocked,
    furthest_over,
    grown,
    measured,
    stage_candidates,
)

CAPACITY = Capacity(4, 10, (Gpu("0", 8), Gpu("1", 8), Gpu("2", 4)))
needs = st.builds(
    ResourceRequest,
    cpus=st.sampled_from([0, 0.5, 1, 4, 5]),
    memory=st.sampled_from([0, 1, 4, 10]),
    gpus=st.integers(0, 3),
    gpu_memory=st.sampled_from([0, 0, 2, 5]),
).filter(lambda need: need and (need.gpus or not need.gpu_memory))


class Simulation:
    def __init__(self, sample):
        self.free, self.reservations, self.waiting, self.count = sample, [], [], 0

    def add(self, need):
        self.count += 1
        self.waiting.append(Candidate(str(self.count), need))

    def admit(self):
        while choice := choose(Node(CAPACITY, self.free, tuple(self.reservations)), self.waiting):
            self.reservations.append(Reservation(choice.job, "w", choice.grant))
            [need] = [each.need for each in self.waiting if each.job == choice.job]
            assert (choice.grant.cpus, choice.grant.memory) == (need.cpus, need.memory)
            assert list(choice.grant.gpus.values()) == [need.gpu_memory] * need.gpus
            self.waiting = [
                each._replace(passes=each.passes + (each.job in choice.passed))
                for each in self.waiting
                if each.job != choice.job
            ]


@settings(derandomize=True, deadline=None)
@given(st.lists(needs | st.integers(0, 9), max_size=30), st.integers(0, 12), st.integers(0, 8))
def test_it_never_promises_more_than_there_is(events, free, free_on_card):
    node = Simulation(FreeSample(free, {"0": free_on_card}, ("0",) * (free_on_card < 8)))
    for event in events:
        if isinstance(event, ResourceRequest):
            node.add(event)
        elif node.reservations:
            node.reservations.pop(event % len(node.reservations))
        node.admit()
        grants = [each.grant for each in node.reservations]
        assert sum(each.cpus for each in grants) <= 4
        assert sum(each.memory for each in grants) <= min(10, free)
        for index, size in (("0", free_on_card), ("1", 8), ("2", 4)):
            shares = [each.gpus[index] for each in grants if index in each.gpus]
            assert sum(shares) <= size
            assert WHOLE not in shares or (shares == [WHOLE] and index not in node.free.busy)


@settings(derandomize=True, deadline=None)
@given(
    needs.filter(lambda need: could_ever_fit(need, CAPACITY)),
    st.lists(needs, min_size=1, max_size=4),
)
def test_an_endless_stream_starves_no_job_that_could_fit(large, stream):
    node = Simulation(FreeSample(10))
    for need in stream * 3:
        node.add(need)
    node.admit()
    before, node.waiting = len(node.reservations), []
    node.add(large)
    first = node.waiting[0].job
    # Each step ends the oldest job, so all that were let in before it are gone within this many.
    for step in range(before + MOST_PASSES + 30):
        node.add(stream[step % len(stream)])
        node.admit()
        if all(each.job != first for each in node.waiting):
            return
        node.reservations.pop(0)
    raise AssertionError("It starved.")


def test_nothing_is_kept_for_a_job_that_only_an_outsider_is_in_the_way_of():
    node = Node(CAPACITY, FreeSample(10, {"0": 0}, ("0",)))
    waiting = [
        Candidate("large", ResourceRequest(gpus=3), 99),
        Candidate("small", ResourceRequest(gpus=1)),
    ]
    assert choose(node, waiting) == ("small", Grant(gpus={"1": WHOLE}), [])


def test_memory_that_is_promised_and_in_use_is_not_counted_twice():
    reservation = Reservation("a", "w", Grant(memory=6))
    waiting = [Candidate("b", ResourceRequest(memory=4))]
    assert choose(Node(CAPACITY, FreeSample(4), (reservation,), {"a": Usage(6)}), waiting)
    assert not choose(Node(CAPACITY, FreeSample(4), (reservation,)), waiting)


def test_stages_that_wait_for_each_others_memory_are_a_deadlock_and_for_cpus_are_not():
    def node(wants):
        reservations = (
            Reservation(job, "w", Grant(2, 5), waiting=at, wants=wants)
            for at, job in enumerate("ab", 1)
        )
        return Node(CAPACITY, FreeSample(10), tuple(reservations))

    assert deadlocked(node(ResourceRequest(memory=2))) == "b"
    assert deadlocked(for_cpus := node(ResourceRequest(cpus=2))) is None
    assert choose(for_cpus, stage_candidates(for_cpus)).job == "a"


def test_the_job_furthest_over_its_request_goes_and_only_when_the_node_is_short():
    reservations = tuple(
        Reservation(job, "w", Grant(memory=size)) for job, size in {"big": 5, "over": 1}.items()
    )
    node = Node(
        CAPACITY,
        FreeSample(1),
        reservations,
        {"big": Usage(6), "over": Usage(3), "plain": Usage(1)},
    )
    assert (furthest_over(node, short=False), furthest_over(node, short=True)) == (None, "over")
    unasked = Node(CAPACITY, FreeSample(0), reservations, {"over": Usage(2), "plain": Usage(7)})
    assert furthest_over(unasked, short=True) is None
    overfull = Node(CAPACITY, FreeSample(0), reservations, {"over": Usage(2), "plain": Usage(9)})
    assert furthest_over(overfull, short=False) == "plain"


def test_when_all_wait_a_stage_that_fits_goes_first_and_nobody_is_killed():
    reservations = (
        Reservation("a", "w", Grant(memory=1), waiting=1, wants=ResourceRequest(memory=6)),
        Reservation("b", "w", Grant(memory=4), waiting=2, wants=ResourceRequest(memory=1)),
    )
    node = Node(CAPACITY, FreeSample(10), reservations)
    assert (deadlocked(node), choose(node, stage_candidates(node)).job) == (None, "b")


def test_a_jobs_own_leftovers_on_its_card_do_not_keep_its_next_stage_waiting():
    reservation = Reservation(
        "a", "w", waiting=1, wants=ResourceRequest(gpus=1, device="0"), pinned=("0",)
    )
    node = Node(CAPACITY, FreeSample(10, {"0": 2}, ("0",)), (reservation,))
    assert choose(node, stage_candidates(node)).grant.gpus == {"0": WHOLE}


def test_grown_and_measured_requests_fit_somewhere_and_never_shrink():
    gb = 10**9

    def node(memory, *gpus):
        capacity = Capacity(
            4, memory * gb, tuple(Gpu(str(at), size * gb) for at, size in enumerate(gpus))
        )
        return Node(capacity, FreeSample((memory - 1) * gb))

    small, large, no_cards = nodes = [node(16, 8), node(64, 40), node(512)]

    def runs_on(need):
        return [each for each in nodes if choose(each, [Candidate("a", need)])]

    more = grown(
        ResourceRequest(gpus=1, memory=40 * gb), Grant(memory=40 * gb), 0, nodes, on_gpu=False
    )
    assert (more.memory > 55 * gb, runs_on(more)) == (True, [large])
    share = ResourceRequest(gpus=1, gpu_memory=20 * gb)
    assert runs_on(grown(share, Grant(gpus={"0": 20 * gb}), 0, nodes, on_gpu=True)) == [large]
    auto = ResourceRequest(gpus=1, auto=("memory", "gpu_memory"))
    for peaks in ((50 * gb, gb), (gb, 20 * gb)):
        fits = [
            bool(choose(each, [Candidate("a", measured(auto, each, *peaks))]))
            for each in (small, large, no_cards)
        ]
        assert fits == [False, True, False]
