"""Works on a set of shards from inside a job, by asking the job's supervisor."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tasks_pkg.model.shards import Exchanged, Failure, Progress, Range
from tasks_pkg.runtime.current import ask_supervisor


def find_set(prefix: str) -> str:
    """Return the full id of the set that starts with `prefix` in the job's pool.

    It raises `NotFound` if there is none. Call it only inside a job.
    """
    return str(ask_supervisor("find_shards", prefix, kind=None))


def exchange_reply(exchanged: Exchanged) -> object:
    """Return the supervisor's reply to "exchange", in the form that Jobyard 0.1 reads too."""
    return [exchanged.shard, exchanged.range] if exchanged.shard else exchanged.held_by_others


class RemoteShardSession:
    """Has the methods of the store's `ShardSession`, and runs them under the attempt's token."""

    def __init__(self, set_id: str) -> None:
        self.id = set_id

    def exchange(
        self, report: Mapping[str, Any] | None, take: str | None, own: Sequence[str]
    ) -> Exchanged:
        """Report on one shard and take another."""
        reply = self._call("exchange", report, take, own)
        if isinstance(reply, int):
            return Exchanged(held_by_others=reply)
        shard, extent = reply
        return Exchanged(shard, Range(*extent))

    def await_news(self, seconds: float) -> None:
        """Wait until a shard may have come free or the set may have finished, or the time is up."""
        self._call("await_news", seconds)

    def add(self, files: list[tuple[str, int, int]], kind: str, version: int | str | None) -> None:
        """Add shards of the set's size."""
        self._call("add", files, kind, version)

    def progress(self) -> Progress:
        return Progress(*self._call("progress"))

    def failures(self, limit: int | None) -> list[Failure]:
        return [Failure(*failure) for failure in self._call("failures", limit)]

    def retry(self) -> None:
        """Put the failed shards back, with fresh retries."""
        self._call("retry")

    def close(self) -> None:
        """Close the connections that `await_news` keeps. The session can still be used."""
        self._call("close")

    def _call(self, *arguments: object) -> Any:
        return ask_supervisor("shards", os.getpid(), self.id, *arguments, kind=None)
