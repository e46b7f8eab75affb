"""Drives a store as clients and workers would, with no processes."""

import json

from tasks_pkg import Cause
from tasks_pkg.cache.lookup import CacheLookup
from tasks_pkg.model.options import Options
from tasks_pkg.model.pool.owners import Amounts
from tasks_pkg.model.resources import Grant, Reservation
from tasks_pkg.model.spec import Command, Dependency, Origin, Spec
from tasks_pkg.scheduling.waiting import Waiting
from tasks_pkg.settings import Settings
from tasks_pkg.store import keys
from tasks_pkg.store.attempts.writer import Outcome
from tasks_pkg.store.cache.entries import NewEntry
from tasks_pkg.store.jobs.control import NewJob
from tasks_pkg.store.resources.nodes import Decision
from tests.support.store.invariants import check_store

WORKER, NODE = "worker", "node"


def broker_list(queue, step=3):
    """The list in which kombu keeps a queue's tasks of one priority, by default the normal one."""
    return f"{queue}\x06\x16{step}" if step else queue


def _raise_refusal(changes):
    [changed] = changes
    if changed.refusal:
        raise changed.refusal


class PlayedPool:
    def __init__(self, store, redis):
        self.store, self.redis = store, redis

    def check(self):
        check_store(self.redis)

    def state(self, job):
        return self.store.records.state(job)

    def decide(self, spec):
        return CacheLookup(self.store, Settings.load().home).decide(spec)

    def new_job(self, *, after=(), identity=None, batch=None, index=None, **options):
        """Describe a job. `after` has pairs of a kind and an id, and an `identity` caches it."""
        spec = Spec(
            Command("true"),
            Origin("/project", "python"),
            Options().updated({"cache": bool(identity)} | options),
            after=tuple(Dependency(*pair) for pair in after),
            identity={"params.x": identity} if identity else {},
        )
        return NewJob(spec, self.decide(spec), batch, index)

    def submit(self, owner="ada", **details):
        return self.store.jobs.submit([self.new_job(**details)], owner)[0]

    def submit_batch(self, size, max_parallel=None, details=dict, owner="ada"):
        """Return a new batch and its jobs. `details` gives the keywords of each job."""
        batch = self.store.batches.create("name", owner, max_parallel, None)
        new_jobs = [self.new_job(batch=batch, index=index, **details()) for index in range(size)]
        jobs = self.store.jobs.submit(new_jobs, owner)
        self.store.batches.publish(batch, "name")
        return batch, jobs

    def launch(self, job):
        decision = self.decide(self.store.records.get(job).spec)
        _raise_refusal(self.store.jobs.launch({job: decision}, None))

    def stop(self, job):
        _raise_refusal(self.store.jobs.stop([job], None))

    def resume(self, job):
        _raise_refusal(self.store.jobs.resume([job]))

    def reset(self, job):
        _raise_refusal(self.store.jobs.reset([job]))

    def delete(self, job, force=False):
        _raise_refusal(self.store.jobs.delete([job], force=force))

    def pop_ticket(self, *queues):
        """Take the next ticket as Celery would: from the worker's own queue, or else from these."""
        lists = [broker_list(queue, step) for step in (0, 3, 6) for queue in queues or ["default"]]
        for name in (keys.worker_queue(WORKER), *lists):
            if message := self.redis.rpop(name):
                return json.loads(message)["headers"]["id"]
        return None

    def claim(self, ticket, queues=("default",)):
        """Return the writer of a new attempt, or None if the claim is refused."""
        writer = self.store.attempt(ticket.partition(".")[0])
        claimed = writer.claim(
            ticket, WORKER, WORKER, 600, lambda record: self.decide(record.spec), queues=queues
        )
        return writer if claimed else None

    def start_next(self):
        writer = self.claim(self.pop_ticket())
        assert writer, "The next ticket was refused."
        return writer

    def finish(self, writer, cause="completed", usage=None):
        result = "1" if cause == "completed" else None
        states = [record.state for record in self.store.records.get_many([writer.job])]
        entry = NewEntry(states[0].key if states else None)
        writer.finish(Outcome(Cause(cause), "detail", result, digest="d", entry=entry), usage)

    def held_for_resources(self, *queues):
        waiting = self.store.nodes.demand(NODE, queues or ["default"]).waiting
        return [job.job for job in waiting if not job.has_ticket]

    def reserve(self, job, version=None):
        if version is None:
            version = self.store.nodes.demand(NODE, []).version
        grant = Grant(cpus=self.state(job).need.cpus)
        reservation, amounts = Reservation(job, WORKER, grant), Amounts(1, grant.cpus)
        waiting = Waiting(job, "default", 1, 0)
        self.store.nodes.reserve(NODE, waiting, reservation, amounts, Decision(version), 600)

    def make_due(self, index):
        """Let the time of every member of a sorted set pass."""
        for member in self.redis.zrange(index, 0, -1):
            self.redis.zadd(index, {member: 1})

    def end_backoffs(self):
        self.make_due(keys.wait_list("backoff"))
        self.store.maintenance.release_held()
