"""Holds one SSH connection to a node's attendant, and forwards the pool's sockets over it."""

import contextlib
import queue
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Self

from tasks_pkg.files.served.listing import socket_beside
from tasks_pkg.local.nodes.account import Account, NodeError
from tasks_pkg.local.nodes.on_node import messages
from tasks_pkg.local.nodes.on_node.folder import NodeFolder
from tasks_pkg.local.nodes.records import NodeRecord
from tasks_pkg.model.places.ssh_host import SshHost

_ATTENDANT = "tasks_pkg.local.nodes.on_node.attendant"
INSTALL_IS_GONE = "Jobyard or its Python has been deleted there. Run jobyard add again"
_ATTEND = f'[ -x "$1" ] && exec "$@"; echo "{INSTALL_IS_GONE}" >&2; exit 1'
_SECONDS_TO_FORWARD = 30
_SECONDS_TO_EXIT = 2


class Session:
    """Logs in when it is made. If this process dies, ssh's input ends, and so does ssh."""

    def __init__(self, record: NodeRecord) -> None:
        self._account = Account(SshHost.parse(record.host), record.login)
        self._scratch = tempfile.TemporaryDirectory(prefix="jobyard-", dir="/tmp")
        self._control_socket = Path(self._scratch.name, "control")
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the session
        python = NodeFolder(record.folder).python_of(record.build)
        command = ["sh", "-c", _ATTEND, "sh", str(python), "-I", "-m", _ATTENDANT, record.folder]
        pipe = subprocess.PIPE
        self._ssh = self._account.start_alone(
            command, self._control_socket, stdin=pipe, stdout=pipe, stderr=self._errors
        )
        self._heard: queue.SimpleQueue[messages.Message | None] = queue.SimpleQueue()
        """None says that the connection has ended."""
        self._listener = threading.Thread(target=self._listen, name="session", daemon=True)
        self._listener.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ssh.terminate()
        self._ssh.wait()
        assert self._ssh.stdin
        self._ssh.stdin.close()
        self._errors.close()
        self._scratch.cleanup()

    def tell(self, message: messages.Message) -> None:
        assert self._ssh.stdin
        with contextlib.suppress(BrokenPipeError):  # `hear` says why.
            self._ssh.stdin.write(messages.to_line(message))

    def hear(self, seconds: float) -> messages.Message | None:
        """Return the next message, or None if none comes. Raise if the connection has ended."""
        try:
            message = self._heard.get(timeout=seconds)
        except queue.Empty:
            return None
        if message is None:
            code = 1
            # If only the attendant has ended, ssh stays for as long as the worker's connections.
            with contextlib.suppress(subprocess.TimeoutExpired):
                code = self._ssh.wait(_SECONDS_TO_EXIT)
            raise self._account.failure(code, self._errors)
        return message

    def forward(self, redis_socket: Path, there: Path) -> None:
        """Make a pool's two sockets appear on the node. Redis's, which workers try, comes last."""
        options = ["-F", "none", "-S", str(self._control_socket), "-O", "forward"]
        options += ["-R", f"{socket_beside(there)}:{socket_beside(redis_socket)}"]
        options += ["-R", f"{there}:{redis_socket}"]
        quiet = subprocess.DEVNULL
        request = self._account.start(options, (), stdin=quiet, stdout=quiet, stderr=self._errors)
        try:
            code = request.wait(_SECONDS_TO_FORWARD)
        except subprocess.TimeoutExpired:
            request.kill()
            request.wait()
            raise NodeError("Its SSH server does not answer. Check the network.") from None
        if code:
            raise self._account.failure(code, self._errors)

    def _listen(self) -> None:
        assert self._ssh.stdout
        with self._ssh.stdout as lines:
            for message in filter(None, map(messages.from_line, lines)):
                self._heard.put(message)
        self._heard.put(None)
