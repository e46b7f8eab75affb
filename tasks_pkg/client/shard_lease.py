"""A client's own lease on the shards that it takes outside any job."""

import atexit
import contextlib
import os
import secrets
import threading
import time
import weakref
from typing import Any, ClassVar

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.service.connection import Connection
from tasks_pkg.store.shards.session import ShardSession


class ShardLease:
    """One to a connection. A fork is another holder, so its death returns only its own shards."""

    _all: ClassVar["weakref.WeakKeyDictionary[Connection, ShardLease]"] = (
        weakref.WeakKeyDictionary()
    )
    _renewing: bool

    def __init__(self, connection: Connection) -> None:
        self._store = connection.patient_store()
        self._impatient = connection.store.without_retries()
        self._lease = connection.settings.lease
        self._begin()

    @classmethod
    def of(cls, connection: Connection) -> "ShardLease":
        if connection not in cls._all:
            cls._all[connection] = cls(connection)
        return cls._all[connection]

    def ask(self, set_id: str, verb: str, *args: object) -> Any:
        if self._pid != os.getpid():
            self._begin()
        if set_id not in self._sessions:
            self._sessions[set_id] = self._store.shards.session(set_id, self._name)
        answer = getattr(self._sessions[set_id], verb)(*args)
        if verb == "exchange" and answer.shard:
            with self._lock:
                self._has_taken = True
                if not self._renewing:
                    self._renewing = True
                    threading.Thread(target=self._keep_renewing, daemon=True).start()
        return answer

    def _begin(self) -> None:
        self._pid = os.getpid()
        self._name = f"{secrets.token_hex(8)}/{self._lease}"
        self._sessions: dict[str, ShardSession] = {}
        self._lock = threading.Lock()
        self._renewing = self._has_taken = False

    def _keep_renewing(self) -> None:
        atexit.register(self._leave)
        while True:
            time.sleep(self._lease / 4)
            self._has_taken = False
            with contextlib.suppress(JobyardError):
                holds_any = self._impatient.shards.renew(self._name)
                with self._lock:
                    if not (holds_any or self._has_taken):
                        atexit.unregister(self._leave)
                        self._renewing = False
                        return

    def _leave(self) -> None:
        if self._pid == os.getpid():
            with contextlib.suppress(JobyardError):
                self._impatient.shards.renew(self._name, leaving=True)
