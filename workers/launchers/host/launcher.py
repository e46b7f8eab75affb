"""Implements `Launcher` with fork servers on the host."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tasks_pkg.model.spec import Spec
from tasks_pkg.runtime import messages, processes, protocol
from tasks_pkg.runtime.messages import Kind, Message
from tasks_pkg.runtime.protocol import Exit, Launch
from tasks_pkg.settings import Settings
from workers.launchers.host import environment, packages
from workers.launchers.host.fork_server import ForkServer
from workers.launchers.host.fork_server_pool import ForkServerPool
from workers.launchers.host.launch_plan import plan_launch
from workers.launchers.host.preloads import Preloads
from workers.launchers.launcher import JobProcess, LaunchRequest


class HostLauncher:
    """Runs each job as a fork of a fork server, with a Python that the node already has."""

    def __init__(self, settings: Settings, slots: int, memory: int) -> None:
        self._inherited = environment.inherited_variables(settings)
        self._fork_servers = ForkServerPool(
            self._inherited, max_idle=2 * slots, max_idle_memory=memory // 10
        )
        self._preloads = Preloads(self._fork_servers)

    def interpreter(self, spec: Spec) -> str:
        return environment.interpreter_for(spec)

    def installed_packages(self, spec: Spec) -> bytes:
        return packages.installed(self.interpreter(spec))

    @contextlib.contextmanager
    def open(
        self, request: LaunchRequest, is_stopped: Callable[[], bool], note: Callable[[str], None]
    ) -> Iterator[JobProcess]:
        launch = plan_launch(request, self._inherited)
        with self._preloads.borrow(request, is_stopped, note) as fork_server:
            yield ForkedJob(fork_server, launch, request.workspace.folder)

    def learn(self, spec: Spec, imported: Sequence[str], changed_variable: str | None) -> None:
        self._preloads.learn(spec, imported, changed_variable)

    def problem(self) -> str | None:
        return self._fork_servers.problem()

    def trim(self) -> None:
        self._fork_servers.trim()

    def close(self) -> None:
        self._fork_servers.close()


class ForkedJob:
    """Implements `JobProcess` with a borrowed fork server."""

    def __init__(self, fork_server: ForkServer, launch: Launch, folder: Path) -> None:
        self._fork_server = fork_server
        self._folder = folder
        self.launch = launch
        self.preloaded_modules = fork_server.readiness.loaded if fork_server.readiness else ()
        self.has_preloaded_packages = fork_server.spec.has_packages

    def start(self, streams: Sequence[int]) -> None:
        messages.write_file(f"{self._folder}/{protocol.LAUNCH}", Message(Kind.LAUNCH, self.launch))
        self._fork_server.start_job(self._folder, streams)

    def terminate(self) -> None:
        self._fork_server.order(Kind.TERMINATE)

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
