"""Random changes to jobs that depend on, duplicate and limit one another, on the real Lua.

The store's invariants hold after every step, and once every obstacle is lifted no job is left held.
Each run tries new seeds. `SEED=n` repeats the one that a failure names.
"""

import contextlib
import os
import random

import pytest

from tasks_pkg import NotFound, Status, WrongState
from tasks_pkg.model.shards import ShardPlan
from tasks_pkg.model.states import Priority
from tasks_pkg.service.reading.search import find_jobs
from tasks_pkg.store import keys, schema
from tasks_pkg.store.attempts.writer import Superseded
from tasks_pkg.store.scripting.bundle import bundle_of
from tasks_pkg.tables.filters import JobFilter

QUEUES = "ab"
OWNERS = ["ada", "bob"]
STEPS = 80
SHARDS = 3
OUTLIVE_JOBS = [
    keys.events(),
    keys.sequence(),
    keys.savings(),
    keys.ready_indexes(),
    keys.limited_groups(),
    keys.node_versions(),
    keys.standings(),
    keys.sharing_rules(),
    keys.orphaned_uploads(),  # It lasts until a pruning has looked for the uploads.
]


class World:
    def __init__(self, played, seed):
        self.played, self.store, self.random = played, played.store, random.Random(seed)
        self.jobs, self.batches, self.writers = [], [], []
        self.shards = self.store.shards.create(
            ShardPlan([("f", 0, SHARDS)], 1, 1, None, "training", None), 9, None
        )

    def chance(self, probability):
        return self.random.random() < probability

    def details(self):
        earlier = [("job", job) for job in self.jobs] + [("batch", b) for b in self.batches]
        return {
            "after": [pair for pair in [*earlier, ("shards", self.shards)] if self.chance(0.08)],
            "identity": str(self.random.randrange(3)) if self.chance(0.7) else None,
            "queue": self.random.choice(QUEUES),
            "cache": self.random.choice([True, True, "refresh"]),
            "version": "1",
            "always": self.chance(0.2),
            "retries": self.random.randrange(2),
            "cpus": self.random.choice([None, None, 1, 2]),
        }

    def submit(self):
        if self.chance(0.6):
            self.jobs.append(self.played.submit(self.random.choice(OWNERS), **self.details()))
        else:
            limit = self.random.choice([1, 2, None])
            batch, jobs = self.played.submit_batch(
                3, limit, self.details, self.random.choice(OWNERS)
            )
            self.batches.append(batch)
            self.jobs += jobs

    def steer(self):
        played = self.played
        actions = [played.resume, played.resume, played.reset, played.launch, played.launch]
        actions += [played.stop, lambda job: played.delete(job, force=True), self.move]
        self.random.choice(actions)(self.random.choice(self.jobs))

    def move(self, job):
        priority, queue = self.random.choice(list(Priority)), self.random.choice(QUEUES)
        self.store.jobs.move([job], priority, queue)

    def pause(self):
        target, name = self.store.queues, self.random.choice(QUEUES)
        if self.batches and self.chance(0.5):
            target, name = self.store.batches, self.random.choice(self.batches)
        (target.pause if self.chance(0.4) else target.unpause)(name)

    def reserve(self):
        if held := self.played.held_for_resources(*QUEUES):
            self.played.reserve(self.random.choice(sorted(held, key=self.jobs.index)))
        return held

    def forget_reservations(self):
        self.played.make_due(keys.unclaimed_reservations())
        self.store.maintenance.release_held()

    def claim(self):
        ticket = self.played.pop_ticket(*self.random.sample(QUEUES, 2))
        if ticket and (writer := self.played.claim(ticket, list(QUEUES))):
            self.check_start(self.store.records.get(writer.job))
            self.writers.append(writer)
        return ticket

    def check_start(self, record):
        state = record.state
        assert state.queue not in self.store.queues.paused()
        assert state.attempts[-1].holding or not record.spec.options.cpus
        if state.batch:
            batch = self.store.batches.state(state.batch)
            assert not batch.paused
            assert batch.counts["running"] + batch.counts["stopping"] <= (batch.max_parallel or 3)
        for dependency in () if record.spec.options.always else record.spec.after:
            if dependency.kind == "shards":
                assert self.store.shards.session(self.shards).progress().done == SHARDS
                continue
            jobs = self.store.batches.members(dependency.id) or [dependency.id]
            assert {self.played.state(job).status for job in jobs} == {"completed"}

    def take_shard(self):
        """An attempt takes a shard, and either completes it or holds it until it ends."""
        if self.writers:
            writer = self.random.choice(self.writers)
            session = self.store.shards.session(self.shards, writer.token, writer.job)
            hand_out = str(self.random.random())
            if session.exchange(None, hand_out, []).shard and self.chance(0.5):
                session.exchange({"id": hand_out, "outcome": "done"}, None, [])

    def finish(self, causes=("completed", "completed", "completed", "exception", "shutdown")):
        if self.writers:
            writer = self.writers.pop(self.random.randrange(len(self.writers)))
            with contextlib.suppress(Superseded):
                self.played.finish(writer, self.random.choice(causes))

    def take_random_step(self):
        rare = [self.submit, self.pause, self.forget_reservations, self.take_shard]
        rare.append(lambda: self.store.backlog.work_for(0))
        common = [self.steer, self.reserve, self.claim, self.claim, self.finish]
        with contextlib.suppress(NotFound, WrongState, Superseded):
            self.random.choice(rare + 2 * common)()

    def complete_shards(self):
        """Do every shard that is left, and wait as a consumer does for those that are still out."""
        client = self.store.shards.session(self.shards, "client/600")
        while client.progress().done < SHARDS:
            if client.exchange(None, "last", []).shard:
                client.exchange({"id": "last", "outcome": "done"}, None, [])
            else:
                assert self.store.backlog.size(), "A shard will never come back."
                self.store.backlog.work_for(0)
        self.store.shards.renew("client/600", leaving=True)

    def lift_every_obstacle(self):
        while self.writers:
            self.finish(["completed"])
        self.complete_shards()
        for queue in QUEUES:
            self.store.queues.unpause(queue)
        for batch in self.batches:
            self.store.batches.unpause(batch)
        for record in find_jobs(self.store, JobFilter((Status.CREATED,))):
            self.played.launch(record.state.id)
        self.played.end_backoffs()
        backlog = self.store.backlog
        while self.reserve() or self.claim() or self.writers or backlog.size():
            backlog.work_for(0)
            self.finish(["completed"])


