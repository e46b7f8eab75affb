"""Random steering of jobs that depend on, twin and limit one another, on the real Lua.

The store's invariants hold after every step, and once every obstacle is lifted no job is left held.
"""

import contextlib
import json
import random

import pytest

from tasks_pkg import Cause, NotFound, WrongState
from tasks_pkg.cache.lookup import CacheLookup
from tasks_pkg.model.options import Options
from tasks_pkg.model.spec import Command, Dependency, Origin, Spec
from tasks_pkg.store.attempts.writer import Outcome, Superseded
from tasks_pkg.store.cache.entries import NewEntry
from tasks_pkg.store.jobs.control import NewJob


class World:
    def __init__(self, cluster, seed):
        self.cluster, self.store, self.choose = cluster, cluster.store, random.Random(seed)
        self.jobs, self.batches, self.open = [], {}, []

    def new_job(self, batch=None, index=None):
        choose = self.choose
        earlier = [("job", job) for job in self.jobs] + [("batch", each) for each in self.batches]
        after = [Dependency(*each) for each in earlier if choose.random() < 0.08]
        options = Options().updated(
            {
                "queue": choose.choice("ab"),
                "cache": choose.choice([True, True, "refresh"]),
                "version": "1",
                "always": choose.random() < 0.2,
                "retries": choose.randrange(2),
            }
        )
        identity = {"params.x": str(choose.randrange(3))} if choose.random() < 0.7 else {}
        spec = Spec(
            Command("true"), Origin("/p", "python"), options, after=tuple(after), identity=identity
        )
        return NewJob(spec, CacheLookup(self.store).decide(spec, None), batch, index)

    def submit(self):
        if self.choose.random() < 0.6:
            self.jobs += self.store.jobs.submit([self.new_job()], "me")
            return
        limit = self.choose.choice([1, 2, None])
        batch = self.store.batches.create("name", limit, None)
        self.jobs += self.store.jobs.submit([self.new_job(batch, at) for at in range(3)], "me")
        self.store.batches.publish(batch, "name")
        self.batches[batch] = limit

    def steer(self):
        job = self.cluster.pool.get_job(self.choose.choice(self.jobs))
        verbs = [job.stop, job.resume, job.resume, job.reset, job.launch, job.launch]
        self.choose.choice([*verbs, lambda: job.delete(force=True)])()

    def pause(self):
        on, batches = self.choose.random() < 0.4, self.store.batches
        if self.batches and self.choose.random() < 0.5:
            (batches.pause if on else batches.unpause)(self.choose.choice(list(self.batches)))
        else:
            (self.store.queues.pause if on else self.store.queues.unpause)(self.choose.choice("ab"))

    def claim(self):
        lists = [f"{queue}\x06\x163" for queue in self.choose.sample("ab", 2)]
        message = next(filter(None, map(self.cluster.redis.rpop, lists)), None)
        if message:
            ticket = json.loads(message)["headers"]["id"]
            writer, decide = self.store.attempt(ticket[:12]), CacheLookup(self.store).decide
            if record := writer.claim(ticket, "w", "w", 600, lambda it: decide(it.spec, None)):
                self.check_start(record)
                self.open.append((writer, record))
        return message

    def check_start(self, record):
        state = record.state
        assert state.queue not in self.store.queues.paused()
        if state.batch:
            batch = self.store.batches.state(state.batch)
            assert not batch.paused
            assert batch.counts["running"] + batch.counts["stopping"] <= (batch.max_parallel or 3)
        for each in () if record.spec.options.always else record.spec.after:
            ids = [each.id] if each.kind == "job" else self.store.batches.members(each.id)
            assert {self.store.records.state(job).status for job in ids} == {"completed"}

    def finish(self, causes=("completed",) * 3 + ("exception", "shutdown")):
        if self.open:
            writer, record = self.open.pop(self.choose.randrange(len(self.open)))
            cause = Cause(self.choose.choice(causes))
            result = "1" if cause is Cause.COMPLETED else None
            with contextlib.suppress(Superseded):
                writer.finish(
                    Outcome(cause, "", result, digest="d", entry=NewEntry(record.state.key))
                )

    def settle(self):
        for queue in "ab":
            self.store.queues.unpause(queue)
        for batch in self.batches:
            self.store.batches.unpause(batch)
        for job in self.cluster.pool.list_jobs(status="created"):
            job.launch()
        for job in self.cluster.redis.zrange("jobyard:held:backoff", 0, -1):
            self.cluster.redis.zadd("jobyard:held:backoff", {job: 0})
        self.store.maintenance.release_held()
        while self.claim() or self.open:
            self.finish(["completed"])


@pytest.mark.parametrize("first_seed", [0, 100])
def test_no_job_starts_when_it_should_not_and_none_is_held_for_ever(cluster, first_seed):
    for seed in range(first_seed, first_seed + 30):
        cluster.redis.flushall()
        world = World(cluster, seed)
        world.submit()
        steps = [world.submit, world.pause] + [
            world.steer,
            world.claim,
            world.claim,
            world.finish,
        ] * 2
        for _ in range(80):
            with contextlib.suppress(NotFound, WrongState):
                world.choose.choice(steps)()
            cluster.check()
        world.settle()
        assert [job.why() for job in cluster.pool.list_jobs() if not job.status.final] == [], seed
        for job in cluster.pool.list_jobs():
            job.delete()
        kinds = {key.split(b":")[1].decode() for key in cluster.redis.keys("jobyard:*")}
        assert kinds <= {
            "done",
            "events",
            "sequence",
            "savings",
            "lines",
            "gates",
            "litter",  # It outlives its job, until a pruning has looked for the uploads.
            "worker",
            "workers",
        }, seed
