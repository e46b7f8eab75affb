"""A worker with a real allocator, for which the test plays Celery and the jobs."""

from tasks_pkg.model import capabilities
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.settings import Settings
from tasks_pkg.store import keys
from tasks_pkg.store.workers.registry import Lease
from tests.support.store.played import WORKER
from workers.resources.allocator import FreeSlots, NodeAllocator
from workers.resources.sampler import NodeSampler


class PlayedWorker:
    def __init__(self, played, slots=1, queues=("default",), **settings):
        self.played, self.slots, self.queues = played, slots, tuple(queues)
        self.writers = {}
        settings = Settings(**{"cpus": 8, "gpus": {}, "lease": 600} | settings)
        self._sampler = NodeSampler(settings)
        self._allocator = NodeAllocator(settings, played.store, WORKER, self._sampler, self._free)
        self.beat()

    def beat(self):
        """List the worker, and return the jobs that it is told to stop."""
        sampler = self._sampler
        info = WorkerInfo(
            *(WORKER, WORKER, "host", 1, self.queues, self.slots, "3"),
            node=sampler.node,
            capacity=sampler.capacity,
            free=sampler.read(),
            supports=capabilities.of_node(()),
        )
        leases = [Lease(job, writer.token, True) for job, writer in self.writers.items()]
        orders = self.played.store.workers.heartbeat(info, 600, leases)
        return [job for job, writer in self.writers.items() if writer.token in orders.stop]

    def offer(self):
        self._allocator.offer_freed_slot()

    def hear_news(self):
        self._allocator.expect_demand()
        self.offer()

    def claim(self, ticket):
        writer = self.played.claim(ticket, self.queues)
        if writer:
            self.writers[writer.job] = writer
        return writer

    def fill(self):
        """Start jobs as an idle worker does, which gets a ticket before it hears any news."""
        before, has_offered = set(self.writers), False
        while len(self.writers) < self.slots:
            ticket = self.played.pop_ticket(*self.queues)
            if ticket and self.claim(ticket):
                has_offered = False
            elif ticket or not has_offered:
                self.hear_news()
                has_offered = True
            else:
                break
        return [job for job in self.writers if job not in before]

    def finish(self, job, cause="completed"):
        """End a job, offer its slot, and return the jobs that start then."""
        self.played.finish(self.writers.pop(job), cause)
        self.offer()
        return self.fill()

    def _free(self):
        """The allocator tracks no attempt here, so it counts each reservation as unclaimed."""
        reserved = self.played.redis.hkeys(keys.reservations(self._sampler.node))
        without = set(self.writers) - {job.decode() for job in reserved}
        return FreeSlots(self.queues, self.slots - len(without))
