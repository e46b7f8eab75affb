from hypothesis import given, settings
from hypothesis import strategies as st

from tasks_pkg.model.resources import (
    WHOLE,
    Capacity,
    Card,
    Grant,
    Holding,
    Need,
    Node,
    Reading,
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

CAPACITY = Capacity(4, 10, (Card("0", 8), Card("1", 8), Card("2", 4)))
needs = st.builds(
    Need,
    cpus=st.sampled_from([0, 0.5, 1, 4, 5]),
    memory=st.sampled_from([0, 1, 4, 10]),
    gpus=st.integers(0, 3),
    gpu_memory=st.sampled_from([0, 0, 2, 5]),
).filter(lambda need: need and (need.gpus or not need.gpu_memory))


class Simulation:
    def __init__(self, reading):
        self.reading, self.holdings, self.waiting, self.count = reading, [], [], 0

    def add(self, need):
        self.count += 1
        self.waiting.append(Candidate(str(self.count), need))

    def admit(self):
        while choice := choose(Node(CAPACITY, self.reading, tuple(self.holdings)), self.waiting):
            self.holdings.append(Holding(choice.job, "w", choice.grant))
            [need] = [each.need for each in self.waiting if each.job == choice.job]
            assert (choice.grant.cpus, choice.grant.memory) == (need.cpus, need.memory)
            assert list(choice.grant.cards.values()) == [need.gpu_memory] * need.gpus
            self.waiting = [
                each._replace(passes=each.passes + (each.job in choice.passed))
                for each in self.waiting
                if each.job != choice.job
            ]


@settings(derandomize=True, deadline=None)
@given(st.lists(needs | st.integers(0, 9), max_size=30), st.integers(0, 12), st.integers(0, 8))
def test_it_never_promises_more_than_there_is(events, free, free_on_card):
    node = Simulation(Reading(free, {"0": free_on_card}, ("0",) * (free_on_card < 8)))
    for event in events:
        if isinstance(event, Need):
            node.add(event)
        elif node.holdings:
            node.holdings.pop(event % len(node.holdings))
        node.admit()
        grants = [each.grant for each in node.holdings]
        assert sum(each.cpus for each in grants) <= 4
        assert sum(each.memory for each in grants) <= min(10, free)
        for index, size in (("0", free_on_card), ("1", 8), ("2", 4)):
            shares = [each.cards[index] for each in grants if index in each.cards]
            assert sum(shares) <= size
            assert WHOLE not in shares or (shares == [WHOLE] and index not in node.reading.busy)


@settings(derandomize=True, deadline=None)
@given(
    needs.filter(lambda need: could_ever_fit(need, CAPACITY)),
    st.lists(needs, min_size=1, max_size=4),
)
def test_an_endless_stream_starves_no_job_that_could_fit(large, stream):
    node = Simulation(Reading(10))
    for need in stream * 3:
        node.add(need)
    node.admit()
    before, node.waiting = len(node.holdings), []
    node.add(large)
    first = node.waiting[0].job
    # Each step ends the oldest job, so all that were let in before it are gone within this many.
    for step in range(before + MOST_PASSES + 30):
        node.add(stream[step % len(stream)])
        node.admit()
        if all(each.job != first for each in node.waiting):
            return
        node.holdings.pop(0)
    raise AssertionError("It starved.")


def test_nothing_is_kept_for_a_job_that_only_an_outsider_is_in_the_way_of():
    node = Node(CAPACITY, Reading(10, {"0": 0}, ("0",)))
    waiting = [Candidate("large", Need(gpus=3), 99), Candidate("small", Need(gpus=1))]
    assert choose(node, waiting) == ("small", Grant(cards={"1": WHOLE}), [])


def test_memory_that_is_promised_and_in_use_is_not_counted_twice():
    holding = Holding("a", "w", Grant(memory=6))
    waiting = [Candidate("b", Need(memory=4))]
    assert choose(Node(CAPACITY, Reading(4), (holding,), {"a": Usage(6)}), waiting)
    assert not choose(Node(CAPACITY, Reading(4), (holding,)), waiting)


def test_stages_that_wait_for_each_others_memory_are_a_deadlock_and_for_cpus_are_not():
    def node(wants):
        holdings = (
            Holding(job, "w", Grant(2, 5), waiting=at, wants=wants)
            for at, job in enumerate("ab", 1)
        )
        return Node(CAPACITY, Reading(10), tuple(holdings))

    assert deadlocked(node(Need(memory=2))) == "b"
    assert deadlocked(for_cpus := node(Need(cpus=2))) is None
    assert choose(for_cpus, stage_candidates(for_cpus)).job == "a"


def test_the_job_furthest_over_its_request_goes_and_only_when_the_node_is_short():
    holdings = tuple(
        Holding(job, "w", Grant(memory=size)) for job, size in {"big": 5, "over": 1}.items()
    )
    node = Node(
        CAPACITY, Reading(1), holdings, {"big": Usage(6), "over": Usage(3), "plain": Usage(1)}
    )
    assert (furthest_over(node, short=False), furthest_over(node, short=True)) == (None, "over")
    unasked = Node(CAPACITY, Reading(0), holdings, {"over": Usage(2), "plain": Usage(7)})
    assert furthest_over(unasked, short=True) is None
    overfull = Node(CAPACITY, Reading(0), holdings, {"over": Usage(2), "plain": Usage(9)})
    assert furthest_over(overfull, short=False) == "plain"


def test_when_all_wait_a_stage_that_fits_goes_first_and_nobody_is_killed():
    holdings = (
        Holding("a", "w", Grant(memory=1), waiting=1, wants=Need(memory=6)),
        Holding("b", "w", Grant(memory=4), waiting=2, wants=Need(memory=1)),
    )
    node = Node(CAPACITY, Reading(10), holdings)
    assert (deadlocked(node), choose(node, stage_candidates(node)).job) == (None, "b")


def test_a_jobs_own_leftovers_on_its_card_do_not_keep_its_next_stage_waiting():
    holding = Holding("a", "w", waiting=1, wants=Need(gpus=1, device="0"), pinned=("0",))
    node = Node(CAPACITY, Reading(10, {"0": 2}, ("0",)), (holding,))
    assert choose(node, stage_candidates(node)).grant.cards == {"0": WHOLE}


def test_grown_and_measured_requests_fit_somewhere_and_never_shrink():
    gb = 10**9

    def node(memory, *cards):
        capacity = Capacity(
            4, memory * gb, tuple(Card(str(at), size * gb) for at, size in enumerate(cards))
        )
        return Node(capacity, Reading((memory - 1) * gb))

    small, large, no_cards = nodes = [node(16, 8), node(64, 40), node(512)]

    def runs_on(need):
        return [each for each in nodes if choose(each, [Candidate("a", need)])]

    more = grown(Need(gpus=1, memory=40 * gb), Grant(memory=40 * gb), 0, nodes, on_gpu=False)
    assert (more.memory > 55 * gb, runs_on(more)) == (True, [large])
    share = Need(gpus=1, gpu_memory=20 * gb)
    assert runs_on(grown(share, Grant(cards={"0": 20 * gb}), 0, nodes, on_gpu=True)) == [large]
    auto = Need(gpus=1, auto=("memory", "gpu_memory"))
    for peaks in ((50 * gb, gb), (gb, 20 * gb)):
        fits = [
            bool(choose(each, [Candidate("a", measured(auto, each, *peaks))]))
            for each in (small, large, no_cards)
        ]
        assert fits == [False, True, False]
