"""Defines what every phase of an attempt is given."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from tasks_pkg.files.store import FileStore
from tasks_pkg.files.uploads import Uploads
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Spec
from tasks_pkg.runtime.wire.protocol import Launch
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.attempts.writer import AttemptWriter
from workers.attempt.clock import PhaseClock
from workers.health.health import Health
from workers.launchers.launcher import JobProcess, Launcher
from workers.resources.allocation import Allocation
from workers.stop_token import StopToken
from workers.workspace.disk_space import DiskSpace


@dataclass(frozen=True)
class Attempt:
    """Holds a claimed job, and what the worker has provided for running it."""

    record: Record
    writer: AttemptWriter
    store: Store
    """Its calls wait out an outage, until the attempt is superseded or the worker has to leave."""
    settings: Settings
    stop_token: StopToken
    allocation: Allocation
    launcher: Launcher
    open_tool: Callable[[Launch, Path, Callable[[], bool]], AbstractContextManager[JobProcess]]
    """Gets ready to run one of our own commands on the host, as `HostLauncher` does."""
    clock: PhaseClock
    health: Health
    disk: DiskSpace
    lend_slot: Callable[[Sequence[str]], AbstractContextManager[None]]
    """Lends the job's slot for as long as it waits for these jobs or batches."""
    attached: bool
    """Whether the job shares this process's terminal."""

    @property
    def spec(self) -> Spec:
        return self.record.spec

    @property
    def number(self) -> int:
        """The attempt's number. A job's first attempt has the number 1."""
        return len(self.record.state.attempts)

    @property
    def worker(self) -> str:
        return self.record.state.attempts[-1].worker

    @property
    def file_store(self) -> FileStore:
        return self.store.file_store(self.clock.limit_file_store)

    def uploads(self, kind: str, redis_limit: int) -> Uploads:
        """Return an uploader for one kind of data, which may put `redis_limit` bytes in Redis."""
        prefix = f"{self.writer.job}/{self.writer.token}/{kind}"
        store, time_limit = self.store, self.clock.limit_file_store
        return Uploads(
            store.file_chunks, store.file_server, self.settings, prefix, redis_limit, time_limit
        )
