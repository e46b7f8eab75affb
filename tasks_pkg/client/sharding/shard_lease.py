"""Keeps a client's lease on the shards that it takes outside any job."""

import atexit
import contextlib
import os
import secrets
import threading
import time
import weakref
from dataclasses import dataclass, field
from typing import ClassVar

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.service.connection import Connection
from tasks_pkg.store.shards.session import ShardSession


@dataclass
class _Holder:
    """Holds one process's name in the store, its sessions, and the state of its renewals."""

    name: str
    pid: int = field(default_factory=os.getpid)
    sessions: dict[str, ShardSession] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)
    is_renewing: bool = False
    has_taken_since_renewal: bool = False


class ShardLease:
    """Renews a connection's lease from a thread, for as long as it holds any shard.

    A forked process becomes another holder, so that its death returns only its own shards.
    """

    _by_connection: ClassVar["weakref.WeakKeyDictionary[Connection, ShardLease]"] = (
        weakref.WeakKeyDictionary()
    )

    def __init__(self, connection: Connection) -> None:
        self._store = connection.patient_store()
        self._store_without_retries = connection.store.without_retries()
        self._seconds = connection.settings.lease
        self._holder = self._new_holder()

    @classmethod
    def of(cls, connection: Connection) -> "ShardLease":
        """Return a connection's one lease."""
        if connection not in cls._by_connection:
            cls._by_connection[connection] = cls(connection)
        return cls._by_connection[connection]

    def session(self, set_id: str) -> ShardSession:
        """Return this process's session on a set. Call `keep_alive` after taking a shard in it."""
        if self._holder.pid != os.getpid():
            self._holder = self._new_holder()
        holder = self._holder
        if set_id not in holder.sessions:
            holder.sessions[set_id] = self._store.shards.session(set_id, holder.name)
        return holder.sessions[set_id]

    def keep_alive(self) -> None:
        """Renew the lease from now on, until this process holds no shard."""
        holder = self._holder
        with holder.lock:
            holder.has_taken_since_renewal = True
            if not holder.is_renewing:
                holder.is_renewing = True
                threading.Thread(target=self._renew, args=[holder], daemon=True).start()

    def _new_holder(self) -> _Holder:
        return _Holder(f"{secrets.token_hex(8)}/{self._seconds}")

    def _renew(self, holder: _Holder) -> None:
        def give_back() -> None:
            if holder.pid == os.getpid():
                with contextlib.suppress(JobyardError):
                    self._store_without_retries.shards.renew(holder.name, leaving=True)

        atexit.register(give_back)
        while True:
            time.sleep(self._seconds / 4)
            holder.has_taken_since_renewal = False
            with contextlib.suppress(JobyardError):
                holds_any = self._store_without_retries.shards.renew(holder.name)
                with holder.lock:
                    if not (holds_any or holder.has_taken_since_renewal):
                        atexit.unregister(give_back)
                        holder.is_renewing = False
                        return
