"""What a supervisor, its fork server and the job tell each other.

The supervisor leaves a `Launch` in the attempt's folder, and sends the fork server that folder's
path and three standard streams. The fork server answers with the exit code once the whole tree is
gone. The job leaves a `Report` beside the launch, and sends what cannot wait over the channel.
"""

import json
import marshal
import os
import socket
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

TERM, KILL = b"term", b"kill"
LARGEST_MESSAGE = 256 * 1024
_PACKET = 32 * 1024
ASKING = b"?"
"""The first message on a connection that goes on in requests and replies."""

CHANNEL_VARIABLE = "JOBYARD_CHANNEL"
"""Names the supervisor's socket, in Linux's abstract namespace."""

CONFIGS_VARIABLE = "JOBYARD_CONFIGS"

# In the attempt's folder, for the job:
LAUNCH, CONTEXT, CONFIGS = "launch", "context", "configs"
CALL, RESULTS = "call{}.pickle", "results.pickle"
# And from it:
SHORTAGE, REPORT = "shortage", "report"

_TRAILER = b"\n%19d"
_MARSHAL_VERSION = 4


class FunctionLaunch(NamedTuple):
    root: str
    paths: list[str]
    pickles: list[str | None]
    """The call and its overrides in base64, with None for each that is in a file."""
    python: str | None
    script: str | None
    log_level: int | None
    reports_signature: bool
    is_traced: bool


class Launch(NamedTuple):
    cwd: str
    env: dict[str, str]
    argv: list[str] | None
    function: FunctionLaunch | None

    def flat(self) -> tuple[Any, ...]:
        return *self[:3], self.function and tuple(self.function)


class Report(NamedTuple):
    cause: str
    detail: str
    traceback: str | None = None
    signature: str | None = None
    view: str = "null"
    """The result as JSON."""
    imported: Sequence[str] = ()
    """What it imported that could have been preloaded."""
    changed_variable: str | None = None
    """One that those packages read as they are imported."""


class Exit(NamedTuple):
    """Says how a job's process tree ended."""

    code: int
    largest_process: int


class Readiness(NamedTuple):
    """A fork server's first message."""

    loaded: Sequence[str] = ()
    """The top-level modules that its preloading has brought in."""
    problem: str | None = None


def send(connection: socket.socket, message: object) -> None:
    """A request or a reply of any length. Each packet but the last starts with a plus."""
    data = json.dumps(message).encode()
    for at in range(0, len(data), _PACKET):
        mark = b"+" if at + _PACKET < len(data) else b"."
        connection.send(mark + data[at : at + _PACKET], socket.MSG_NOSIGNAL)


def receive(connection: socket.socket) -> Any:
    """None at the end of the connection."""
    parts = []
    while packet := connection.recv(_PACKET + 1):
        parts.append(packet[1:])
        if packet.startswith(b"."):
            return json.loads(b"".join(parts))
    return None


def write(folder: str, name: str, message: Any) -> None:
    """For the built-in types alone. A job reads marshal with a third of the work of JSON."""
    descriptor = os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        data = marshal.dumps(message, _MARSHAL_VERSION)
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


def read(folder: str, name: str) -> Any:
    return marshal.loads(read_bytes(f"{folder}/{name}"))


def read_bytes(path: str) -> bytes:
    """In half the system calls of `open`."""
    descriptor, blocks = os.open(path, os.O_RDONLY), []
    try:
        while block := os.read(descriptor, 1 << 14):
            blocks.append(block)
    finally:
        os.close(descriptor)
    return b"".join(blocks)


def fallback_report_path(channel: str) -> str:
    """Where a report goes if the disk is full."""
    return f"/dev/shm/{channel}.report"


def write_report(file: BinaryIO, report: Report) -> None:
    """The report's file has the pickled result or exception, then the report, then its length."""
    text = json.dumps(report).encode()
    file.write(text + _TRAILER % len(text))


def read_report(file: BinaryIO) -> tuple[Report, int]:
    """With the size of the pickle. It raises ValueError if the file was cut short."""
    end = os.fstat(file.fileno()).st_size - len(_TRAILER % 0)
    length = int(os.pread(file.fileno(), 32, max(0, end)))
    if not 0 <= length <= end:
        raise ValueError
    return Report(*json.loads(os.pread(file.fileno(), length, end - length))), end - length
