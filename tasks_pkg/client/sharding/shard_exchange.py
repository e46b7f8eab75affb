"""Takes shards from a set and reports on them, and remembers which are still open.

Jobs import this module, so it uses only the standard library.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.shards import Range

if TYPE_CHECKING:
    from tasks_pkg.runtime.shard_rpc import RemoteShardSession
    from tasks_pkg.store.shards.session import ShardSession

Session: TypeAlias = "ShardSession | RemoteShardSession"


class HandOut:
    """Records one handing out of a shard, to the thread and the process that asked for it."""

    def __init__(self, id: str, shard: str, range: Range) -> None:
        self.id = id
        self.shard = shard
        """The shard's name in the store."""
        self.range = range
        self.thread = threading.current_thread()
        self.pid = os.getpid()
        self.is_reported = False
        self.was_done_by_loop = False
        """Whether it was counted as done only because its loop asked for the next shard."""


class Taken(NamedTuple):
    """Holds the answer to a request for a shard."""

    hand_out: HandOut | None
    held_by_others: int = 0
    """If no shard was free, the number that others hold and that may come back."""


class ShardExchange:
    """Sends one handle's requests and reports.

    `session` is called for each request, since a fork needs a session of its own. `on_take` is
    called whenever a shard has been handed out.
    """

    def __init__(
        self, session: Callable[[], Session], on_take: Callable[[], None] = lambda: None
    ) -> None:
        self.session = session
        self._on_take = on_take
        self._open: dict[str, HandOut] = {}

    def take(self, finished: HandOut | None = None) -> Taken:
        """Ask for a shard. In the same request, report `finished` as done."""
        hand_out_id = os.urandom(8).hex()
        report = {"id": finished.id, "outcome": "done"} if finished else None
        try:
            answer = self.session().exchange(report, hand_out_id, self._held_by_this_thread())
            if answer.shard:
                self._on_take()
        except KeyboardInterrupt:
            # In a notebook the client lives on, and would hold for ever a shard that it never saw.
            self.session().exchange({"id": hand_out_id, "outcome": "back"}, None, [])
            raise
        if finished:
            self._close(finished)
            finished.was_done_by_loop = True
        if answer.shard is None or answer.range is None:
            return Taken(None, answer.held_by_others)
        hand_out = self._open[hand_out_id] = HandOut(hand_out_id, answer.shard, answer.range)
        return Taken(hand_out)

    def report(self, hand_out: HandOut, report: Mapping[str, Any]) -> None:
        """Send a hand-out's `outcome` with its details, unless it has been reported already."""
        if not hand_out.is_reported:
            self.session().exchange(
                {**report, "id": hand_out.id}, None, self._held_by_this_thread()
            )
            self._close(hand_out)

    def give_back(self, hand_out: HandOut) -> None:
        """Return an unreported shard to the set, without spending one of its retries."""
        # If the pool is out of reach, the shard returns when the holder's lease ends.
        with contextlib.suppress(JobyardError, OSError):
            self.report(hand_out, {"outcome": "back"})

    def retract(self, hand_out: HandOut, message: str) -> None:
        """Take back a loop's report that a shard was done."""
        report = {"id": hand_out.shard, "outcome": "recant", "message": message}
        self.session().exchange(report, None, [])

    def _held_by_this_thread(self) -> list[str]:
        thread = threading.current_thread()
        return [hand_out.id for hand_out in list(self._open.values()) if hand_out.thread is thread]

    def _close(self, hand_out: HandOut) -> None:
        hand_out.is_reported = True
        self._open.pop(hand_out.id, None)
