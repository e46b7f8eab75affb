import pytest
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
from tasks_pkg.model.values.units import GB
from tasks_pkg.scheduling.packing import (
    MOST_PASSES,
    Candidate,
    choose,
    could_ever_fit,
    deadlock_victim,
    oom_victim,
    stage_candidates,
)
from tasks_pkg.scheduling.sizing import grow_request, resolve_auto

CAPACITY = Capacity(cpus=4, memory=10, gpus=(Gpu("0", 8), Gpu("1", 8), Gpu("2", 4)))
requests = st.builds(
    ResourceRequest,
    cpus=st.sampled_from([0, 0.5, 1, 4, 5]),
    memory=st.sampled_from([0, 1, 4, 10]),
    gpus=st.integers(0, 3),
    gpu_memory=st.sampled_from([0, 0, 2, 5]),
).filter(lambda need: need and (need.gpus or not need.gpu_memory))


class Simulation:
    """A node and its queue, which admit jobs as a worker would."""

    def __init__(self, free):
        self.free = free
        self.reservations = []
        self.waiting = []
        self._submitted = 0

    def submit(self, need):
        """Queue a job, and return its id."""
        self._submitted += 1
        job = str(self._submitted)
        self.waiting.append(Candidate(job, need))
        return job

    def admit(self):
        """Start jobs until no more fit, and check that each gets just what it requested."""
        while choice := choose(Node(CAPACITY, self.free, tuple(self.reservations)), self.waiting):
            [chosen] = [candidate for candidate in self.waiting if candidate.job == choice.job]
            need = chosen.need
            assert (choice.grant.cpus, choice.grant.memory) == (need.cpus, need.memory)
            assert list(choice.grant.gpus.values()) == [need.gpu_memory] * need.gpus
            self.reservations.append(Reservation(choice.job, "w", choice.grant))
            self.waiting.remove(chosen)
            self._count_passes(choice.passed)

    def _count_passes(self, passed):
        for position, candidate in enumerate(self.waiting):
            if candidate.job in passed:
                self.waiting[position] = candidate._replace(passes=candidate.passes + 1)


@settings(derandomize=True)
@given(st.lists(requests | st.integers(0, 9), max_size=30), st.integers(0, 12), st.integers(0, 8))
def test_no_more_is_reserved_than_the_node_has(events, free_memory, free_on_first_gpu):
    busy = ("0",) if free_on_first_gpu < 8 else ()
    node = Simulation(FreeSample(free_memory, {"0": free_on_first_gpu}, busy))
    # An event is a new job's request, or a number that picks a running job to end.
    for event in events:
        if isinstance(event, ResourceRequest):
            node.submit(event)
        elif node.reservations:
            node.reservations.pop(event % len(node.reservations))
        node.admit()
        grants = [reservation.grant for reservation in node.reservations]
        assert sum(grant.cpus for grant in grants) <= CAPACITY.cpus
        assert sum(grant.memory for grant in grants) <= min(CAPACITY.memory, free_memory)
        for index, size in (("0", free_on_first_gpu), ("1", 8), ("2", 4)):
            shares = [grant.gpus[index] for grant in grants if index in grant.gpus]
            assert sum(shares) <= size
            if WHOLE in shares:
                assert shares == [WHOLE]
                assert index not in busy


@settings(derandomize=True)
@given(
    requests.filter(lambda need: could_ever_fit(need, CAPACITY)),
    st.lists(requests, min_size=1, max_size=4),
)
def test_an_endless_stream_starves_no_job_that_could_fit(large, stream):
    node = Simulation(FreeSample(10))
    for need in stream * 3:
        node.submit(need)
    node.admit()
    node.waiting.clear()
    large_job = node.submit(large)
    # Each step ends the oldest job, so all that start before the large one end within this many.
    steps = len(node.reservations) + MOST_PASSES + 30
    for step in range(steps):
        node.submit(stream[step % len(stream)])
        node.admit()
        if all(candidate.job != large_job for candidate in node.waiting):
            return
        node.reservations.pop(0)
    raise AssertionError(f"The job that requested {large} never started.")


def test_nothing_is_set_aside_for_a_job_that_another_process_blocks():
    node = Node(CAPACITY, FreeSample(10, {"0": 0}, busy=("0",)))
    waiting = [
        Candidate("large", ResourceRequest(gpus=3), passes=99),
        Candidate("small", ResourceRequest(gpus=1)),
    ]
    assert choose(node, waiting) == ("small", Grant(gpus={"1": WHOLE}), [])


