"""The pool's state in Redis. No other package talks to Redis or names a key.

Each feature has a folder, with its Lua beside its Python. `lifecycle` is the state machine, and
`scripting` runs the Lua.
"""

from tasks_pkg.files.served.client import FileServer
from tasks_pkg.files.store import FileStore
from tasks_pkg.files.time_limits import TimeLimit
from tasks_pkg.settings import Settings
from tasks_pkg.store import keys, migrations
from tasks_pkg.store.attempts.writer import AttemptWriter
from tasks_pkg.store.avoidance.lacks import Avoidance
from tasks_pkg.store.backlog.backlog import Backlog
from tasks_pkg.store.batches.batches import Batches
from tasks_pkg.store.blobs.blobs import Blobs
from tasks_pkg.store.blobs.chunks import Chunks
from tasks_pkg.store.cache.entries import Entries
from tasks_pkg.store.connection.client import RedisClient, RetryPolicy
from tasks_pkg.store.connection.server import Server
from tasks_pkg.store.curves.curves import StoredCurves
from tasks_pkg.store.events.streams import Events
from tasks_pkg.store.file_server.directory import FileServerDirectory
from tasks_pkg.store.jobs.control import Jobs
from tasks_pkg.store.jobs.records import Records
from tasks_pkg.store.maintenance.steps import Maintenance
from tasks_pkg.store.outputs.reader import Outputs
from tasks_pkg.store.queues.queues import Queues
from tasks_pkg.store.resources.nodes import Nodes
from tasks_pkg.store.search.search import Search
from tasks_pkg.store.shards.sets import ShardSets
from tasks_pkg.store.sharing.owners import Owners
from tasks_pkg.store.space.space import Space
from tasks_pkg.store.workers.registry import WorkerRegistry


class Store:
    """Every feature's operations on one pool. It may be used from any thread."""

    def __init__(self, client: RedisClient) -> None:
        self.client = client
        self.jobs = Jobs(client)
        self.records = Records(client)
        self.search = Search(client)
        self.outputs = Outputs(client)
        self.curves = StoredCurves(client)
        self.entries = Entries(client)
        self.batches = Batches(client)
        self.queues = Queues(client)
        self.events = Events(client)
        self.shards = ShardSets(client)
        self.nodes = Nodes(client)
        self.owners = Owners(client)
        self.avoidance = Avoidance(client)
        self.workers = WorkerRegistry(client)
        self.maintenance = Maintenance(client)
        self.space = Space(client)
        self.backlog = Backlog(client)
        self.file_directory = FileServerDirectory(client)
        self.file_server = FileServer(self.file_directory)
        self.blobs = Blobs(client, self.file_server)
        self.file_chunks = Chunks(client, self.file_server, keys.file, "file")
        """Large results, and the files and logs of a pool that has no other file store."""

    @classmethod
    def of(cls, settings: Settings) -> "Store":
        signals = settings.outside_signals
        return cls(RedisClient(settings.address, outside_signals=signals, ssh=settings.ssh))

    def connect(self) -> Server:
        """Check that the pool can be used, and upgrade it if it has an older format."""
        server = self.client.check()
        migrations.upgrade(self.client)
        return server

    def with_retries(self, retry_policy: RetryPolicy) -> "Store":
        """Return this store with another rule for how long a call waits out an outage."""
        return Store(self.client.with_retries(retry_policy))

    def without_retries(self) -> "Store":
        """Return this store with calls that fail at once in an outage, for loops that repeat."""
        return Store(self.client.without_retries())

    def file_store(self, time_limit: TimeLimit | None = None) -> FileStore:
        """Return a reader of the files that jobs have stored, wherever they are."""
        return FileStore(self.file_chunks, self.file_server, time_limit)

    def attempt(self, job: str) -> AttemptWriter:
        """Return a writer for a new attempt of a job, which has yet to claim it."""
        return AttemptWriter(self.client, job)
