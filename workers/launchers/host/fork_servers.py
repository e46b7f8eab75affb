"""The worker's side of its fork servers. It is also their backstop, should one be killed."""

import contextlib
import json
import os
import resource
import select
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import tasks_pkg.runtime
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.text import one_line
from tasks_pkg.runtime import processes, protocol
from tasks_pkg.runtime.protocol import Readiness
from tasks_pkg.settings import Settings
from workers.resources.host import memory_of

_BOOT = Path(tasks_pkg.runtime.__file__).with_name("boot.py")
_START_TIMEOUT = 120
_DYING_TIME = 5
_LONGEST_IDLE = 300


class ForkServerSpec(NamedTuple):
    """All that a job cannot change once it has been forked."""

    interpreter: str
    env: tuple[tuple[str, str], ...] = ()
    preloads: tuple[str, ...] = ()
    packages: object = None
    """What was installed when it preloaded."""


class ForkServer:
    def __init__(self, server_spec: ForkServerSpec, env: dict[str, str]) -> None:
        self.server_spec = server_spec
        self.idle = False
        self.idle_since = 0.0
        self.readiness: Readiness | None = None
        self.memory = 0
        """What its preloading holds."""
        self.peak = 0
        """Of the largest process of its last job, which no spike escapes."""
        self._lifeline, far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the fork server
        with far_end:
            self.process = subprocess.Popen(
                [
                    server_spec.interpreter,
                    "-P",
                    _BOOT,
                    str(far_end.fileno()),
                    *server_spec.preloads,
                ],
                env=env | dict(server_spec.env),
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._stderr,
                pass_fds=[far_end.fileno()],
                start_new_session=True,
            )

    def fileno(self) -> int:
        """Becomes readable when the job's tree has ended."""
        return self._lifeline.fileno()

    def await_ready(self, is_stopped: Callable[[], object]) -> None:
        """Unless the attempt is told to end first."""
        poll, deadline = select.poll(), time.monotonic() + _START_TIMEOUT
        poll.register(self._lifeline, select.POLLIN)
        while not (has_spoken := poll.poll(20)) and time.monotonic() < deadline:
            if is_stopped():
                return
        if has_spoken and (message := self._receive(protocol.LARGEST_MESSAGE)):
            self.readiness = Readiness(*json.loads(message))
            self.idle = self.readiness.problem is None
            self.memory = memory_of([self.process.pid])[0] if self.server_spec.preloads else 0
        elif self.server_spec.preloads:
            self.readiness = Readiness(problem="importing it ended the process, or never ended")
        else:
            self._stderr.seek(0)
            said = one_line(self._stderr.read().decode(errors="replace")[-300:], 300)
            raise JobyardError(
                f"{self.server_spec.interpreter} cannot run jobs on {socket.gethostname()}; "
                f"it must be Python 3.11 or newer. It said: {said}"
            )

    def start(self, folder: Path, streams: Sequence[int]) -> None:
        self.idle, self.peak = False, 0
        socket.send_fds(self._lifeline, [os.fsencode(folder)], streams)

    def order(self, order: bytes) -> None:
        with contextlib.suppress(OSError):
            self._lifeline.send(order)

    def exit_code(self) -> int | None:
        """None if it was the fork server that died."""
        reply = self._receive()
        self.idle = bool(reply)
        code, self.peak = map(int, reply.split()) if reply else (None, 0)
        return code

    def close(self) -> None:
        self._lifeline.close()
        if self.idle:  # It ends by itself, once it has reaped the fork that it had ready.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(1)
        self.idle = self.process.returncode == 0
        self.process.kill()
        self.process.wait()
        self._stderr.close()

    def _receive(self, size: int = 64) -> bytes:
        try:
            return self._lifeline.recv(size)
        except OSError:
            return b""


class ForkServerPool:
    """Lends a fork server to each attempt, and keeps the idle ones for the next."""

    def __init__(self, settings: Settings) -> None:
        self.most_idle = 1
        self.most_memory = 0
        """For all the idle ones that have preloaded."""
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CELERY_", "JOBYARD_FILES"))
        }
        address = settings.url or settings.embedded_address
        self.env |= {"PYTHONUNBUFFERED": "1", "JOBYARD_URL": address.url}
        # Jobs print their environment, and experiment trackers upload it.
        if address.has_password:
            del self.env["JOBYARD_URL"]
        self._idle: list[ForkServer] = []
        self._pids: set[int] = set()
        self._lock = threading.Lock()

    def open(self) -> None:
        processes.adopt_orphans()
        # Each slot takes about ten, and a large node has over a hundred slots.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 16384)), hard))

    @contextlib.contextmanager
    def borrow(
        self, server_spec: ForkServerSpec, is_stopped: Callable[[], object]
    ) -> Iterator[ForkServer]:
        """When this returns, no process that the fork server started is alive."""
        fork_server = self._find(server_spec)
        reusable = False
        try:
            if fork_server.readiness is None:
                fork_server.await_ready(is_stopped)
            yield fork_server
            reusable = fork_server.idle
        finally:
            if reusable:
                fork_server.idle_since = time.monotonic()
                with self._lock:
                    self._idle.append(fork_server)
                self.trim()
            else:
                self._dismiss(fork_server)

    def trim(self) -> None:
        """Keep the most recently used that fit. One that has preloaded is not kept for ever."""
        kept: list[ForkServer] = []
        surplus, room, oldest = [], self.most_memory, time.monotonic() - _LONGEST_IDLE
        with self._lock:
            for fork_server in reversed(self._idle):
                is_stale = fork_server.server_spec.preloads and fork_server.idle_since < oldest
                is_dead = fork_server.process.returncode is not None
                if len(kept) >= self.most_idle or fork_server.memory > room or is_stale or is_dead:
                    surplus.append(fork_server)
                else:
                    kept.append(fork_server)
                    room -= fork_server.memory
            self._idle = kept[::-1]
        for fork_server in surplus:
            self._dismiss(fork_server)

    def close(self) -> None:
        while self._idle:
            self._dismiss(self._idle.pop())

    def _find(self, server_spec: ForkServerSpec) -> ForkServer:
        with self._lock:
            for fork_server in reversed(self._idle):
                if fork_server.server_spec == server_spec and fork_server.process.poll() is None:
                    self._idle.remove(fork_server)
                    return fork_server
            fork_server = ForkServer(server_spec, self.env)
            self._pids.add(fork_server.process.pid)
            return fork_server

    def _dismiss(self, fork_server: ForkServer) -> None:
        fork_server.close()
        self._pids.discard(fork_server.process.pid)
        # A process that is stuck in a driver dies when it can, and must not hold the slot.
        deadline = time.monotonic() + _DYING_TIME
        while not fork_server.idle and self._kill_orphans() and time.monotonic() < deadline:
            time.sleep(0.005)

    def _kill_orphans(self) -> bool:
        """A dead fork server's have become our children. Any other child shares our session."""
        found = False
        with self._lock:
            for pid in processes.children_by_parent().get(os.getpid(), []):
                with contextlib.suppress(OSError):
                    if pid not in self._pids and os.getsid(pid) != os.getsid(0):
                        found = True
                        processes.send([pid, *processes.descendants(pid)], signal.SIGKILL)
                        os.waitpid(pid, os.WNOHANG)
        return found
