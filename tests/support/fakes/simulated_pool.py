"""Runs the pure policy for turns and preemption on imagined workers, with no store."""

from dataclasses import dataclass

from hypothesis import strategies as st

from tasks_pkg.model.pool.owners import Amounts, Quota, SharingRules, Standing
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.resources import Capacity, FreeSample, Gpu, Reservation, ResourceRequest
from tasks_pkg.scheduling import packing, turns
from tasks_pkg.scheduling.preemption import planning
from tasks_pkg.scheduling.preemption.forecast import Running
from tasks_pkg.scheduling.shares import Shares, size_of_pool
from tasks_pkg.scheduling.waiting import Waiting

QUEUE = "default"
OWNERS = ["ada", "bob", "cy"]
GPU_SIZE = 8
PLAIN = ResourceRequest()
ONE_GPU = ResourceRequest(gpus=1)

needs = st.sampled_from(
    [
        *(PLAIN, PLAIN, ONE_GPU, ONE_GPU),
        *(ResourceRequest(cpus=1), ResourceRequest(cpus=3), ResourceRequest(gpus=2)),
        *(ResourceRequest(gpus=1, gpu_memory=size) for size in (2, 5)),
    ]
)
submissions = st.tuples(st.sampled_from(OWNERS), needs, st.booleans(), st.integers(0, 2))
machines = st.lists(st.tuples(st.integers(1, 4), st.integers(0, 3)), min_size=1, max_size=2)
quotas = st.dictionaries(
    st.sampled_from(OWNERS),
    st.builds(Quota, st.none() | st.integers(0, 3), st.none() | st.sampled_from([0, 0.5, 1, 2])),
    max_size=2,
)


@dataclass
class Started:
    waiting: Waiting
    reservation: Reservation
    amounts: Amounts
    time: float
    is_stopping: bool = False


class SimulatedPool:
    def __init__(self, machines, quotas=(), **rules):
        """`machines` has the numbers of slots and of GPUs of each. Each also has four CPUs."""
        self.slots = {str(number): slots for number, (slots, _) in enumerate(machines)}
        self.capacities = {
            str(number): Capacity(4, 10, tuple(Gpu(str(index), GPU_SIZE) for index in range(gpus)))
            for number, (_, gpus) in enumerate(machines)
        }
        self.quotas, self.rules = dict(quotas), SharingRules(**{"min_run_time": 0} | rules)
        self.waiting, self.running, self.now = {}, {}, 0
        self.recent, self.preemptions, self.kept = {}, {}, {}
        self._last_place = 0

    def submit(self, owner, need=PLAIN, preemptible=False, rank=1):
        place = self._last_place = self._last_place + 1
        is_plain = not (need or preemptible)
        self.waiting[str(place)] = Waiting(
            str(place), QUEUE, rank, place, owner, False, is_plain, need, preemptible=preemptible
        )
        return str(place)

    def workers(self):
        found, reservations = [], [job.reservation for job in self.running.values()]
        for name, capacity in self.capacities.items():
            held = [reservation for reservation in reservations if reservation.worker == name]
            found.append(
                WorkerInfo(
                    *(name, name, name, 1, (QUEUE,), self.slots[name], "3"),
                    jobs=tuple(reservation.job for reservation in held),
                    node=name,
                    capacity=capacity,
                    free=FreeSample(100),
                    reservations=tuple(held),
                )
            )
        return found

    def shares(self):
        standings = {
            owner: Standing(
                quota=self.quotas.get(owner),
                recent=self.recent.get(owner, Amounts()),
                since=self.now,
            )
            for owner in OWNERS
        }
        shares = Shares(standings, self.rules, self.now).in_pool_of(size_of_pool(self.workers()))
        for job in self.running.values():
            owner, preemptible = job.waiting.owner, job.waiting.preemptible
            shares = shares.with_more(owner, job.amounts, preemptible=preemptible)
        return shares

    def choice(self, worker):
        waiting = turns.in_queue_order([*self.waiting.values()], [QUEUE], queues_are_ranked=True)
        node, kept = worker.view([worker]), [*self.kept.values()]
        offer = turns.Offer(worker.id, worker.node, node, worker.free_slots, kept)
        return turns.decide(offer, waiting, self.shares()).choice

    def start_one(self):
        for worker in self.workers():
            if choice := self.choice(worker):
                job = self.waiting.pop(choice.turn.candidate.job)
                self.kept.pop(job.job, None)
                reservation = Reservation(job.job, worker.id, choice.grant)
                amounts = Amounts.of(choice.grant, worker.capacity)
                self.running[job.job] = Started(job, reservation, amounts, self.now)
                for passed in map(self.waiting.get, choice.passed):
                    self.waiting[passed.job] = passed._replace(passes=passed.passes + 1)
                return job.job
        return None

    def start_all(self):
        return list(iter(self.start_one, None))

    def pass_time(self, seconds):
        shares, self.now = self.shares(), self.now + seconds
        self.recent = {owner: shares.standing(owner).recent_use(self.now) for owner in OWNERS}

    def make_overdue(self, job):
        self.waiting[job] = self.waiting[job]._replace(passes=packing.MOST_PASSES)

    def has_overdue_job(self):
        return any(job.passes >= packing.MOST_PASSES for job in self.waiting.values())

    def finish(self, job):
        del self.running[job]

    def plan(self):
        workers = {worker.id: worker for worker in self.workers()}
        running = [
            Running(
                *(job, started.waiting.owner, workers[started.reservation.worker], started.time),
                self.preemptions.get(job, 0),
                started.is_stopping,
            )
            for job, started in self.running.items()
            if started.waiting.preemptible
        ]
        return planning.plan(
            [*workers.values()],
            running,
            [*self.waiting.values()],
            self.shares(),
            [*self.kept.values()],
        )

    def order_preemption(self):
        if plan := self.plan():
            self.kept[plan.job] = plan.room
            self.waiting[plan.job] = self.waiting[plan.job]._replace(is_plain=False)
            for victim in plan.victims:
                self.running[victim].is_stopping = True
        return plan

    def end_preempted(self, job):
        waiting = self.running.pop(job).waiting
        self.waiting[job] = waiting._replace(was_preempted=True, passes=0)
        self.preemptions[job] = self.preemptions.get(job, 0) + 1
