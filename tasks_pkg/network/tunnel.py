"""Reaches the embedded pool of another account, for a client with an `ssh://` address.

One ssh runs `jobyard tunnel` there, and forwards two private socket files to the relays of that.
Python on Windows has no socket files, so there they are loopback ports. Any user can connect to a
port, so each connection starts with a secret.
"""

import atexit
import contextlib
import functools
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, NamedTuple

from tasks_pkg.model.errors import PoolUnreachable
from tasks_pkg.network.sockets import connect_to_file, connect_to_port
from tasks_pkg.network.ssh import NO_PROMPTS, Ssh, connect_timeout

READY = "jobyard: the tunnel is open"
REDIS_SOCKET, HTTP_SOCKET = "pool.sock", "pool.http"
LAUNCHER = "pool/jobyard"
"""The script in a pool's home that runs its Jobyard, which a login may not have on its PATH."""

_FAR_END = (
    "home=${1:-${JOBYARD_HOME:-${XDG_DATA_HOME:-$HOME/.local/share}/jobyard}}; "
    'case $home in "~/"*) home=$HOME${home#?};; esac; '
    '[ -z "$1" ] || export JOBYARD_HOME="$home"; '
    f'[ -x "$home/{LAUNCHER}" ] && exec "$home/{LAUNCHER}" tunnel; '
    '[ -z "$1" ] && command -v jobyard >/dev/null && exec jobyard tunnel; '
    'echo "It has no pool in $home. Run jobyard up there, or give ssh://host/its/home" >&2; '
    "exit 1"
)
_SECONDS_TO_ANSWER = 20
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 15
_LOOPBACK = "127.0.0.1"
_FITS_SSH = re.compile(r"[\w./+-]{1,90}", re.ASCII)
"""A socket's path is short, and ssh would take a colon in it for a separator."""


class Request(NamedTuple):
    """What the far end is told on its standard input, where no other user can read it."""

    folder: str
    """The folder that it is to make for its sockets."""
    secret: str
    is_first: bool
    """Only a client's first connection starts a pool that was stopped."""


class _Session:
    """One run of ssh."""

    def __init__(self, ssh: Ssh, home: str, *, is_first: bool) -> None:
        self._ssh = ssh
        self._owner = os.getpid()
        far_folder = f"/tmp/jobyard-tunnel-{secrets.token_hex(8)}"
        self._request = Request(far_folder, secrets.token_hex(24), is_first)
        self._folder = Path(tempfile.mkdtemp(prefix="jobyard-"))
        self._ends = {name: self._new_end(name) for name in (REDIS_SOCKET, HTTP_SOCKET)}
        self._forwards: list[str] = []
        for name, end in self._ends.items():
            near = f"{_LOOPBACK}:{end}" if isinstance(end, int) else end
            self._forwards += ["-L", f"{near}:{far_folder}/{name}"]
        self._configuration = ssh.configuration()
        options = ["-o", "ExitOnForwardFailure=no", *self._forwards]
        if not is_first:
            options += NO_PROMPTS
        # The time in which a jump host waits for a password would count against the limit.
        if not (is_first and self._configuration.keys() & {"proxyjump", "proxycommand"}):
            options += connect_timeout(self._configuration)
        words = ssh.words(options, ["sh", "-c", _FAR_END, "sh", home])
        with open(self._folder / "errors", "wb") as errors:
            self._process = _start(words, errors)
        atexit.register(self.close)

    @property
    def has_ended(self) -> bool:
        """Whether ssh has exited. A shared connection would go on listening on our sockets."""
        return os.getpid() == self._owner and self._process.poll() is not None

    def await_ready(self) -> None:
        """Wait until Redis answers through the tunnel, or raise `PoolUnreachable`."""
        process = self._process
        assert process.stdin
        assert process.stdout
        with contextlib.suppress(OSError):
            process.stdin.write(json.dumps(self._request).encode() + b"\n")
        # A login shell may print anything first.
        if not any(READY.encode() in line for line in iter(process.stdout.readline, b"")):
            raise self._failure(process.wait())
        with contextlib.suppress(OSError), self.connect(REDIS_SOCKET) as probe:
            probe.settimeout(_SECONDS_TO_ANSWER)
            probe.sendall(b"PING\r\n")
            if probe.recv(64):
                return
        if self._request.is_first:
            raise self._failure(None)

    def connect(self, name: str) -> socket.socket:
        end = self._ends[name]
        connection = (
            connect_to_port(_LOOPBACK, end) if isinstance(end, int) else connect_to_file(end)
        )
        try:
            connection.sendall(self._request.secret.encode())
        except OSError:
            connection.close()
            raise
        return connection

    def close(self) -> None:
        """End ssh, unless this process has only inherited it."""
        atexit.unregister(self.close)
        if os.getpid() == self._owner:
            self._process.terminate()
            self._process.wait()
            for pipe in filter(None, (self._process.stdin, self._process.stdout)):
                pipe.close()
            self._cancel_forwards()
            shutil.rmtree(self._folder, ignore_errors=True)

    def _cancel_forwards(self) -> None:
        """Take our forwards off a shared connection, and leave the user's own."""
        if control_socket := self._configuration.get("controlpath"):
            options = ["-F", "none", "-S", control_socket, "-O", "cancel", *self._forwards]
            with contextlib.suppress(subprocess.TimeoutExpired):
                words = self._ssh.words(options)
                subprocess.run(words, input=b"", capture_output=True, timeout=5, check=False)

    def _new_end(self, name: str) -> Path | int:
        if hasattr(socket, "AF_UNIX") and _FITS_SSH.fullmatch(str(self._folder)):
            return self._folder / name
        with socket.create_server((_LOOPBACK, 0)) as free:
            return int(free.getsockname()[1])

    def _failure(self, code: int | None) -> PoolUnreachable:
        errors = (self._folder / "errors").read_text(encoding="utf-8", errors="replace")
        reason = self._ssh.explain(code, errors)
        return PoolUnreachable(f"Cannot reach the pool on {self._ssh.host}. {reason}")


