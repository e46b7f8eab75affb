"""The pool's state in Redis. No other package names a key."""

from tasks_pkg.settings import Settings
from tasks_pkg.store.attempts.writer import AttemptWriter
from tasks_pkg.store.batches.batches import Batches
from tasks_pkg.store.blobs.blobs import Blobs
from tasks_pkg.store.blobs.chunks import Chunks
from tasks_pkg.store.cache.entries import Entries
from tasks_pkg.store.connection.client import RedisClient, RetryPolicy
from tasks_pkg.store.jobs.control import Jobs
from tasks_pkg.store.jobs.records import Records
from tasks_pkg.store.maintenance.steps import Maintenance
from tasks_pkg.store.outputs.reader import Outputs
from tasks_pkg.store.resources.nodes import Nodes
from tasks_pkg.store.shards.sets import ShardSets
from tasks_pkg.store.workers.registry import WorkerRegistry


class Store:
    def __init__(self, client: RedisClient) -> None:
        self.client = client
        self.jobs = Jobs(client)
        self.records = Records(client)
        self.outputs = Outputs(client)
        self.entries = Entries(client)
        self.batches = Batches(client)
        self.shards = ShardSets(client)
        self.nodes = Nodes(client)
        self.workers = WorkerRegistry(client)
        self.maintenance = Maintenance(client)
        self.blobs = Blobs(client)
        self.file_chunks = Chunks(client, "file")
        """Large results, and the files and logs of a pool that has no other file store."""

    @classmethod
    def of(cls, settings: Settings) -> "Store":
        return cls(RedisClient(settings.address, outside_signals=settings.outside_signals))

    def with_retries(self, retry_policy: RetryPolicy) -> "Store":
        return Store(self.client.with_retries(retry_policy))

    def attempt(self, job: str) -> AttemptWriter:
        """A writer with a new token."""
        return AttemptWriter(self.client, job)
