"""Implements `Launcher` with fork servers on the host."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tasks_pkg.cache.packages import Prospect
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Spec
from tasks_pkg.runtime.process_tree import processes
from tasks_pkg.runtime.wire import messages, protocol
from tasks_pkg.runtime.wire.messages import Kind, Message
from tasks_pkg.runtime.wire.protocol import Exit, Launch
from tasks_pkg.settings import Settings
from tasks_pkg.store.blobs.blobs import Blobs
from workers.environments.builder import Builder
from workers.environments.folders import BuiltFolders
from workers.launchers.host import variables
from workers.launchers.host.fork_server import FOR_COMMANDS, ForkServer
from workers.launchers.host.fork_server_pool import ForkServerPool
from workers.launchers.host.interpreters import Interpreters
from workers.launchers.host.launch_plan import plan_launch
from workers.launchers.host.preloads import Preloads
from workers.launchers.launcher import JobProcess, LaunchRequest, Preloaded, Provided

_IDLE_SERVERS_PER_SLOT = 3
"""One is for commands, one for functions, and one has packages preloaded."""


class HostLauncher:
    """Runs each job under a fork server, with a Python of the node's or a built one."""

    def __init__(self, settings: Settings, folders: BuiltFolders, slots: int, memory: int) -> None:
        self.inherited = variables.inherited_variables(settings)
        self._interpreters = Interpreters(settings, folders)
        self._fork_servers = ForkServerPool(
            self.inherited, max_idle=_IDLE_SERVERS_PER_SLOT * slots, max_idle_memory=memory // 10
        )
        self._preloads = Preloads(self._fork_servers, settings.home)

    def foresee(self, record: Record, blobs: Blobs) -> Prospect:
        return Prospect(self._interpreters.foresee(record, blobs))

    def provide(
        self, record: Record, blobs: Blobs, builder: Builder
    ) -> contextlib.AbstractContextManager[Provided]:
        return self._interpreters.provide(record, blobs, builder)

    @contextlib.contextmanager
    def open(
        self, request: LaunchRequest, is_stopped: Callable[[], bool], note: Callable[[str], None]
    ) -> Iterator[JobProcess]:
        launch = plan_launch(request, self.inherited)
        with self._preloads.borrow(request, launch, is_stopped, note) as (fork_server, preloaded):
            yield ForkedJob(fork_server, launch, request.workspace.folder, preloaded)

    @contextlib.contextmanager
    def open_tool(
        self,
        launch: Launch,
        folder: Path,
        is_stopped: Callable[[], bool],
        inner: Launch | None = None,
    ) -> Iterator[JobProcess]:
        """Get ready to start one of our own commands, which is given `folder` for its launch.

        If it runs a container, `inner` is the launch of the job in there.
        """
        with self._fork_servers.borrow(FOR_COMMANDS, is_stopped) as fork_server:
            yield ForkedJob(fork_server, launch, folder, Preloaded(), inner)

    def learn(self, spec: Spec, imported: Sequence[str], changed_variable: str | None) -> None:
        self._preloads.learn(spec, imported, changed_variable)

    def problem(self) -> str | None:
        """Return why it can start no job at all, as a phrase, or None if it can."""
        return self._fork_servers.problem()

    def trim(self) -> None:
        self._fork_servers.trim()

    def close(self) -> None:
        """Release everything. No job is running."""
        self._fork_servers.close()


class ForkedJob:
    """Implements `JobProcess` with a borrowed fork server."""

    def __init__(
        self,
        fork_server: ForkServer,
        launch: Launch,
        folder: Path,
        preloaded: Preloaded,
        inner: Launch | None = None,
    ) -> None:
        self._fork_server = fork_server
        self._folder = folder
        self._forked = launch
        self._has_container = inner is not None
        self.launch = inner or launch
        self.preloaded = preloaded

    def start(self, streams: Sequence[int]) -> None:
        messages.write_file(f"{self._folder}/{protocol.LAUNCH}", Message(Kind.LAUNCH, self._forked))
        self._fork_server.start_job(self._folder, streams)

    def terminate(self) -> None:
        self._fork_server.order(Kind.TERMINATE_CONTAINED if self._has_container else Kind.TERMINATE)

    def terminate_helpers(self) -> None:
        self._fork_server.order(Kind.TERMINATE_HELPERS)

    def kill(self) -> None:
        self._fork_server.order(Kind.KILL)

    def fileno(self) -> int:
        return self._fork_server.fileno()

    def wait(self) -> Exit | None:
        return self._fork_server.wait_for_job()

    def pids(self, children: dict[int, list[int]]) -> list[int]:
        return processes.descendants(self._fork_server.pid, children)
