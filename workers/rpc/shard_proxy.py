"""Works on shards for a job, under its attempt's token."""

import json
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import psutil

from tasks_pkg.model.shards import Exchanged
from tasks_pkg.runtime.shard_rpc import exchange_reply
from tasks_pkg.store import Store
from tasks_pkg.store.attempts.writer import AttemptWriter
from tasks_pkg.store.shards.session import ShardSession
from workers.output.masking import Mask

_METHODS = ("exchange", "await_news", "add", "progress", "failures", "retry", "close")
_ORPHANED = {"outcome": "fail", "message": "The process that held it ended without a report."}


class _HandOut(NamedTuple):
    """Records which process of the job has taken a shard, and through which session."""

    session: ShardSession
    pid: int


class ShardProxy:
    """Passes a job's calls on to the store's shard sessions. The job's RPC threads share it."""

    def __init__(self, store: Store, writer: AttemptWriter, mask: Mask) -> None:
        self._mask = mask
        self._store = store
        self._writer = writer
        self._lock = threading.Lock()
        """Guards the two fields below."""
        self._sessions: dict[str, ShardSession] = {}
        self._hand_outs: dict[str, _HandOut] = {}
        """The shards that have had no report yet, by the ids under which they were handed out."""

    @property
    def was_used(self) -> bool:
        with self._lock:
            return bool(self._sessions)

    def serve(self, pid: int, set_id: str, method: str, *args: Any) -> object:
        """Call a method of a set's session for the job's process `pid`."""
        assert method in _METHODS
        session = self._session(set_id)
        if method == "exchange":
            return exchange_reply(self._exchange(session, pid, *args))
        return getattr(session, method)(*args)

    def close(self) -> None:
        with self._lock:
            for session in self._sessions.values():
                session.close()

    def _session(self, set_id: str) -> ShardSession:
        with self._lock:
            if set_id not in self._sessions:
                token, job = self._writer.token, self._writer.job
                self._sessions[set_id] = self._store.shards.session(set_id, token, job)
            return self._sessions[set_id]

    def _exchange(
        self,
        session: ShardSession,
        pid: int,
        report: Mapping[str, Any] | None,
        take: str | None,
        own: list[str],
    ) -> Exchanged:
        if report:
            report = json.loads(self._mask.hide_in_json(json.dumps(report)))
        exchanged = session.exchange(report, take, own)
        if report:
            self._forget(report["id"])
        if take and not exchanged.shard and self._fail_orphans(session):
            exchanged = session.exchange(None, take, own)
        if take and exchanged.shard:
            with self._lock:
                self._hand_outs[take] = _HandOut(session, pid)
        return exchanged

    def _fail_orphans(self, session: ShardSession) -> bool:
        """Fail the shards whose processes have died, and return whether there were any."""
        with self._lock:
            hand_outs = dict(self._hand_outs)
        orphans = [
            hand_out_id
            for hand_out_id, hand_out in hand_outs.items()
            if hand_out.session is session and _has_ended(hand_out.pid)
        ]
        for hand_out_id in orphans:
            session.exchange(_ORPHANED | {"id": hand_out_id}, None, [])
            self._forget(hand_out_id)
        return bool(orphans)

    def _forget(self, hand_out_id: str) -> None:
        with self._lock:
            self._hand_outs.pop(hand_out_id, None)


def _has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