class Tunnel:
    """Connects to the pool, and starts ssh again if it has ended. Any thread may use it."""

    def __init__(self, ssh: Ssh, home: str) -> None:
        self._ssh = ssh
        self._home = home
        self._lock = threading.Lock()
        self._session: _Session | None = None
        self._has_been_open = False
        self._failure: PoolUnreachable | None = None
        self._pause = self._retry_at = 0.0

    def open(self) -> None:
        """Log in, unless that has been done. The first time, ssh may ask for a password."""
        if not self._has_been_open:
            self._replace(None)

    def connect_to_redis(self) -> socket.socket:
        return self._connect(REDIS_SOCKET)

    def connect_to_http(self) -> socket.socket:
        return self._connect(HTTP_SOCKET)

    def _connect(self, name: str) -> socket.socket:
        if (session := self._session) and not session.has_ended:
            with contextlib.suppress(ConnectionRefusedError, FileNotFoundError):
                return session.connect(name)
        return self._replace(session).connect(name)

    def _replace(self, ended: _Session | None) -> _Session:
        with self._lock:
            if self._session and self._session is not ended:
                return self._session
            if self._session:
                self._session.close()
                self._session = None
            if _exit_will_end_this_thread():
                raise PoolUnreachable("This process is exiting.")  # Nothing would close a new one.
            if self._failure and time.monotonic() < self._retry_at:
                raise self._failure
            session = _Session(self._ssh, self._home, is_first=not self._has_been_open)
            try:
                session.await_ready()
            except BaseException as error:
                session.close()
                if isinstance(error, PoolUnreachable) and self._has_been_open:
                    self._note_failure(error)
                raise
            self._session, self._has_been_open, self._failure = session, True, None
            return session

    def _note_failure(self, error: PoolUnreachable) -> None:
        """Try again ever more slowly, since a server may ban an address that keeps failing."""
        self._pause = min(2 * self._pause, _LONGEST_PAUSE) if self._failure else _SHORTEST_PAUSE
        self._failure, self._retry_at = error, time.monotonic() + self._pause


tunnel_to = functools.cache(Tunnel)
"""Returns the one tunnel that this process has to a pool."""


def _exit_will_end_this_thread() -> bool:
    is_awaited = any(thread.is_alive() and not thread.daemon for thread in threading.enumerate())
    return threading.current_thread().daemon and not is_awaited


def _start(words: list[str], errors: IO[bytes]) -> "subprocess.Popen[bytes]":
    """Start ssh so that it outlives a Ctrl-C, after which a client may still have to stop a job."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP
    else:
        words = ["/bin/sh", "-c", 'trap "" INT; exec "$@"', "sh", *words]
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            words, 0, stdin=pipe, stdout=pipe, stderr=errors, creationflags=flags
        )
    except FileNotFoundError:
        raise PoolUnreachable(
            f"There is no command {words[0]!r} here. Install OpenSSH, or set JOBYARD_SSH."
        ) from None
