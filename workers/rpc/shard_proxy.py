"""Works on shards for a job, under its attempt's token."""

from collections.abc import Mapping
from typing import Any

import psutil

from tasks_pkg.model.shards import Exchanged
from tasks_pkg.store import Store
from tasks_pkg.store.attempts.writer import AttemptWriter
from tasks_pkg.store.shards.session import ShardSession

_METHODS = ("exchange", "await_news", "add", "progress", "failures", "retry", "close")
_ORPHANED = {"outcome": "fail", "message": "The process that held it ended without a report."}


class ShardProxy:
    def __init__(self, store: Store, writer: AttemptWriter) -> None:
        self._store = store
        self._writer = writer
        self._open: dict[str, ShardSession] = {}
        self._takers: dict[str, tuple[ShardSession, int]] = {}
        """For each hand-out that has had no report, its session and the process that took it."""

    @property
    def used(self) -> bool:
        return bool(self._open)

    def serve(self, pid: int, set_id: str, method: str, *args: Any) -> object:
        if set_id not in self._open:
            self._open[set_id] = self._store.shards.session(
                set_id, self._writer.token, self._writer.job
            )
        assert method in _METHODS
        if method == "exchange":
            return self._exchange(self._open[set_id], pid, *args)
        return getattr(self._open[set_id], method)(*args)

    def close(self) -> None:
        for session in self._open.values():
            session.close()

    def _exchange(
        self,
        session: ShardSession,
        pid: int,
        report: Mapping[str, Any] | None,
        take: str | None,
        own: list[str],
    ) -> Exchanged:
        found = session.exchange(report, take, own)
        self._takers.pop(report["id"] if report else "", None)
        if take and not found.shard and self._fail_orphans(session):
            found = session.exchange(None, take, own)
        if take and found.shard:
            self._takers[take] = session, pid
        return found

    def _fail_orphans(self, session: ShardSession) -> bool:
        """Whether any shard was held by a process of the job that has died."""
        takers = list(self._takers.items())
        orphans = [hand_out for hand_out, (at, pid) in takers if at is session and _has_ended(pid)]
        for hand_out in orphans:
            session.exchange(_ORPHANED | {"id": hand_out}, None, [])
            self._takers.pop(hand_out, None)
        return bool(orphans)


def _has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
