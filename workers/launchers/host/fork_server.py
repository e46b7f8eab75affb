"""Starts one fork server, and talks to it. The other end is `tasks_pkg.runtime.fork_server`."""

import contextlib
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import tasks_pkg.runtime
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.text import one_line
from tasks_pkg.runtime.fork_server.preloading import HELPERS
from tasks_pkg.runtime.tracing.sitecustomize import SERVER_VARIABLE
from tasks_pkg.runtime.wire import messages
from tasks_pkg.runtime.wire.messages import Kind, Message
from tasks_pkg.runtime.wire.protocol import Exit, Mode, Readiness
from workers.resources.host import memory_of

BOOT = Path(tasks_pkg.runtime.__file__).with_name("boot.py")
_START_TIMEOUT = 120
_STOP_CHECK_MILLISECONDS = 20
_PIPE_SIZE = 1 << 16
_LONGEST_QUOTE = 300


class ForkServerSpec(NamedTuple):
    """Holds everything that a job cannot change once it has been forked."""

    interpreter: str
    env: tuple[tuple[str, str], ...] = ()
    preloads: tuple[str, ...] = ()
    packages: object = None
    """A stamp of the installed packages, so that an install retires what was preloaded before."""
    command: tuple[str, ...] = ()
    """If it serves one script, the command that runs that, without the script's arguments."""
    cwd: str = "/"
    """Where it starts, which is where Python looks for the script."""
    is_for_commands: bool = False

    @property
    def has_packages(self) -> bool:
        """Whether it preloads more than the helpers, which read nothing from the environment."""
        return any(name not in HELPERS for name in self.preloads)


FOR_COMMANDS = ForkServerSpec(sys.executable, is_for_commands=True)
"""A command keeps nothing of its fork server's Python, so the worker's own will do."""


class ForkServer:
    """Controls a fork server's process. It belongs to the pool, or to the slot that borrowed it."""

    def __init__(self, spec: ForkServerSpec, inherited: Mapping[str, str]) -> None:
        self.spec = spec
        self.readiness: Readiness | None = None
        """Its first message, once `await_ready` has read it."""
        self.is_idle = False
        """Whether it has said that it can take a job, and so has no job's processes under it."""
        self.memory = 0
        """The bytes that it holds, if it has preloaded anything."""
        self._lifeline, far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        # Python's streams remember what kind of file they were made on, and a job gets a pipe.
        self._output, writer = os.pipe()
        os.set_blocking(self._output, False)
        self._printed = b""
        with far_end, open(writer, "wb") as output:
            try:
                self._process = _start(spec, inherited, far_end.fileno(), output.fileno())
            except OSError:
                self._close_descriptors()
                raise
        self.pid = self._process.pid

    def fileno(self) -> int:
        """Return a descriptor that becomes readable when the job's tree has ended."""
        return self._lifeline.fileno()

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def await_ready(self, is_stopped: Callable[[], bool]) -> None:
        """Wait for the server's `readiness`, or return without it once `is_stopped()` is true."""
        poll = select.poll()
        poll.register(self._lifeline, select.POLLIN)
        deadline = time.monotonic() + _START_TIMEOUT
        while not poll.poll(_STOP_CHECK_MILLISECONDS):
            self._read_output()
            if is_stopped():
                return
            if time.monotonic() > deadline:
                self._failed_to_start()
                return
        if not (message := self._receive()):
            self._failed_to_start()
            return
        self.readiness = Readiness(*message.body)
        if self.spec.command and self._read_output():  # The script's log would lack that.
            self.readiness = Readiness(problem="it prints something as it is imported")
        self.is_idle = self.readiness.problem is None
        if self.spec.preloads:
            self.memory = memory_of([self.pid]).held

    def start_job(self, folder: Path, streams: Sequence[int]) -> None:
        """Start the job whose launch is in `folder`, with these as its three standard streams."""
        self.is_idle = False
        messages.send_with_descriptors(self._lifeline, Message(Kind.START, str(folder)), streams)

    def order(self, order: Kind) -> None:
        """Have the job terminated or killed. If the server has died, `wait_for_job` says so."""
        with contextlib.suppress(OSError):
            messages.send(self._lifeline, Message(order))

    def wait_for_job(self) -> Exit | None:
        """Wait for the job's whole tree to end. Return None if the fork server died instead."""
        if not (reply := self._receive()):
            return None
        self._read_output()  # A warning at each fork would otherwise fill the pipe.
        self.is_idle = True
        return Exit(*reply.body)

    def close(self) -> bool:
        """End the server. Return whether it exited by itself, and so has left no orphans."""
        self._lifeline.close()
        if self.is_idle:
            # It exits once it has reaped the fork that it had ready for the next job.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
        exited_cleanly = self._process.returncode == 0
        self._process.kill()
        self._process.wait()
        self._close_descriptors()
        return exited_cleanly

    def _close_descriptors(self) -> None:
        self._lifeline.close()
        os.close(self._output)

    def _read_output(self) -> bytes:
        """Return the end of what the server has printed so far."""
        with contextlib.suppress(BlockingIOError):
            self._printed = (self._printed + os.read(self._output, _PIPE_SIZE))[-_LONGEST_QUOTE:]
        return self._printed

    def _failed_to_start(self) -> None:
        """Blame the preloads if there are any, so that the job runs without them. Else raise."""
        if self.spec.preloads:
            self.readiness = Readiness(problem="importing it ended the process, or never ended")
            return
        printed = one_line(self._read_output().decode(errors="replace"), _LONGEST_QUOTE)
        raise JobyardError(
            f"{self.spec.interpreter} cannot run jobs on {socket.gethostname()}; "
            f"it must be Python 3.11 or newer. It said: {printed}"
        )

    def _receive(self) -> Message | None:
        try:
            return messages.receive(self._lifeline)
        except OSError:
            return None
        except messages.BadMessage as error:
            raise JobyardError(
                f"Jobyard's files have changed since this worker started, so restart it. {error}"
            ) from None


def _start(
    spec: ForkServerSpec, inherited: Mapping[str, str], lifeline: int, output: int
) -> subprocess.Popen[bytes]:
    arguments, variables = [str(lifeline), *spec.preloads], {**inherited, **dict(spec.env)}
    mode = Mode.COMMANDS if spec.is_for_commands else Mode.FUNCTIONS
    if spec.command:
        variables[SERVER_VARIABLE] = " ".join([str(os.getpid()), *arguments])
    return subprocess.Popen(
        spec.command or [spec.interpreter, "-P", str(BOOT), mode, *arguments],
        env=variables,
        cwd=spec.cwd,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        pass_fds=[lifeline],
        start_new_session=True,
    )