def test_memory_that_is_reserved_and_in_use_is_not_counted_twice():
    reservation = Reservation("a", "w", Grant(memory=6))
    waiting = [Candidate("b", ResourceRequest(memory=4))]
    assert choose(Node(CAPACITY, FreeSample(4), (reservation,), {"a": Usage(6)}), waiting)
    assert not choose(Node(CAPACITY, FreeSample(4), (reservation,)), waiting)


def full_node_whose_jobs_both_want(request):
    half = Grant(cpus=2, memory=5)
    reservations = (
        Reservation("a", "w", half, waiting=1, wants=request),
        Reservation("b", "w", half, waiting=2, wants=request),
    )
    return Node(CAPACITY, FreeSample(10), reservations)


def test_of_stages_that_wait_for_each_others_memory_the_last_is_stopped():
    assert deadlock_victim(full_node_whose_jobs_both_want(ResourceRequest(memory=2))) == "b"


def test_stages_that_wait_for_each_others_cpus_take_turns():
    node = full_node_whose_jobs_both_want(ResourceRequest(cpus=2))
    assert deadlock_victim(node) is None
    assert choose(node, stage_candidates(node)).job == "a"


def test_when_all_wait_a_stage_that_fits_goes_first_and_no_job_is_stopped():
    reservations = (
        Reservation("a", "w", Grant(memory=1), waiting=1, wants=ResourceRequest(memory=6)),
        Reservation("b", "w", Grant(memory=4), waiting=2, wants=ResourceRequest(memory=1)),
    )
    node = Node(CAPACITY, FreeSample(10), reservations)
    assert deadlock_victim(node) is None
    assert choose(node, stage_candidates(node)).job == "b"


def test_a_jobs_own_leftovers_on_its_gpu_do_not_keep_its_next_stage_waiting():
    reservation = Reservation(
        "a", "w", waiting=1, wants=ResourceRequest(gpus=1, device="0"), pinned=("0",)
    )
    node = Node(CAPACITY, FreeSample(10, {"0": 2}, busy=("0",)), (reservation,))
    assert choose(node, stage_candidates(node)).grant.gpus == {"0": WHOLE}


def node_whose_jobs_use(**memory):
    """Return a node on which the job "large" has reserved 5 bytes, and "small" has reserved 1."""
    reservations = (
        Reservation("large", "w", Grant(memory=5)),
        Reservation("small", "w", Grant(memory=1)),
    )
    usage = {job: Usage(size) for job, size in memory.items()}
    return Node(CAPACITY, FreeSample(0), reservations, usage)


def test_the_job_furthest_over_its_request_is_stopped_only_when_the_node_is_short():
    node = node_whose_jobs_use(large=6, small=3, unreserved=1)
    assert oom_victim(node, short=False) is None
    assert oom_victim(node, short=True) == "small"


def test_a_job_that_requested_no_memory_is_stopped_only_when_the_pool_exceeds_the_capacity():
    assert oom_victim(node_whose_jobs_use(small=2, unreserved=7), short=True) is None
    assert oom_victim(node_whose_jobs_use(small=2, unreserved=9), short=False) == "unreserved"


def idle_node(memory, gpus=()):
    return Node(Capacity(4, memory, gpus), FreeSample(memory - GB))


SMALL_NODE = idle_node(16 * GB, (Gpu("0", 8 * GB),))
LARGE_NODE = idle_node(64 * GB, (Gpu("0", 40 * GB),))
NODE_WITHOUT_GPUS = idle_node(512 * GB)
NODES = [SMALL_NODE, LARGE_NODE, NODE_WITHOUT_GPUS]


def starts_on(node, need):
    return choose(node, [Candidate("a", need)]) is not None


def test_memory_grows_only_as_far_as_a_suitable_node_can_give():
    need = ResourceRequest(gpus=1, memory=40 * GB)
    larger = grow_request(need, Grant(memory=40 * GB), 0, NODES, on_gpu=False)
    assert larger.memory > 55 * GB
    assert [node for node in NODES if starts_on(node, larger)] == [LARGE_NODE]


def test_a_share_that_grows_to_a_whole_gpu_does_not_go_to_a_smaller_gpu():
    need = ResourceRequest(gpus=1, gpu_memory=20 * GB)
    larger = grow_request(need, Grant(gpus={"0": 20 * GB}), 0, NODES, on_gpu=True)
    assert [node for node in NODES if starts_on(node, larger)] == [LARGE_NODE]


@pytest.mark.parametrize(("peak", "gpu_peak"), [(50 * GB, GB), (GB, 20 * GB)])
def test_an_auto_request_starts_only_on_a_node_that_can_hold_its_peaks(peak, gpu_peak):
    auto = ResourceRequest(gpus=1, auto=("memory", "gpu_memory"))
    able = [node for node in NODES if starts_on(node, resolve_auto(auto, node, peak, gpu_peak))]
    assert able == [LARGE_NODE]
