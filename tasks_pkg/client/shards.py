"""Defines the handles on a shard set and on one shard.

Jobs import this module, so whatever needs more than the standard library is imported on first use.
Pickles name `Shards` by this module's path, which therefore must not change.
"""

import contextlib
import functools
import math
import os
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from tasks_pkg.client.display.console import say
from tasks_pkg.client.sharding.shard_exchange import HandOut, Session, ShardExchange
from tasks_pkg.model import shards as rules
from tasks_pkg.model.errors import InvalidInput, JobyardError, NotFound, ShardsFailed, WrongState
from tasks_pkg.model.handles import Dependable
from tasks_pkg.model.shards import Failure, Files, Progress
from tasks_pkg.model.values.text import one_line
from tasks_pkg.model.values.units import Duration, counted, parse_duration
from tasks_pkg.runtime import shard_rpc
from tasks_pkg.runtime.current import current_job
from tasks_pkg.runtime.waiting import waiting_for

if TYPE_CHECKING:
    from tasks_pkg.client.batch import Batch
    from tasks_pkg.client.submitting import Target
    from tasks_pkg.model.options import Options
    from tasks_pkg.service.connection import Connection

_DONE_BY_LOOP = (
    "was counted as done when the loop asked for the next one. "
    "Give each thread a loop of its own, or use take()."
)
_FAILURES_NAMED = 5
_RECHECK_SECONDS = 1.0
_REDRAW_SECONDS = 0.25
_STALLED_SECONDS = 2.0
"""After this long without progress, `wait` checks whether all the consumers have failed."""


class Shard:
    """Stands for the records from `start` up to `end`, which have been handed to this consumer.

    Only its first report counts.
    """

    def __init__(self, exchange: ShardExchange, hand_out: HandOut) -> None:
        self._exchange = exchange
        self._hand_out = hand_out
        self.id = hand_out.id
        self.name, self.start, self.end, self.epoch, self.kind, self.version = hand_out.range

    def __repr__(self) -> str:
        return f"<Shard {self.name}[{self.start}:{self.end}] {self.kind}, epoch {self.epoch}>"

    def __enter__(self) -> Self:
        if self._hand_out.was_done_by_loop:
            self._retract()
            raise WrongState(f"{self!r} {_DONE_BY_LOOP}")
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, frames: TracebackType | None
    ) -> bool:
        """Report the shard as done, or as failed if the block raised an exception.

        That exception goes no further. A stop or an exit does, and gives the shard back.
        """
        if self._hand_out.pid != os.getpid():  # A fork has a copy of this block, but not the shard.
            return False
        if error is None:
            self.done()
            return True
        if isinstance(error, Exception) and not self._hand_out.is_reported:
            traceback.print_exception(error)
            self.fail(f"{type(error).__name__}: {error}")
            return True
        if self._hand_out.was_done_by_loop:
            self._retract()
        self._exchange.give_back(self._hand_out)
        return False

    def done(self, counters: Mapping[str, Any] | None = None) -> None:
        """Complete it, and add `counters` to the set's totals."""
        amounts = rules.check_counters({} if counters is None else counters)
        if amounts:
            self._warn_if_too_late()
        self._exchange.report(self._hand_out, {"outcome": "done", "counters": amounts})

    def fail(self, message: object = "It was reported as failed.") -> None:
        """Put it back for another try, or list it as failed if it has no retries left."""
        self._warn_if_too_late()
        report = {"outcome": "fail", "message": one_line(str(message), 1000)}
        self._exchange.report(self._hand_out, report)

    def _retract(self) -> None:
        self._exchange.retract(self._hand_out, f"It {_DONE_BY_LOOP}")

    def _warn_if_too_late(self) -> None:
        if self._hand_out.was_done_by_loop:
            warnings.warn(f"This report is lost: its shard {_DONE_BY_LOOP}", stacklevel=3)


