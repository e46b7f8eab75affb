"""Keeps what the pool knows of its added nodes, in small files in its folder.

Commands write a node's record, and the daemon's link to the node writes its status.
"""

import contextlib
import hashlib
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path

from msgspec import Struct, structs

from tasks_pkg.files import disk, locks
from tasks_pkg.local.layout import Layout
from tasks_pkg.local.own_files import ensure_password, write_atomically
from tasks_pkg.model.codec import decode, encode
from tasks_pkg.model.errors import WrongState
from tasks_pkg.model.places.ssh_host import SshHost
from tasks_pkg.model.pool.worker_info import WorkerInfo


class Goal(StrEnum):
    """What the link to a node is to bring about."""

    NOTHING = "nothing"
    """Jobyard is not installed there yet."""
    RUN = "run"
    DRAIN = "drain"
    """Its worker is to finish its jobs, and then to stop."""
    STOP = "stop"


class LinkState(StrEnum):
    CONNECTING = "connecting"
    CONNECTED = "connected"
    DRAINING = "draining"
    """Its worker finishes its jobs, to be stopped or replaced."""
    STOPPED = "stopped"


class Login(Struct, frozen=True):
    """How the user who added a node ran ssh. The daemon may have been started otherwise."""

    command: str
    folder: str
    agent: str | None


class NodeRecord(Struct, frozen=True):
    """An added node, as the last command left it."""

    host: str
    login: Login
    folder: str
    """Its folder on the node."""
    build: str
    queues: tuple[str, ...]
    slots: int | None
    goal: Goal
    revision: str = ""
    """It changes with each write, so that a status says which record it is about."""


class NodeStatus(Struct, frozen=True):
    """What the link to a node has last reported."""

    revision: str = ""
    state: LinkState = LinkState.CONNECTING
    worker_pid: int | None = None
    worker_host: str | None = None
    drained_worker: str | None = None
    """The id of the worker that a link has drained, in case it turns out to stay."""
    is_failing: bool = False
    """Whether the last try for this revision ended in `error`."""
    error: str | None = None
    error_at: float | None = None


def label_of(host: str) -> str:
    """Return a name for a node that suits a file and a worker. Each host has its own."""
    label = re.sub(r"[^A-Za-z0-9.-]+", "-", host).strip("-")[:60]
    return label if label == host else f"{label}-{hashlib.sha256(host.encode()).hexdigest()[:6]}"


def find_worker(
    record: NodeRecord, status: NodeStatus, workers: Iterable[WorkerInfo]
) -> WorkerInfo | None:
    """Return a node's current worker, if the pool lists it."""
    ours = f"{label_of(record.host)}@{status.worker_host}", status.worker_pid
    return next((worker for worker in workers if (worker.name, worker.pid) == ours), None)


class NodeRecords:
    """The added nodes of one embedded pool, by the text of their `SshHost`."""

    def __init__(self, layout: Layout) -> None:
        self._folder = layout.nodes

    def exist(self) -> bool:
        return any(self._folder.glob("*.record"))

    def all(self) -> dict[str, NodeRecord]:
        found = filter(None, map(_read_record, sorted(self._folder.glob("*.record"))))
        return {record.host: record for record in found}

    def get(self, host: SshHost) -> NodeRecord | None:
        return _read_record(self._path(str(host), "record"))

    def put(self, record: NodeRecord) -> NodeRecord:
        """Write a record, and return it with its new revision."""
        record = structs.replace(record, revision=secrets.token_hex(8))
        write_atomically(path := self._path(record.host, "record"), encode(record))
        disk.sync(path, folders=1)
        return record

    def delete(self, host: str) -> None:
        for kind in ("record", "status"):
            self._path(host, kind).unlink(missing_ok=True)

    def status(self, host: str) -> NodeStatus:
        try:
            return decode(self._path(host, "status").read_bytes(), NodeStatus)
        except (FileNotFoundError, ValueError):
            return NodeStatus()

    def put_status(self, host: str, status: NodeStatus) -> None:
        with contextlib.suppress(OSError):  # A full disk here must not cut a node off.
            write_atomically(self._path(host, "status"), encode(status))

    def folder_name(self, host: SshHost) -> str:
        """Return the name of a node's folder, which differs from pool to pool."""
        with locks.locked(self._created() / "id.lock"):
            pool = ensure_password(self._folder / "id")[:8]
        return f"{label_of(str(host))}-{pool}"

    @contextlib.contextmanager
    def changing(self, host: SshHost) -> Iterator[None]:
        """Keep other commands from adding or removing a node meanwhile."""
        self._created()
        if (lock := locks.try_lock(self._path(str(host), "lock"))) is None:
            raise WrongState("Another command is adding or removing it. Wait for that.")
        try:
            yield
        finally:
            os.close(lock)

    def _created(self) -> Path:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        return self._folder

    def _path(self, host: str, kind: str) -> Path:
        return self._folder / f"{label_of(host)}.{kind}"


def _read_record(path: Path) -> NodeRecord | None:
    try:
        return decode(path.read_bytes(), NodeRecord)
    except FileNotFoundError:
        return None
