"""The pool's state in Redis. No other package names a key."""

from tasks_pkg.settings import Settings
from tasks_pkg.store.attempts.writer import AttemptWriter
from tasks_pkg.store.batches.batches import Batches
from tasks_pkg.store.blobs.blobs import Blobs
from tasks_pkg.store.blobs.chunks import Chunks
from tasks_pkg.store.cache.entries import Entries
from tasks_pkg.store.connection.client import Link, Patience
from tasks_pkg.store.jobs.control import Jobs
from tasks_pkg.store.jobs.records import Records
from tasks_pkg.store.maintenance.steps import Rounds
from tasks_pkg.store.outputs.reader import Outputs
from tasks_pkg.store.resources.nodes import Nodes
from tasks_pkg.store.shards.sets import ShardSets
from tasks_pkg.store.workers.registry import Roster


class Store:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.jobs = Jobs(link)
        self.records = Records(link)
        self.outputs = Outputs(link)
        self.entries = Entries(link)
        self.batches = Batches(link)
        self.shards = ShardSets(link)
        self.nodes = Nodes(link)
        self.roster = Roster(link)
        self.rounds = Rounds(link)
        self.blobs = Blobs(link)
        self.file_chunks = Chunks(link, "file")
        """Large results, and the files and logs of a pool that has no other file store."""

    @classmethod
    def of(cls, settings: Settings) -> "Store":
        return cls(Link(settings.address, outside_signals=settings.outside_signals))

    def with_patience(self, patience: Patience) -> "Store":
        return Store(self.link.with_patience(patience))

    def attempt(self, job: str) -> AttemptWriter:
        """A writer with a new token."""
        return AttemptWriter(self.link, job)