class Shards(Dependable):
    """Hands out ranges of records to whoever asks, until all are done.

    `Shards(id)` finds a set in the job's own pool, or outside a job in the default pool.
    """

    kind = "shards"

    def __init__(
        self, id: str, *, _connection: "Connection | None" = None, _options: "Options | None" = None
    ) -> None:
        if not isinstance(id, str):
            raise InvalidInput(f"The id of a set of shards is text, not {id!r:.80}.")
        self._connection = _connection
        self._options = _options
        in_jobs_pool = self._find_in_jobs_pool(id)
        self._is_supervised = in_jobs_pool is not None
        """Whether its requests go through the job's supervisor, under the attempt's lease."""
        self.id = in_jobs_pool or self._connect().store.shards.resolve(id)
        self._exchange = self._open_exchange()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shards, (self.id,)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shards) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        with contextlib.suppress(JobyardError):
            return f"<Shards {self.id}: {self.progress()}>"
        return f"<Shards {self.id}>"

    def __iter__(self) -> Iterator[Shard]:
        """Yield shards until none is left or can come back.

        Each is completed when the next is asked for, and is given back if the loop is left.
        """
        exchange, pid = self._exchange, os.getpid()
        last: HandOut | None = None
        has_waited = False
        try:
            while True:
                taken = exchange.take(finished=last if last and not last.is_reported else None)
                if taken.hand_out:
                    last = taken.hand_out
                    yield Shard(exchange, last)
                elif taken.held_by_others:
                    has_waited = True
                    exchange.session().await_news(_RECHECK_SECONDS)
                else:
                    return
        finally:
            if os.getpid() == pid:  # A fork that exits has a copy of this loop, but not its shard.
                if last:
                    exchange.give_back(last)
                if has_waited:
                    with contextlib.suppress(JobyardError, OSError):
                        exchange.session().close()

    @property
    def finished(self) -> bool:
        """This says whether every shard, of every kind and epoch, is done or has failed."""
        return self.progress().finished

    def take(self) -> Shard | None:
        """Take the next shard, or return None if none is free now."""
        hand_out = self._exchange.take().hand_out
        return Shard(self._exchange, hand_out) if hand_out else None

    def add(self, files: Files, kind: str = "training", version: int | str | None = None) -> Self:
        """Add shards. Those for "evaluation" or "prediction" go first, and have one epoch."""
        self._exchange.session().add(
            rules.check_files(files), rules.check_kind(kind), rules.check_version(version)
        )
        return self

    def progress(self) -> Progress:
        """Count the shards that are `todo`, `doing`, `done` and `failed`, and total `counters`."""
        return self._exchange.session().progress()

    def failures(self, limit: int | None = None) -> list[Failure]:
        """List the shards that have used up their retries, each with its last `message`."""
        limit = None if limit is None else rules.check_integer(limit, "limit", 0)
        return self._exchange.session().failures(limit)

    def retry(self) -> Self:
        """Put the failed shards back, with fresh retries."""
        self._exchange.session().retry()
        return self

    def run(self, fn: "Target", workers: int = 1) -> "Batch":
        """Start jobs that each call `fn(shards)`. A command gets the id as its `shards`."""
        from tasks_pkg.client.sharding.consumers import start_consumers
        from tasks_pkg.model.options import Options

        count = rules.check_integer(workers, "workers", 1)
        return start_consumers(self._connect(), self._options or Options(), self, fn, count)

    def wait(self, timeout: Duration | None = None, *, progress: bool = True) -> bool:
        """Wait for the set to finish, and return whether it did so in time.

        It raises `ShardsFailed` if the set finished with failed shards, or if its consumers failed.
        """
        seconds = math.inf if timeout is None else parse_duration(timeout, "timeout")
        until = time.monotonic() + seconds
        with contextlib.ExitStack() as stack:
            draw = None
            if progress:
                from tasks_pkg.client.display.bars import open_bar

                draw = stack.enter_context(open_bar())
            if self._is_supervised:
                session = self._exchange.session()
            else:  # A session of its own keeps to the timeout during an outage.
                session = self._connect().patient_store(until).shards.session(self.id)
                stack.callback(session.close)
            if seconds:
                stack.enter_context(waiting_for([self.id]))
            counts = self._watch(session, until, draw)
        if not counts.finished:
            return False
        if counts.failed:
            named = "".join(f"\n  {failure}" for failure in self.failures(_FAILURES_NAMED))
            raise ShardsFailed(
                f"{counted(counts.failed, 'shard')} of {counts.size:,} failed in {self.id}; "
                f"failures() lists them, and retry() puts them back.{named}"
            )
        return True

    def delete(self) -> None:
        """Remove the set, with its counters. Any consumer that still works on it gets an error."""
        self._connect().store.shards.delete(self.id)

    def _find_in_jobs_pool(self, prefix: str) -> str | None:
        """Return the set's full id if this process is a job, and the job's pool has the set."""
        if current_job().id is None:
            return None
        try:
            return shard_rpc.find_set(prefix)
        except NotFound:
            if self._connection is None:
                raise
            return None  # The connection may lead to another pool.

    def _open_exchange(self) -> ShardExchange:
        if self._is_supervised:
            return ShardExchange(functools.partial(shard_rpc.RemoteShardSession, self.id))

        from tasks_pkg.client.sharding.shard_lease import ShardLease

        lease = ShardLease.of(self._connect())
        return ShardExchange(functools.partial(lease.session, self.id), lease.keep_alive)

    def _connect(self) -> "Connection":
        """Return the connection, after making one to the default pool if there is none yet."""
        if self._connection is None:
            from tasks_pkg.service.connection import Connection

            self._connection = Connection(None, say)
        return self._connection

    def _watch(
        self, session: Session, until: float, draw: Callable[[int, int, str], None] | None
    ) -> Progress:
        """Return the counts once the set has finished, or the time is up."""
        previous, last_active = None, 0.0
        while True:
            counts = session.progress()
            if draw:
                draw(counts.ended, counts.size, f"Shards {self.id}: {counts}")
            seconds_left = until - time.monotonic()
            if counts.finished or seconds_left <= 0:
                return counts
            if counts != previous or counts.doing:
                previous, last_active = counts, time.monotonic()
            elif self._connection and time.monotonic() > last_active + _STALLED_SECONDS:
                from tasks_pkg.client.sharding.consumers import require_consumers

                require_consumers(self._connection, self.id, counts)
                last_active = time.monotonic()
            session.await_news(min(seconds_left, _REDRAW_SECONDS))