def play(played, seed):
    played.redis.flushall()
    world = World(played, seed)
    world.submit()
    for _ in range(STEPS):
        world.take_random_step()
        played.check()
    world.lift_every_obstacle()

    states = [record.state for record in played.store.records.all()]
    assert [state for state in states if not state.status.final] == []
    for state in states:
        played.delete(state.id)
    played.store.shards.delete(world.shards)
    played.store.backlog.work_for(600)
    left = {name.decode() for name in played.redis.keys("jobyard:*")} - set(OUTLIVE_JOBS)
    assert {name for name in left if not name.startswith(keys.applied(""))} == set()


@pytest.fixture(params=[schema.BUDGET, 1], ids=["whole_budget", "budget_of_one"])
def _budget(request, monkeypatch):
    """With a budget of one job, nearly all that follows from a change goes through the backlog."""
    monkeypatch.setitem(schema.FOR_LUA, "BUDGET", request.param)
    bundle_of.cache_clear()
    yield
    bundle_of.cache_clear()


@pytest.mark.usefixtures("_budget")
def test_no_job_starts_when_it_should_not_and_none_is_held_for_ever(played, request):
    runs = 15 if request.node.get_closest_marker("real_server") else 1
    seeds = [int(os.environ["SEED"])] if "SEED" in os.environ else random.sample(range(10**9), runs)
    for seed in seeds:
        print(f"SEED={seed}")
        play(played, seed)


@pytest.mark.usefixtures("_budget")
def test_a_job_that_depends_on_shards_runs_when_an_ended_attempt_had_held_them_all(played):
    world = World(played, seed=0)
    played.submit()
    writer = played.start_next()
    session = played.store.shards.session(world.shards, writer.token, writer.job)
    for hand_out in range(SHARDS):
        assert session.exchange(None, str(hand_out), []).shard
    job = played.submit(queue=QUEUES[0], after=[("shards", world.shards)])
    played.finish(writer)

    world.lift_every_obstacle()

    assert played.state(job).status == "completed"
